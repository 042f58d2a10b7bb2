"""The back end for a transformers model."""

from collections.abc import Sequence
from typing import Any, cast

import enforcer
from _enforcer_shared.cached_model import CachedModel
from _enforcer_shared.transformers_model import TransformersModel
from enforcer_server._backend import Logits

_MOST_DRAFTED = 24


class TransformersBackend(TransformersModel):
    def __init__(self, name: str, device: str | None, max_context: int, *, draft: bool) -> None:
        super().__init__(name, device, max_context)
        self._cache = CachedModel(self.model, drafts=draft)
        self.most_drafted = _MOST_DRAFTED if draft else 0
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

    def reset(self) -> None:
        self._cache.reset()

    def run(self, tokens: Sequence[int], keep: int) -> Logits:
        return cast(Logits, self._cache.run(tokens, keep).float().cpu().numpy())

    def drop(self, count: int) -> None:
        self._cache.drop(count)
