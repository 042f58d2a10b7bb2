"""Calls to tools that are defined as for OpenAI's API."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from enforcer.budget.endings import Finishable
from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.combinators import AnyNumberOf, InTurn, OneOf, one_of_texts
from enforcer.constraints.json_schema import JsonSchema
from enforcer.errors import ConstraintError
from enforcer.lexemes.kinds import OBJECT
from enforcer.regular.translate import full_match
from enforcer.styles import ToolStyle, tool_style

_SPACE = r"[ \t\r\n]{0,4}"
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


class ToolCalls(Constraint):
    """Calls to some tools, each with arguments that are valid under its own schema.

    Args:
        tools: Definitions such as `{"type": "function", "function": {"name": ..., "parameters": ...}}`.
        style: "hermes", "qwen", "llama3", "mistral" or a `ToolStyle`.
        choice: "auto" for free text until a call opens, if one does; "required" for calls alone; or one tool to
            call once, by name or as OpenAI's `tool_choice` gives it.
        parallel: Whether there may be several calls.
    """

    def __init__(
        self,
        tools: Iterable[Mapping[str, Any]],
        *,
        style: str | ToolStyle = "hermes",
        choice: str | Mapping[str, Any] = "auto",
        parallel: bool = True,
    ) -> None:
        self._style, self._tools = tool_style(style), _read_tools(tools)
        self._is_optional, self._is_parallel = choice == "auto", parallel
        if choice not in ("auto", "required"):
            name = _function(choice).get("name") if isinstance(choice, Mapping) else choice
            if not isinstance(name, str) or name not in self._tools:
                raise ConstraintError(f"choice must be 'auto', 'required' or one of {[*self._tools]}, not {choice!r}")
            self._tools, self._is_parallel = {name: self._tools[name]}, False
        self._key = (tuple(self._tools.items()), self._style, self._is_optional, self._is_parallel)

    def __repr__(self) -> str:
        return f"ToolCalls({list(self._tools)})"

    def parse(self, text: str) -> list[ToolCall]:
        """The calls in a finished output. `text` must include the markers, even those that are special tokens."""
        style = self._style
        _, found, rest = text.partition(style.start)
        calls: list[ToolCall] = []
        head, middle, tail = self._call_pieces()
        while found and not (calls and re.fullmatch(_loosely(style.after), rest)):
            name, rest = _value_after((style.between if calls else style.before) + head, rest)
            arguments, rest = _value_after(middle, rest)
            rest = _skip(tail, rest)
            calls.append(ToolCall(name, arguments))
        return calls

    def _call_pieces(self) -> tuple[str, str, str]:
        head, _, rest = self._style.call.partition("NAME")
        middle, _, tail = rest.partition("ARGUMENTS")
        return head, middle, tail

    def _rule(self, build: Build) -> Finishable:
        style, inner = self._style, build.within(first=False, last=False)
        head, middle, tail = (_template(piece, inner) for piece in self._call_pieces())
        by_name = []
        for name, schema in self._tools.items():
            try:
                quoted = one_of_texts({inner.encode(json.dumps(name, ensure_ascii=False))})
                by_name.append(InTurn(quoted, middle, schema._rule(inner, name, OBJECT)))
            except ConstraintError as error:
                raise ConstraintError(f"tool {name!r}: {error}") from None
        call = InTurn(head, OneOf(*by_name), tail)
        more = [AnyNumberOf(InTurn(_template(style.between, inner), call))] * self._is_parallel
        calls = InTurn(_template(style.before, inner), call, *more, _template(style.after, inner))
        start = build.marker(style.start)
        starts = {build.marker(style.lead) + start} if style.lead in build.special_tokens else set()
        if not self._is_optional:
            return InTurn(one_of_texts({start, *starts}), calls)
        opening = OneOf(InTurn(*build.text_until(style.start)), *[one_of_texts(starts)] * bool(starts))
        return OneOf(build.pattern(build.free_text(style.start)), InTurn(opening, calls))


def _function(definition: Mapping[str, Any]) -> Mapping[str, Any]:
    inner = definition.get("function")
    return inner if isinstance(inner, Mapping) else definition


def _read_tools(tools: Iterable[Mapping[str, Any]]) -> dict[str, JsonSchema]:
    found = {}
    for index, tool in enumerate(tools):
        if not isinstance(tool, Mapping) or tool.get("type", "function") != "function":
            raise ConstraintError(f"tool {index} is not the definition of a function")
        name, parameters = _function(tool).get("name"), _function(tool).get("parameters")
        if parameters is None:
            if others := _function(tool).keys() & {"input_schema", "inputSchema", "schema", "arguments"}:
                raise ConstraintError(f"tool {name!r}: its schema must be under 'parameters', not {others.pop()!r}")
            parameters = {}
        if not isinstance(name, str) or not name or name in found:
            raise ConstraintError(f"tool {index} needs a name of its own, not {name!r}")
        if not isinstance(parameters, Mapping) or parameters.get("type", "object") != "object":
            raise ConstraintError(f"tool {name!r}: its parameters must be the schema of an object")
        found[name] = JsonSchema(parameters or _NO_ARGUMENTS)
    if not found:
        raise ConstraintError("there are no tools")
    return found


def _template(text: str, build: Build) -> Finishable:
    space, pieces = build.pattern(full_match(build.op, _SPACE)), filter(None, re.split(r"(\s+)", text))
    return InTurn(*(space if piece.isspace() else one_of_texts({build.marker(piece)}) for piece in pieces))


def _loosely(template: str) -> str:
    return r"\s*" + "".join(re.escape(piece) + r"\s*" for piece in template.split())


def _skip(template: str, text: str) -> str:
    found = re.match(_loosely(template), text)
    if found is None:
        raise ValueError(f"expected {template.strip()!r} in a tool call, not {text[:40]!r}")
    return text[found.end() :]


def _value_after(template: str, text: str) -> tuple[Any, str]:
    text = _skip(template, text)
    value, end = json.JSONDecoder().raw_decode(text)
    return value, text[end:]
