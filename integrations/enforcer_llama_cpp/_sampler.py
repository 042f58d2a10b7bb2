"""Samples as `Llama.create_completion` would, with llama.cpp's own filters and random numbers."""

import ctypes
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import llama_cpp
import numpy as np

from enforcer.generation import Sampler, Sampling
from enforcer.hosting import Logits

_CANDIDATE = np.dtype([("id", np.intc), ("logit", np.single), ("p", np.single)], align=True)


def read_bias(bias: Mapping[Any, float], size: int) -> dict[int, float]:
    """Check a `logit_bias` against the size of the vocabulary."""
    amounts = {int(token): float(amount) for token, amount in bias.items()}
    for token in amounts:
        if not 0 <= token < size:
            raise ValueError(f"logit_bias names token {token}, outside the vocabulary of {size}")
    return amounts


class LlamaSampler(Sampler):
    """Samples by the keywords of `create_completion`. `filters` are `top_k`, `top_p`, `mirostat_mode` and the like."""

    def __init__(
        self,
        llm: llama_cpp.Llama,
        prompt: list[int],
        format_stops: list[str],
        *,
        temperature: float,
        seed: int | None = None,
        stop: str | Iterable[str] | None = None,
        logit_bias: Mapping[Any, float] | None = None,
        logits_processor: Iterable[Callable[..., Any]] | None = None,
        stopping_criteria: Callable[..., bool] | None = None,
        repeat_penalty: float = 1,
        frequency_penalty: float = 0,
        presence_penalty: float = 0,
        **filters: Any,
    ) -> None:
        bias = read_bias(logit_bias or {}, llm.n_vocab())
        penalties = {"frequency_penalty": frequency_penalty, "presence_penalty": presence_penalty}
        super().__init__(prompt, Sampling(repetition_penalty=repeat_penalty, logit_bias=bias, seed=0, **penalties))  # type: ignore[arg-type]
        self.stop = [*([stop] if isinstance(stop, str) else stop or ()), *format_stops]
        if "" in self.stop:
            raise ValueError("an empty stop string would cut off the whole output")
        self._processors, self._criteria = list(logits_processor or ()), stopping_criteria
        self._llm, self._window, self._is_greedy = llm, llm.last_n_tokens_size, temperature == 0
        llm.set_seed(random.Random(llm._seed).randint(0, 2**32) if seed is None else seed)  # as the host does
        self._chain = llm._init_sampler(temp=temperature, **filters)

    @property
    def is_greedy(self) -> bool:
        return self._is_greedy

    def _ids(self, output: Sequence[int]) -> Any:
        return np.array([*self.prompt, *output], np.intc)

    def adjust(self, output: Sequence[int], logits: Logits) -> Logits:
        for processor in self._processors:
            logits = Logits(np.asarray(processor(self._ids(output), logits.values.copy()), np.single))
        recent = output if self._window < 0 else output[max(len(output) - self._window, 0) :]
        return self.sampling.adjusted(logits, recent, recent)

    def pick(self, output: Sequence[int], logits: Logits, mask: Any) -> int:
        if self._is_greedy:
            return logits.best(mask)
        candidates = np.zeros(len(logits.values), _CANDIDATE)
        candidates["id"], candidates["logit"] = np.arange(len(candidates)), logits.masked(mask)
        data = candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
        array = llama_cpp.llama_token_data_array(data=data, size=len(candidates), selected=-1, sorted=False)
        llama_cpp.llama_sampler_apply(self._chain.sampler, ctypes.byref(array))
        return int(array.data[array.selected].id)

    def accept(self, output: Sequence[int], logits: Logits) -> bool:
        return self._criteria is not None and bool(self._criteria(self._ids(output), logits.values))

    def finish(self) -> None:
        if (llm := self._llm).cache:
            llm.cache[llm.input_ids[: llm.n_tokens].tolist()] = llm.save_state()
