"""Samples as `model.generate` would, with the processors and stopping criteria that it makes of its options."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import EosTokenCriteria, MaxLengthCriteria, StopStringCriteria

from enforcer.generation import Sampler
from enforcer.hosting import Logits
from enforcer_torch import TorchLogits
from enforcer_transformers._host import setting_of


def _place_of_mask(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
    """Stands last among the caller's processors, and so before the host's temperature and filters."""
    return scores


def _settings(
    model: Any, input_ids: torch.Tensor, logits_processor: Any, stopping_criteria: Any, generation_config: Any, **_: Any
) -> tuple[Any, ...]:
    """A decoding loop for the `custom_generate` hook that only hands back what it was given."""
    return input_ids, list(logits_processor), stopping_criteria, generation_config


class TransformersSampler(Sampler):
    """Samples as `generate` would for one prompt, given as its `inputs`, of a `TransformersModel`."""

    def __init__(self, adapter: Any, inputs: dict[str, Any], max_tokens: int) -> None:
        model, options = adapter.model, dict(adapter.options)
        self._streamer, stops = options.pop("streamer", None), setting_of(model, options, "stop_strings")
        options["logits_processor"] = [*(options.get("logits_processor") or ()), _place_of_mask]
        options.update(max_new_tokens=max_tokens, custom_generate=_settings, stop_strings=None, use_cache=False)
        options.update(cache_implementation=None, num_beams=1)
        self._ids, processors, criteria, config = model.generate(**inputs, **options)
        # BART's <s> and mBART's language code are forced after the decoder's start token, and are not text.
        forced = config.forced_bos_token_id
        if self._ids.shape[1] == 1 and forced is not None and adapter.vocabulary.token_bytes(forced) is None:
            self._ids = torch.cat([self._ids, self._ids.new_tensor([[forced]])], dim=1)
        super().__init__(self._ids[0].tolist())
        place = processors.index(_place_of_mask)
        self._before, self._after, self._samples = processors[:place], processors[place + 1 :], config.do_sample
        self._criteria = [one for one in criteria if not isinstance(one, MaxLengthCriteria | EosTokenCriteria)]
        if stops:  # `generate` drops the tokenizer that they need when it has a custom loop
            self._criteria.append(StopStringCriteria(adapter.tokenizer, stops))
        seed, device = adapter.seed, self._ids.device
        if seed is None and self._samples and adapter.is_listing:
            seed = int(torch.randint(2**62, ()))
        self._generator = None if seed is None else torch.Generator(device).manual_seed(seed)

    @property
    def is_greedy(self) -> bool:
        return not self._samples

    def _with(self, output: Sequence[int]) -> torch.Tensor:
        return torch.cat([self._ids, self._ids.new_tensor([output])], dim=1)

    def _processed(self, processors: list[Any], output: Sequence[int], values: torch.Tensor) -> torch.Tensor:
        ids, scores = self._with(output), values[None].to(self._ids.device, copy=True)
        for processor in processors:
            scores = processor(ids, scores)
        return scores[0]

    def adjust(self, output: Sequence[int], logits: Logits) -> Logits:
        return TorchLogits(self._processed(self._before, output, logits.values)) if self._before else logits

    def pick(self, output: Sequence[int], logits: Logits, mask: Any) -> int:
        if not (self._after or self._samples):
            return logits.best(mask)
        scores = logits.masked(mask)
        if self._after:
            scores = self._processed(self._after, output, scores)
        if not self._samples:
            return int(scores.argmax())
        return int(torch.multinomial(scores.softmax(-1)[None], 1, generator=self._generator))

    def accept(self, output: Sequence[int], logits: Logits) -> bool:
        if self._streamer is not None:
            if len(output) == 1:
                self._streamer.put(self._ids.cpu())
            self._streamer.put(torch.tensor(output[-1:]))
        return any(bool(criterion(self._with(output), None)) for criterion in self._criteria)

    def finish(self) -> None:
        if self._streamer is not None:
            self._streamer.end()
