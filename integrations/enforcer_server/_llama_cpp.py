"""The back end for a GGUF file. It takes only logits from llama.cpp, whose own text is not exact."""

import datetime
import functools
import json
from collections.abc import Sequence
from typing import Any, NoReturn

import jinja2
import llama_cpp
import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment

from _enforcer_shared.gguf_model import GgufModel
from enforcer_llama_cpp import read_vocabulary
from enforcer_server._backend import Logits


class LlamaCppBackend(GgufModel):
    def __init__(self, name: str, device: str | None, max_context: int) -> None:
        super().__init__(name, device, max_context)
        self.vocabulary = read_vocabulary(self.llm, dummy_prefix=None)
        self.continuing_vocabulary = read_vocabulary(self.llm, dummy_prefix=False)

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        return self._template.render(messages=messages, **variables)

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

    @functools.cached_property
    def _template(self) -> jinja2.Template:
        """The template as transformers would run it. The host's own formatter sorts and escapes a tool's JSON."""
        source = self.llm.metadata.get("tokenizer.chat_template")
        if source is None:
            raise ValueError("this GGUF has no chat template: use /v1/completions")
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
        names = {
            "bos_token": self._token_name(self.llm.token_bos()),
            "eos_token": self._token_name(self.llm.token_eos()),
            "raise_exception": _refuse,
            "strftime_now": lambda pattern: datetime.datetime.now().strftime(pattern),
        }
        return environment.from_string(source, globals=names)

    def _token_name(self, token: int) -> str:
        vocabulary = llama_cpp.llama_model_get_vocab(self.llm.model)
        return llama_cpp.llama_vocab_get_text(vocabulary, token).decode() if token >= 0 else ""


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
