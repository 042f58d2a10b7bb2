"""The adapter for a model of mlx-lm's."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import mlx.core as mx
from mlx_lm.generate import DEFAULT_QUANTIZED_KV_START, maybe_quantize_kv_cache
from mlx_lm.models import cache as caches

from enforcer.generation import Prompt, Sampler, TokenizerModel
from enforcer.hosting import Logits
from enforcer_mlx._logits import MlxLogits


class MlxModel(TokenizerModel):
    """The adapter for MLX, with `generate_step`'s keywords. What a `prompt_cache` holds comes before each prompt."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        sampler: Callable[[mx.array], mx.array] | None = None,
        logits_processors: Iterable[Callable[[mx.array, mx.array], mx.array]] | None = None,
        prompt_cache: list[Any] | None = None,
        max_kv_size: int | None = None,
        prefill_step_size: int = 2048,
        kv_bits: int | None = None,
        kv_group_size: int = 64,
        quantized_kv_start: int = DEFAULT_QUANTIZED_KV_START,
        prompt_progress_callback: Callable[[int, int], None] | None = None,
    ) -> None:
        ends = tokenizer.eos_token_ids
        super().__init__(model, tokenizer, sorted(ends) if isinstance(ends, set) else ends)
        self._model, self._sampling, self._step = model, (sampler, list(logits_processors or ())), prefill_step_size
        self._cache = caches.make_prompt_cache(model, max_kv_size) if prompt_cache is None else prompt_cache
        self._quantizing, self._progress = (quantized_kv_start, kv_group_size, kv_bits), prompt_progress_callback
        self._length = 0
        self.written: list[int] = []  # the latest prompt and its output
        if not all(isinstance(layer, caches.KVCache | caches.QuantizedKVCache) for layer in self._cache):
            self.cannot_drop, self._restart = "its cache rotates or is recurrent", self.checkpoint()

    def sampler(self, prompt: Prompt, max_tokens: int) -> Sampler:
        self.written = list(prompt.tokens)
        return _MlxSampler(prompt.tokens, self.written, *self._sampling)

    def run(self, tokens: Sequence[int], keep: int) -> list[Logits]:
        # The logits of all but the last piece are never asked for, so MLX never works them out.
        stops = [*range(self._step, len(tokens) - keep, self._step), len(tokens) - keep, len(tokens)]
        for start, stop in zip([0, *stops], stops, strict=False):
            if start < stop:
                logits = self._model(mx.array([tokens[start:stop]]), cache=self._cache)
                maybe_quantize_kv_cache(self._cache, *self._quantizing)
                mx.eval([layer.state for layer in self._cache])
                self._length += stop - start
            if self._progress and len(tokens) > keep:
                self._progress(stop, len(tokens))
        return [*map(MlxLogits, logits[0])]

    def drop(self, count: int) -> None:
        self._length -= caches.trim_prompt_cache(self._cache, count)

    def reset(self) -> None:
        if self.cannot_drop:
            self._restart()
        else:
            self.drop(self._length)

    def checkpoint(self) -> Callable[[], None]:
        layers, length, cached = copy.deepcopy(self._cache), self._length, self.cached

        def restore() -> None:
            self._cache[:], self._length, self.cached = copy.deepcopy(layers), length, cached

        return restore


class _MlxSampler(Sampler):
    def __init__(self, prompt: list[int], written: list[int], sampler: Any, processors: list[Any]) -> None:
        super().__init__(prompt)
        self._written, self._sampler, self._processors = written, sampler, processors

    @property
    def is_greedy(self) -> bool:
        return self._sampler is None

    def adjust(self, output: Sequence[int], logits: Logits) -> Logits:
        for processor in self._processors:
            logits = MlxLogits(processor(mx.array([*self.prompt, *output]), logits.values[None] + 0)[0])
        return logits

    def pick(self, output: Sequence[int], logits: Logits, mask: Any) -> int:
        if self._sampler is None:
            return logits.best(mask)
        scores = logits.masked(mask)[None]
        return int(self._sampler(scores - mx.logsumexp(scores, keepdims=True)).item())

    def accept(self, output: Sequence[int], logits: Logits) -> bool:
        self._written.append(output[-1])
        return False
