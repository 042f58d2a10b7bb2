"""Calls to tools, as a model family writes them."""

import contextlib
import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from enforcer.accounts.account import Account, noted
from enforcer.accounts.phrases import name_of
from enforcer.budget.endings import Finishable
from enforcer.constraints.arguments import Arguments, read_arguments
from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.call_format import CallReader, format_of
from enforcer.constraints.call_rules import Calls
from enforcer.constraints.json_schema import JsonSchema, json_so_far
from enforcer.constraints.places import Places, json_places
from enforcer.constraints.tool_definitions import Tool, purpose_of, read_choice, read_tools
from enforcer.errors import ConstraintError
from enforcer.kinds import OBJECT
from enforcer.notations import GAP
from enforcer.parts.combinators import InTurn, OneOf, one_of
from enforcer.regular.charsets import ANY
from enforcer.regular.translate import full_match
from enforcer.runtime.limits import Limits
from enforcer.runtime.operation import Operation
from enforcer.runtime.stores import ConstraintStore, Store
from enforcer.schema.build import nodes_for
from enforcer.schema.nodes.node import Node
from enforcer.schema.nodes.spelling import Alphabet
from enforcer.styles import ToolStyle, opens_output_only, tool_style

_PLAIN_JSON = json.JSONDecoder()
_ANY_ALPHABET = Alphabet(ANY, has_backslash=True)


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


