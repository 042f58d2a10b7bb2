"""The back end for a transformers model."""

import inspect
from collections.abc import Sequence
from typing import Any, cast

import torch

import enforcer
from _enforcer_shared.transformers_model import TransformersModel
from enforcer_server._backend import Logits

# transformers is renaming the second to the first.
_CACHE_NAMES = ("cache", "past_key_values")


class TransformersBackend(TransformersModel):
    def __init__(self, name: str, device: str | None, max_context: int) -> None:
        super().__init__(name, device, max_context)
        parameters = inspect.signature(self.model.forward).parameters
        self._cache_name = next((each for each in _CACHE_NAMES if each in parameters), "")
        if not self._cache_name:
            raise ValueError(f"{type(self.model).__name__} takes no cache of past tokens, which the server needs")
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._cache = None
        self.continuing_vocabulary = self.vocabulary
        if self.vocabulary.dummy_prefix:
            self.continuing_vocabulary = enforcer.Vocabulary.from_tokenizer(
                self.tokenizer, eos_token_ids=self.vocabulary.eos_token_ids, dummy_prefix=False
            )

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, **variables))

    def tool_style(self) -> enforcer.ToolStyle:
        return enforcer.ToolStyle.from_tokenizer(self.tokenizer)

    def encode(self, text: str, *, add_special: bool) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=add_special))

    def start(self, prompt: Sequence[int]) -> Logits:
        self._cache = None
        return self._forward(prompt)

    def step(self, token: int) -> Logits:
        return self._forward([token])

    def _forward(self, tokens: Sequence[int]) -> Logits:
        with torch.inference_mode():
            ids = torch.tensor([tokens], device=self.device)
            output = self.model(input_ids=ids, use_cache=True, **{self._cache_name: self._cache}, **self._options)
            self._cache = getattr(output, self._cache_name)
            return cast(Logits, output.logits[0, -1].float().cpu().numpy())
