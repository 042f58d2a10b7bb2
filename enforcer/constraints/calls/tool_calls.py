"""Calls to tools, as a model family writes them."""

import contextlib
import copy
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.calls.arguments import arguments_rule, read_arguments
from enforcer.constraints.calls.definitions import Tool, purpose_of, read_choice, read_tools
from enforcer.constraints.calls.format import CallFormat, CallReader, format_of
from enforcer.constraints.calls.rules import run_of_calls
from enforcer.constraints.json_schema import JsonSchema, json_so_far
from enforcer.constraints.places import Places, json_places
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import OBJECT
from enforcer.engine.regular.charsets import ANY
from enforcer.engine.regular.translate import full_match
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore, Store
from enforcer.languages.describe.description import Description, noted
from enforcer.languages.describe.phrases import name_of
from enforcer.languages.notations import GAP
from enforcer.languages.parts.combinators import InTurn, OneOf, one_of
from enforcer.languages.schema.build import nodes_for
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.nodes.spelling import Alphabet
from enforcer.languages.styles import CallStyle, ToolCall, opens_output_only, tool_style

_PLAIN_JSON = json.JSONDecoder()
_ANY_ALPHABET = Alphabet(ANY, has_backslash=True)


class ToolCalls(Constraint):
    """Calls to some tools, each with arguments that are valid under its own schema.

    Args:
        tools: Definitions in OpenAI's, Anthropic's or MCP's form, Python functions, or pydantic models.
        style: "hermes", "qwen", "llama3", "mistral" or a `ToolStyle`. Without one, compiling learns the model's
            own from the vocabulary's chat template.
        choice: "auto" for free text until a call opens, if one does; "required" for calls alone; or one tool to
            call once, by name. OpenAI's `tool_choice` objects work too, `allowed_tools` among them.
        parallel: Whether there may be several calls.
        key_order: Of the arguments, as for `JsonSchema`.
        max_calls: The most calls in one output.
        strict: How each tool's schema is read, as for `JsonSchema`.
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        style: str | CallStyle | None = None,
        choice: str | Mapping[str, Any] = "auto",
        parallel: bool = True,
        key_order: Literal["required", "schema", "any"] = "required",
        max_calls: int | None = None,
        strict: bool = True,
    ) -> None:
        if max_calls is not None and (type(max_calls) is not int or max_calls < 1):
            raise ConstraintError(f"max_calls must be a whole number from 1 up, not {max_calls!r}")
        self._style = None if style is None else tool_style(style)
        schemas = read_tools(tools := list(tools))
        self._purposes = dict(zip(schemas, map(purpose_of, tools), strict=True))
        names, self._is_optional, is_single = read_choice(choice, schemas)
        self.schemas = {name: JsonSchema(schemas[name], key_order=key_order, strict=strict) for name in names}
        self._most = max_calls if parallel and not is_single else 1
        self._key: tuple[Any, ...] = (self._style, tuple(self.schemas.items()), self._is_optional, self._most)

    def __repr__(self) -> str:
        return f"ToolCalls({list(self.schemas)})"

    @property
    def tool_style(self) -> CallStyle | None:
        return self._style

    def with_source(self, text: str) -> Constraint:
        if (tools := {name: schema.with_source(text) for name, schema in self.schemas.items()}) == self.schemas:
            return self
        twin = copy.copy(self)
        twin.schemas, twin._key = tools, (self._style, tuple(tools.items()), *self._key[2:])
        return twin

    def with_tool_style(self, style: CallStyle) -> Constraint:
        if self._style is not None:
            return self
        twin = copy.copy(self)
        twin._style, twin._key = tool_style(style), (style, *self._key[1:])
        return twin

    @property
    def call_format(self) -> CallFormat:
        if self._style is None:
            raise ConstraintError(
                "this ToolCalls has no style to read calls in: use `enforcer.compile(calls, vocabulary).constraint`, "
                "which has the model's, or pass `style`"
            )
        return format_of(self._style)

    def parse(self, text: str) -> list[ToolCall]:
        """The calls in a finished output. `text` must include the markers, even those that are special tokens."""
        return [call for call, _ in self._calls(text, {})]

    def parse_partial(self, text: str) -> list[ToolCall] | None:
        """Parse the calls so far. In another notation than JSON, a call comes when it is whole."""
        calls, opened = list[ToolCall](), dict[int, str]()
        is_json = not self.call_format.learned.notation
        with contextlib.suppress(ValueError):
            calls.extend(call for call, _ in self._calls(text, opened))
        if is_json:
            calls += [ToolCall(name, json_so_far(text[at:]) or {}) for at, name in opened.items()][len(calls) :]
        return calls or None

    def places(self, text: str) -> Places:
        """Find where each argument stands. Arguments in another notation than JSON are one place."""
        places: Places = {}
        for index, (_, (start, end)) in enumerate(self._calls(text, {})):
            pointer, is_json = f"/{index}/arguments", not self.call_format.learned.notation
            places |= json_places(text, start, pointer) if is_json else {pointer: (start, end)}
        return places or super().places(text)

    def left_out(self, text: str) -> dict[str, list[str]]:
        calls = () if self.call_format.learned.notation else self._calls(text, {})
        return {
            f"/{index}/arguments{pointer}": keys
            for index, (call, (start, end)) in enumerate(calls)
            for pointer, keys in self.schemas[call.name].left_out(text[start:end]).items()
        }

    def _calls(self, text: str, opened: dict[int, str]) -> Iterator[tuple[ToolCall, tuple[int, int]]]:
        """Yield each call and the place of its arguments. `opened` gets each name, by where its arguments start."""
        op, place = Operation(ConstraintStore(Limits(), Store())), (0, 0)

        def arguments(name: str | None, text: str, at: int) -> tuple[Any, int]:
            nonlocal place
            if name is not None:
                opened[at] = name
            value, end = self.read_arguments(op, name, text, at)
            place = at, end
            return value, end

        for call in CallReader(self.call_format, self.schemas, arguments).calls(text):
            yield ToolCall(*call), place

    def _description(self, room: int) -> Description:
        form = self._style and self.call_format
        most = 1 if form and form.learned.is_single else self._most
        calls = {1: "a call", None: "one or more calls"}.get(most, f"up to {most} calls")
        tools = "this tool" if len(self.schemas) == 1 else "one of these tools" if most == 1 else "these tools"
        what = f"plain text, or {calls} to {tools}" if self._is_optional else f"{calls} to {tools}"
        advice = (f"Write a call as {layout}",) if form and (layout := form.layout()) else ()
        return Description(what, (self._tool_description(name, room) for name in self.schemas), advice=advice)

    def _tool_description(self, name: str, room: int) -> Description:
        arguments = self.schemas[name]._values_description(room, OBJECT)
        return noted(arguments._replace(label=name_of(name)), [self._purposes.get(name, "")])

    def read_arguments(self, op: Operation, name: str | None, text: str, at: int) -> tuple[Any, int]:
        notation = self.call_format.learned.notation
        return read_arguments(op, notation, self.arguments_node(op, name) if notation else None, text, at, _PLAIN_JSON)

    def arguments_node(self, op: Operation, name: str | None) -> Node:
        schema = self.schemas.get(name or "") or JsonSchema({})
        return nodes_for(op, schema._style, _ANY_ALPHABET).node(op, [schema._document(op).root])

    def _rule(self, build: Build) -> Finishable:
        if self._style is None:
            return self.with_tool_style(build.model_style())._rule(build)
        op, style, form = build.op, self._style, self.call_format
        build = build.but(takes_special=style.learned is not None)  # its plain replies may have markers of their own
        tools = {name: self._arguments(build, name) for name in self.schemas}
        calls = run_of_calls(build, form, tools, 1 if form.learned.is_single else self._most)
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

    def _arguments(self, build: Build, name: str) -> Finishable:
        schema, learned = self.schemas[name], self.call_format.learned
        try:
            schema = schema._written(key_order="any") if learned.sorts_keys else schema
            return arguments_rule(build, schema, learned.notation, name=name, kinds=OBJECT)
        except ConstraintError as error:
            raise ConstraintError(f"tool {name!r}: {error}") from None
