"""The back end for a transformers model."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import enforcer
from enforcer_server._backend import Logits

# transformers is renaming the second to the first.
_CACHE_NAMES = ("cache", "past_key_values")


class TransformersBackend:
    def __init__(self, model: str, device: str | None, max_context: int) -> None:
        try:
            self._device = torch.empty(0, device=device or "cpu").device
        except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each for some missing device
            raise ValueError(f"cannot use the device {device!r}: {error}") from error
        self.name = model
        self._tokenizer: Any = AutoTokenizer.from_pretrained(model)
        # Most CPUs are far slower at half precision.
        dtype = torch.float32 if self._device.type == "cpu" else "auto"
        self._model: Any = AutoModelForCausalLM.from_pretrained(model, dtype=dtype)
        self._model.to(self._device)
        parameters = inspect.signature(self._model.forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in parameters), "")
        if not self._cache_name:
            raise ValueError(f"{type(self._model).__name__} takes no cache of past tokens, which the server needs")
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._cache = None
        trained = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        self.context = min(max_context, trained or max_context)

        named = self._model.generation_config.eos_token_id
        ends = [*(named if isinstance(named, list) else [named]), self._tokenizer.eos_token_id]
        ends = [token for token in ends if token is not None]
        self.vocabulary = enforcer.Vocabulary.from_tokenizer(self._tokenizer, eos_token_ids=ends)
        self.continuing_vocabulary = self.vocabulary
        if self.vocabulary.dummy_prefix:
            self.continuing_vocabulary = enforcer.Vocabulary.from_tokenizer(
                self._tokenizer, eos_token_ids=ends, dummy_prefix=False
            )

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        return self._tokenizer.apply_chat_template(messages, tokenize=False, **variables)

    def encode(self, text: str, *, add_special: bool) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=add_special)

    def start(self, prompt: Sequence[int]) -> Logits:
        self._cache = None
        return self._forward(prompt)

    def step(self, token: int) -> Logits:
        return self._forward([token])

    def _forward(self, tokens: Sequence[int]) -> Logits:
        with torch.inference_mode():
            ids = torch.tensor([tokens], device=self._device)
            output = self._model(input_ids=ids, use_cache=True, **{self._cache_name: self._cache}, **self._options)
            self._cache = getattr(output, self._cache_name)
            return output.logits[0, -1].float().cpu().numpy()
