"""The back end for a GGUF file. It takes only logits from llama.cpp, whose own text is not exact."""

from collections.abc import Sequence
from typing import Any

import llama_cpp
import numpy as np

import enforcer
from _enforcer_shared.gguf_model import GgufModel
from _enforcer_shared.gguf_template import GgufTemplate
from enforcer_llama_cpp import read_vocabulary
from enforcer_server._backend import Logits


class LlamaCppBackend(GgufModel):
    def __init__(self, name: str, device: str | None, max_context: int) -> None:
        super().__init__(name, device, max_context)
        self.vocabulary = read_vocabulary(self.llm, dummy_prefix=None)
        self.continuing_vocabulary = read_vocabulary(self.llm, dummy_prefix=False)
        self._template = GgufTemplate(self.llm)

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        return self._template.render(messages, **variables)

    def tool_style(self) -> enforcer.ToolStyle:
        return self._template.tool_style()

    def encode(self, text: str, *, add_special: bool) -> list[int]:
        return list(self.llm.tokenize(text.encode(), add_bos=add_special, special=True))

    def start(self, prompt: Sequence[int]) -> Logits:
        self.llm.reset()
        # A recurrent model's state is not cleared by forgetting its tokens.
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.llm.ctx), True)
        return self._forward(prompt)

    def step(self, token: int) -> Logits:
        return self._forward([token])

    def _forward(self, tokens: Sequence[int]) -> Logits:
        self.llm.eval(tokens)
        row = llama_cpp.llama_get_logits_ith(self.llm.ctx, -1)
        return np.ctypeslib.as_array(row, shape=(self.llm.n_vocab(),)).copy()
