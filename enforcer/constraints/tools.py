"""Calls to tools, as a model family writes them."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from enforcer.budget.endings import Finishable
from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.json_schema import JsonSchema
from enforcer.constraints.tool_definitions import Tool, read_choice, read_tools
from enforcer.errors import ConstraintError
from enforcer.kinds import OBJECT
from enforcer.parts.combinators import InTurn, OneOf, Repeated, one_of_texts
from enforcer.regular.translate import full_match
from enforcer.styles import ToolStyle, tool_style

_SPACE = r"[ \t\r\n]{0,4}"


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


class ToolCalls(Constraint):
    """Calls to some tools, each with arguments that are valid under its own schema.

    Args:
        tools: Definitions in OpenAI's, Anthropic's or MCP's form, Python functions, or pydantic models.
        style: "hermes", "qwen", "llama3", "mistral" or a `ToolStyle`.
        choice: "auto" for free text until a call opens, if one does; "required" for calls alone; or one tool to
            call once, by name. OpenAI's `tool_choice` objects work too, `allowed_tools` among them.
        parallel: Whether there may be several calls.
        key_order: Of the arguments: "schema" or "any", as for `JsonSchema`.
        max_calls: The most calls in one output.
    """

    _max_calls: int | None = None  # for a pickle that has none

    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        style: str | ToolStyle = "hermes",
        choice: str | Mapping[str, Any] = "auto",
        parallel: bool = True,
        key_order: Literal["schema", "any"] = "schema",
        max_calls: int | None = None,
    ) -> None:
        if max_calls is not None and (type(max_calls) is not int or max_calls < 1):
            raise ConstraintError(f"max_calls must be a whole number from 1 up, not {max_calls!r}")
        self._style, schemas = tool_style(style), read_tools(tools)
        names, self._is_optional, is_single = read_choice(choice, schemas)
        self._tools = {name: JsonSchema(schemas[name], key_order=key_order) for name in names}
        self._is_parallel, self._max_calls = parallel and not is_single, max_calls
        self._key = (tuple(self._tools.items()), self._style, self._is_optional, self._is_parallel, max_calls)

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
        most_more = None if self._max_calls is None else self._max_calls - 1
        more = [Repeated(InTurn(_template(style.between, inner), call), most_more)] * self._is_parallel
        calls = InTurn(_template(style.before, inner), call, *more, _template(style.after, inner))
        start = build.marker(style.start)
        starts = {build.marker(style.lead) + start} if style.lead in build.special_tokens else set()
        if not self._is_optional:
            return InTurn(one_of_texts({start, *starts}), calls)
        opening = OneOf(InTurn(*build.text_until(style.start)), *[one_of_texts(starts)] * bool(starts))
        return OneOf(build.pattern(build.free_text(style.start)), InTurn(opening, calls))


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
