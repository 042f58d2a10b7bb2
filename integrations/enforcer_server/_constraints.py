"""Reads the constraints that a request asks for."""

import re
from typing import Literal

import enforcer
from enforcer_server._errors import ApiError
from enforcer_server._requests import ChatRequest, Request, StructuredOutputs

_GBNF_RULE = re.compile(r"^[ \t]*[\w-]+[ \t]*::=", re.MULTILINE)
_ANY_OBJECT = {"type": "object"}


def answer_constraint(request: Request) -> enforcer.Constraint | None:
    """What `response_format` or `structured_outputs` asks of the content."""
    wanted = request.response_format
    if (wanted.type == "json_schema") != (wanted.json_schema is not None):
        raise ApiError("response_format must have json_schema if, and only if, it is its type", param="response_format")
    if request.structured_outputs is not None:
        if wanted.type != "text":
            raise ApiError("give response_format or structured_outputs, not both", param="structured_outputs")
        return _structured(request.structured_outputs)
    if wanted.json_schema is not None:
        return enforcer.JsonSchema(wanted.json_schema.schema_)
    return enforcer.JsonSchema(_ANY_OBJECT) if wanted.type == "json_object" else None


def tool_calls(request: ChatRequest, style: str | enforcer.ToolStyle, *, has_format: bool) -> enforcer.ToolCalls | None:
    """The calls that the reply may make. With a format, that takes the place of the free text of "auto"."""
    choice = request.tool_choice
    if choice == "none" or (choice == "auto" and not request.tools):
        return None
    if isinstance(choice, dict) and choice.get("type") != "function":
        raise ApiError(f"a tool_choice of type {choice.get('type')!r} is not supported", param="tool_choice")
    if choice == "auto" and has_format:
        choice = "required"
    return enforcer.ToolCalls(request.tools, style=style, choice=choice, parallel=request.parallel_tool_calls)


def _structured(fields: StructuredOutputs) -> enforcer.Constraint:
    kinds = (fields.json_, fields.json_object or None, fields.regex, fields.choice, fields.grammar)
    if sum(kind is not None for kind in kinds) != 1:
        raise ApiError(
            "structured_outputs needs exactly one of json, json_object, regex, choice and grammar",
            param="structured_outputs",
        )
    if fields.regex is not None:
        return enforcer.Regex(fields.regex)
    if fields.choice is not None:
        return enforcer.Choice(fields.choice)
    if fields.grammar is not None:
        return enforcer.Grammar(fields.grammar, syntax="gbnf" if _GBNF_RULE.search(fields.grammar) else "lark")
    whitespace: Literal["compact", "flexible"] = "compact" if fields.disable_any_whitespace else "flexible"
    return enforcer.JsonSchema(_ANY_OBJECT if fields.json_ is None else fields.json_, whitespace=whitespace)
