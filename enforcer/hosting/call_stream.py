"""Gives a tool call's arguments as JSON text while they are written."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from enforcer.constraints.calls.format import CallReader
from enforcer.constraints.calls.raw_inputs import INPUT, RawInputCalls
from enforcer.constraints.calls.tool_calls import ToolCalls
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore, Store
from enforcer.hosting.growing import Brackets
from enforcer.languages.schema.notation.unfinished import UnfinishedReader, string_so_far

_JSON = json.JSONDecoder()
_FIRST_VALUE = re.compile(r'\{\s*"(?:[^"\\]|\\.)*"\s*:\s*')
# An open call that is not JSON is read again from its start. So that the total is linear, the text must first have
# grown by a share of that call's length, and by a character for each value that the last reading met, beyond a few.
_SHARE, _FEW_VALUES = 256, 32


class CallPiece(NamedTuple):
    number: int  # of the call, from 0
    name: str
    arguments: str  # the next part of their JSON text


class CallStream:
    """The calls of one output that `calls` constrains. Each call's pieces join to its arguments.

    JSON is passed on as the model wrote it, since a round trip through floats would change long numbers. Any other
    notation is converted, as far as later text cannot change it, in pieces that grow with the call.

    >>> stream = CallStream(ToolCalls([{"name": "wait", "parameters": {"type": "object"}}], style="llama3"))
    >>> stream.push('{"name": "wait", "parameters": {"min'), stream.finish('utes": 5}}')
    ([CallPiece(number=0, name='wait', arguments='{"min')], [CallPiece(number=0, name='wait', arguments='utes": 5}')])
    """

    def __init__(self, calls: ToolCalls) -> None:
        form = calls.call_format
        self._calls, self._notation = calls, form.learned.notation
        self._raw_tools = calls.inputs if isinstance(calls, RawInputCalls) else {}
        self._reader = CallReader(form, calls.schemas, self._whole_arguments)
        self._store = store = ConstraintStore(Limits(), Store())
        self._node = functools.cache(lambda name: calls.arguments_node(Operation(store), name))
        self._text = ""
        self._given: list[tuple[str, str]] = []  # each call's name, and its arguments so far
        self._start = 0  # of the last of those calls
        self._due = 0  # the length of the text at which it is read again
        self._values_read = 0
        self._brackets: Brackets | None = None  # of the last call's arguments, while they are unfinished JSON

    def push(self, text: str) -> list[CallPiece]:
        """Take more text, with its markers, and return what it settles."""
        self._text += text
        if self._brackets and self._brackets.scan(self._text):
            name, known = self._given[-1]
            self._given[-1] = name, known + text
            return [CallPiece(len(self._given) - 1, name, text)] if text else []
        self._brackets = None
        if len(self._text) < self._due:
            return []
        self._values_read = 0
        pieces = [piece for call in self._settled() for piece in self._news(*call)]
        length = len(self._text)
        self._due = length + (length - self._start) // _SHARE + self._values_read - _FEW_VALUES
        return pieces

    def finish(self, text: str = "") -> list[CallPiece]:
        """Take the last of the text, and return all that was held back."""
        self._text += text
        calls = enumerate(self._reader.calls(self._text))
        return [piece for number, call in calls for piece in self._news(number, *call)]

    def input_so_far(self, number: int) -> str:
        """The characters given out so far, for a tool whose only argument is a string."""
        arguments = self._given[number][1]
        opened = _FIRST_VALUE.match(arguments)
        return string_so_far(arguments, opened.end()) if opened else ""

    def _news(self, number: int, name: str, arguments: str) -> list[CallPiece]:
        is_new = number == len(self._given)
        known_name, known = (name, "") if is_new else self._given[number]
        if name != known_name or not arguments.startswith(known):
            raise RuntimeError(f"a call to {known_name!r} no longer reads as the text that was given out: {known!r}")
        self._given[number : number + 1] = [(name, arguments)]
        return [CallPiece(number, name, arguments[len(known) :])] if is_new or arguments != known else []

    def _settled(self) -> Iterator[tuple[int, str, str]]:
        reader, text, number = self._reader, self._text, max(len(self._given) - 1, 0)
        with contextlib.suppress(ValueError):  # which says that the text stops short of the next thing to read
            at = self._start if self._given else reader.first_call(text)
            if at is None:
                return
            opened = self._opened(at)
            while True:
                self._start = at
                yield number, *opened
                if self._raw_tools:
                    return
                # Only the next call shows that this one is over: its closing text may be mere whitespace.
                name, arguments, end = reader.call(text, at)
                if (at := reader.next_call(text, end)) is None:
                    return
                opened = self._opened(at)
                yield number, name, arguments
                number += 1

    def _opened(self, at: int) -> tuple[str, str]:
        """The name of the call at this place, and its arguments so far. Raises ValueError until they have begun."""
        text = self._text
        name, start = self._reader.head(text, at)
        if name is None:
            raise ValueError("the name comes last")
        if name in self._raw_tools:
            assert isinstance(self._calls, RawInputCalls)
            written = self._calls.input_so_far(text, start)
            return name, json.dumps({INPUT: written}, ensure_ascii=False).removesuffix('"}')
        if self._notation:
            with self._reading() as reader:
                return name, reader.settled(self._notation, self._node(name), start)
        if not text.startswith("{", start):
            raise ValueError("the name may go on")
        try:
            return name, text[start : _JSON.raw_decode(text, start)[1]]
        except json.JSONDecodeError:
            self._brackets = Brackets(start)
            return name, text[start:]

    @contextlib.contextmanager
    def _reading(self) -> Iterator[UnfinishedReader]:
        reader = UnfinishedReader(Operation(self._store), self._text, _JSON)
        try:
            yield reader
        finally:
            self._values_read += reader.values_read

    def _whole_arguments(self, name: str | None, text: str, at: int) -> tuple[Any, int]:
        if self._notation and not self._raw_tools:
            with self._reading() as reader:
                value, end = reader.object(self._notation, self._node(name), at)
        else:
            value, end = self._calls.read_arguments(Operation(self._store), name, text, at)
        is_json = not self._notation and name not in self._raw_tools
        return text[at:end] if is_json else json.dumps(value, ensure_ascii=False), end
