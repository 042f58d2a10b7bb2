"""A GGUF's chat template, run as transformers would. The host's own formatter sorts and escapes a tool's JSON."""

from typing import Any

import llama_cpp

import enforcer
from enforcer.hosting import render_chat

_KEY = "tokenizer.chat_template"


class GgufTemplate:
    """`name` picks one of several templates. Without it, that for tools is used where there are tools."""

    def __init__(self, llm: llama_cpp.Llama, name: str | None = None) -> None:
        default = llm.metadata.get(_KEY)
        self._plain: str | None = llm.metadata.get(f"{_KEY}.{name}", default)
        self._for_tools: str | None = llm.metadata.get(f"{_KEY}.{name or 'tool_use'}", default)
        self._tokens = {"bos_token": _token_name(llm, llm.token_bos()), "eos_token": _token_name(llm, llm.token_eos())}

    def render(self, messages: list[dict[str, Any]], **variables: Any) -> str:
        source = self._for_tools if variables.get("tools") else self._plain
        if source is None:
            raise ValueError("this GGUF has no chat template: use /v1/completions")
        return render_chat(source, messages, **self._tokens, **variables)

    def tool_style(self) -> enforcer.ToolStyle:
        if self._for_tools is None:
            raise enforcer.ConstraintError("cannot learn a tool style: this GGUF has no chat template")
        return enforcer.ToolStyle.from_template(self._for_tools, **self._tokens)


def _token_name(llm: llama_cpp.Llama, token: int) -> str:
    vocabulary = llama_cpp.llama_model_get_vocab(llm.model)
    return llama_cpp.llama_vocab_get_text(vocabulary, token).decode(errors="replace") if token >= 0 else ""