class ToolCalls(Constraint):
    """Calls to some tools, each with arguments that are valid under its own schema.

    Args:
        tools: Definitions in OpenAI's, Anthropic's or MCP's form, Python functions, or pydantic models.
        style: "hermes", "qwen", "llama3", "mistral" or a `ToolStyle`. Without one it is "hermes", unless a host
            has learned the model's own.
        choice: "auto" for free text until a call opens, if one does; "required" for calls alone; or one tool to
            call once, by name. OpenAI's `tool_choice` objects work too, `allowed_tools` among them.
        parallel: Whether there may be several calls.
        key_order: Of the arguments, as for `JsonSchema`.
        max_calls: The most calls in one output.
        repeats: Whether one output may make the same call twice, with the same arguments.
    """

    # For a pickle that has none.
    _max_calls: int | None = None
    _repeats = False
    _is_style_given = True
    _purposes: Mapping[str, str] = {}

    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        style: str | ToolStyle | None = None,
        choice: str | Mapping[str, Any] = "auto",
        parallel: bool = True,
        key_order: Literal["required", "schema", "any"] = "required",
        max_calls: int | None = None,
        repeats: bool = False,
    ) -> None:
        if max_calls is not None and (type(max_calls) is not int or max_calls < 1):
            raise ConstraintError(f"max_calls must be a whole number from 1 up, not {max_calls!r}")
        self._style, self._is_style_given = tool_style("hermes" if style is None else style), style is not None
        schemas = read_tools(tools := list(tools))
        self._purposes = dict(zip(schemas, map(purpose_of, tools), strict=True))
        names, self._is_optional, is_single = read_choice(choice, schemas)
        self._tools = {name: JsonSchema(schemas[name], key_order=key_order) for name in names}
        self._is_parallel, self._max_calls, self._repeats = parallel and not is_single, max_calls, bool(repeats)
        options = (self._is_optional, self._is_parallel, max_calls, self._repeats, self._is_style_given)
        self._key: tuple[Any, ...] = (tuple(self._tools.items()), self._style, *options)

    def __repr__(self) -> str:
        return f"ToolCalls({list(self._tools)})"

    def _restyled(self, style: ToolStyle) -> Constraint:
        if self._is_style_given:
            return self
        twin = copy.copy(self)
        twin._style, twin._is_style_given, twin._key = style, True, (self._key[0], style, *self._key[2:-1], True)
        return twin

    def parse(self, text: str) -> list[ToolCall]:
        """The calls in a finished output. `text` must include the markers, even those that are special tokens."""
        return [call for call, _ in self._calls(text, {})]

    def _so_far(self, text: str) -> list[ToolCall] | None:
        """In another notation than JSON, a call comes when it is whole."""
        calls, opened = list[ToolCall](), dict[int, str]()
        with contextlib.suppress(ValueError):
            calls.extend(call for call, _ in self._calls(text, opened))
        if not format_of(self._style).learned.notation:
            calls += [ToolCall(name, json_so_far(text[at:]) or {}) for at, name in opened.items()][len(calls) :]
        return calls or None

    def _places(self, text: str) -> Places:
        """Arguments in another notation than JSON are one place."""
        places: Places = {}
        for index, (_, (start, end)) in enumerate(self._calls(text, {})):
            pointer, is_json = f"/{index}/arguments", not format_of(self._style).learned.notation
            places |= json_places(text, start, pointer) if is_json else {pointer: (start, end)}
        return places or super()._places(text)

    def _calls(self, text: str, opened: dict[int, str]) -> Iterator[tuple[ToolCall, tuple[int, int]]]:
        """Each with the place of its arguments. `opened` gets each tool's name, by where its arguments start."""
        op, place = Operation(ConstraintStore(Limits(), Store())), (0, 0)

        def arguments(name: str | None, text: str, at: int) -> tuple[Any, int]:
            nonlocal place
            if name is not None:
                opened[at] = name
            value, end = self._read_arguments(op, name, text, at)
            place = at, end
            return value, end

        for call in CallReader(format_of(self._style), self._tools, arguments).calls(text):
            yield ToolCall(*call), place

    def _account(self, room: int) -> Account:
        form = format_of(self._style)
        most = self._max_calls if self._is_parallel and not form.learned.is_single else 1
        calls = {1: "a call", None: "one or more calls"}.get(most, f"up to {most} calls")
        tools = "this tool" if len(self._tools) == 1 else "one of these tools" if most == 1 else "these tools"
        what = "plain text, or " * self._is_optional + f"{calls} to {tools}"
        advice = (f"Write a call as {layout}",) if (layout := form.layout()) else ()
        return Account(what, (self._tool_account(name, room) for name in self._tools), advice=advice)

    def _tool_account(self, name: str, room: int) -> Account:
        arguments = self._tools[name]._values_account(room, OBJECT)
        return noted(arguments._replace(label=name_of(name)), [self._purposes.get(name, "")])

    def _read_arguments(self, op: Operation, name: str | None, text: str, at: int) -> tuple[Any, int]:
        notation = format_of(self._style).learned.notation
        return read_arguments(op, notation, self._node(op, name) if notation else None, text, at, _PLAIN_JSON)

    def _node(self, op: Operation, name: str | None) -> Node:
        schema = self._tools.get(name or "") or JsonSchema({})
        return nodes_for(op, schema._style, _ANY_ALPHABET).node(op, [schema._document(op).root])

    def _rule(self, build: Build) -> Finishable:
        op, style, form = build.op, self._style, format_of(self._style)
        build = build.but(takes_special=style.learned is not None)  # its plain replies may have markers of their own
        tools = {name: self._arguments(build, name) for name in self._tools}
        most = self._max_calls if self._is_parallel and not form.learned.is_single else 1
        before, after = (build.markers.rule(op, text, form.longest_gap) for text in (form.before, form.after))
        calls = InTurn(before, Calls(build, form, tools, most, repeats=self._repeats).first(op), after)
        triggered = {
            opening: InTurn(build.marker(opening), build.markers.rule(op, rest, 2 * form.longest_gap), calls)
            for opening, rest in form.openings.items()
        }
        opened = one_of([*triggered.values()])
        if not self._is_optional:
            ways = [opened]
        elif opens_output_only(style):
            ways = [opened, build.pattern(full_match(op, rf"(?s)(?!\s*{re.escape(style.start)}).*"))]
        else:
            ways = [build.until_triggers(triggered, loops=False)]
        if style.lead in build.markers.tokens or (style.lead and style.learned):
            lead = build.markers.rule(op, GAP, len(style.lead)) if style.lead.isspace() else build.marker(style.lead)
            ways.append(InTurn(lead, opened))
        if (reply := form.learned.reply) is None:
            return one_of(ways)
        return OneOf(InTurn(build.marker(form.learned.opening), calls), InTurn(build.marker(reply), one_of(ways)))

    def _arguments(self, build: Build, name: str) -> Arguments:
        schema, learned = self._tools[name], format_of(self._style).learned
        try:
            schema = schema._written(key_order="any") if learned.sorts_keys else schema
            return Arguments.of(build, schema, learned.notation, name=name, kinds=OBJECT)
        except ConstraintError as error:
            raise ConstraintError(f"tool {name!r}: {error}") from None
