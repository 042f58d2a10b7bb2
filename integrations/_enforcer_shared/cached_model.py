"""A transformers model that writes one sequence, and can forget its last tokens."""

import inspect
from collections.abc import Container, Sequence
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

# transformers is renaming the second to the first.
_CACHE_NAMES = ("cache", "past_key_values")
_RECORDS = hasattr(DynamicCache, "activate_past_recording")  # before it could, `crop(0)` emptied the cache


class CachedModel:
    """Raises ValueError if the model takes no cache, or if `drafts` are wanted and its cache cannot be cut back."""

    def __init__(self, model: Any, *, drafts: bool = False) -> None:
        parameters = inspect.signature(getattr(model, "get_base_model", lambda: model)().forward).parameters
        self._model, self._drafts, self._keeps_few = model, drafts, "logits_to_keep" in parameters
        self._cache_name = cache_name(parameters)
        if not self._cache_name:
            raise ValueError(f"{type(model).__name__} takes no cache of past tokens")
        if drafts and learns_prompt(model):
            raise ValueError("drafts cannot be combined with an adapter that learns a prompt")
        self.reset()
        if drafts and (is_recurrent(model) or not all(map(_can_forget, self.cache.layers))):
            raise ValueError(f"{type(model).__name__} keeps a recurrent state, from which a draft cannot be taken back")

    def reset(self) -> None:
        self.cache: Any = None
        if self._drafts and not _RECORDS:
            self.cache = DynamicCache()  # with no config, a sliding window keeps all that it has passed
        elif self._drafts:
            self.cache = DynamicCache(config=self._model.config.get_text_config(decoder=True))
            self.cache.activate_past_recording()  # or a sliding window would drop what a draft pushes out of it

    @torch.no_grad()
    def run(self, tokens: Sequence[int], keep: int = 1) -> torch.Tensor:
        """The logits after each of the last `keep` of some more tokens."""
        ids = torch.tensor([tokens], device=self._model.device)
        options = {self._cache_name: self.cache, **({"logits_to_keep": keep} if self._keeps_few else {})}
        output = self._model(input_ids=ids, use_cache=True, **options)
        self.cache = getattr(output, self._cache_name)
        logits: torch.Tensor = output.logits[0, -keep:]
        return logits

    def drop(self, count: int) -> None:
        """Forget the last tokens. With drafts, call it after each run, even for none."""
        if self._drafts and (count or _RECORDS):
            self.cache.crop(-count)


def cache_name(parameters: Container[str]) -> str:
    """Which of a `forward`'s parameters takes the cache, or "" if none does."""
    return next((each for each in _CACHE_NAMES if each in parameters), "")


def learns_prompt(model: Any) -> bool:
    """Whether it has an adapter that puts a learned prompt in front of every pass."""
    return getattr(getattr(model, "active_peft_config", None), "is_prompt_learning", False)


def is_recurrent(model: Any) -> bool:
    """Whether it says that some layer keeps a state other than keys and values."""
    kinds = getattr(model.config.get_text_config(decoder=True), "layer_types", None) or ()
    return getattr(model, "_is_stateful", False) or not {"conv", "mamba", "linear_attention"}.isdisjoint(kinds)


def _can_forget(layer: object) -> bool:
    return isinstance(layer, DynamicLayer) and not hasattr(layer, "recurrent_states")
