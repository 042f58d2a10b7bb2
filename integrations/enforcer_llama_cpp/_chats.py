"""What the host's chat format means for tool calls: their style, and whether earlier ones reach the prompt."""

from collections.abc import Mapping, Sequence
from typing import Any

import llama_cpp

import enforcer
from _enforcer_shared.gguf_template import GgufTemplate
from enforcer.hosting import show_calls

_FROM_GGUF = "chat_template."  # the host names a GGUF's own templates so, among its built-in formats


def own_style(llm: llama_cpp.Llama) -> enforcer.ToolStyle:
    template = _template_in_use(llm)
    if template is None:
        raise enforcer.ConstraintError("cannot learn a tool style: the GGUF's chat template is not in use")
    return template.tool_style()


def with_calls_shown(
    llm: llama_cpp.Llama, messages: Sequence[Mapping[str, Any]], constraint: enforcer.Constraint, tools: Any
) -> list[Any]:
    if template := _template_in_use(llm):
        return show_calls(
            messages, lambda chat: template.render(chat, tools=tools, add_generation_prompt=True), style=constraint
        )
    if llm.chat_handler is not None or "function" in llm.chat_format:  # it has its own way with calls
        return list(messages)
    return show_calls(messages, _as_built_in_formats_do, style=constraint)


def _template_in_use(llm: llama_cpp.Llama) -> GgufTemplate | None:
    if llm.chat_handler is None and llm.chat_format.startswith(_FROM_GGUF):
        return GgufTemplate(llm, llm.chat_format.removeprefix(_FROM_GGUF))
    return None


def _as_built_in_formats_do(messages: list[dict[str, Any]]) -> str:
    return "".join(str(message.get("content")) for message in messages if message.get("role") != "tool")
