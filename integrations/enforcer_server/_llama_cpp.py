"""The back end for a GGUF file. It takes only logits from llama.cpp, whose own text is not exact."""

import datetime
import functools
import json
import os
from collections.abc import Sequence
from typing import Any, NoReturn

import jinja2
import llama_cpp
import numpy as np
from jinja2.sandbox import ImmutableSandboxedEnvironment

from enforcer_llama_cpp import read_vocabulary
from enforcer_server._backend import Logits


class LlamaCppBackend:
    def __init__(self, model: str, device: str | None, max_context: int) -> None:
        on_gpu = device not in (None, "cpu")
        if on_gpu and not llama_cpp.llama_supports_gpu_offload():
            raise ValueError(f"cannot use the device {device!r}: this build of llama.cpp has no GPU support")
        # The variable that torch reads, so that one setting serves both back ends.
        threads = int(os.environ.get("OMP_NUM_THREADS") or 0) or None
        self.name = model
        self._llm = llama_cpp.Llama(
            model,
            n_ctx=max_context,
            n_gpu_layers=-1 if on_gpu else 0,
            n_threads=threads,
            n_threads_batch=threads,
            verbose=False,
        )
        self.context = min(max_context, llama_cpp.llama_model_n_ctx_train(self._llm.model))
        self.vocabulary = read_vocabulary(self._llm, dummy_prefix=None)
        self.continuing_vocabulary = read_vocabulary(self._llm, dummy_prefix=False)

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        return self._template.render(messages=messages, **variables)

    def encode(self, text: str, *, add_special: bool) -> list[int]:
        return self._llm.tokenize(text.encode(), add_bos=add_special, special=True)

    def start(self, prompt: Sequence[int]) -> Logits:
        self._llm.reset()
        # A recurrent model's state is not cleared by forgetting its tokens.
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._llm.ctx), True)
        return self._forward(prompt)

    def step(self, token: int) -> Logits:
        return self._forward([token])

    def _forward(self, tokens: Sequence[int]) -> Logits:
        self._llm.eval(tokens)
        row = llama_cpp.llama_get_logits_ith(self._llm.ctx, -1)
        return np.ctypeslib.as_array(row, shape=(self._llm.n_vocab(),)).copy()

    @functools.cached_property
    def _template(self) -> jinja2.Template:
        """The template as transformers would run it. The host's own formatter sorts and escapes a tool's JSON."""
        source = self._llm.metadata.get("tokenizer.chat_template")
        if source is None:
            raise ValueError("this GGUF has no chat template: use /v1/completions")
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
        names = {
            "bos_token": self._token_name(self._llm.token_bos()),
            "eos_token": self._token_name(self._llm.token_eos()),
            "raise_exception": _refuse,
            "strftime_now": lambda pattern: datetime.datetime.now().strftime(pattern),
        }
        return environment.from_string(source, globals=names)

    def _token_name(self, token: int) -> str:
        vocabulary = llama_cpp.llama_model_get_vocab(self._llm.model)
        return llama_cpp.llama_vocab_get_text(vocabulary, token).decode() if token >= 0 else ""


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
