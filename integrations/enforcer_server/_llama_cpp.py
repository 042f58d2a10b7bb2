"""The back end for a GGUF file. It takes only logits from llama.cpp, whose own text is not exact."""

from collections.abc import Sequence
from typing import Any

import enforcer
from _enforcer_shared.gguf_cache import GgufCache
from _enforcer_shared.gguf_model import GgufModel
from _enforcer_shared.gguf_template import GgufTemplate
from enforcer_llama_cpp import read_vocabulary
from enforcer_server._backend import Logits


class LlamaCppBackend(GgufModel):
    def __init__(self, name: str, device: str | None, max_context: int, *, draft: bool) -> None:
        super().__init__(name, device, max_context)
        self._cache = GgufCache(self.llm, drafts=draft)
        self.most_drafted = self._cache.most_drafted if draft else 0
        self.vocabulary = read_vocabulary(self.llm, dummy_prefix=None)
        self.continuing_vocabulary = read_vocabulary(self.llm, dummy_prefix=False)
        self._template = GgufTemplate(self.llm)

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        return self._template.render(messages, **variables)

    def tool_style(self) -> enforcer.ToolStyle:
        return self._template.tool_style()

    def encode(self, text: str, *, add_special: bool) -> list[int]:
        return list(self.llm.tokenize(text.encode(), add_bos=add_special, special=True))

    def reset(self) -> None:
        self._cache.reset()

    def run(self, tokens: Sequence[int], keep: int) -> Logits:
        return self._cache.run(tokens, keep)

    def drop(self, count: int) -> None:
        self._cache.drop(count)
