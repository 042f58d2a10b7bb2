"""The text and the value of an output that is still being written, each read only as far as it is new."""

import codecs
import contextlib
import re
from collections.abc import Callable, Iterable
from typing import Any

from enforcer.constraints.base import Constraint
from enforcer.constraints.calls.tool_calls import ToolCalls
from enforcer.constraints.composite import Reasoning
from enforcer.constraints.json_schema import JsonSchema, json_so_far
from enforcer.constraints.vocabulary import Vocabulary
from enforcer.languages.styles import ToolCall

_MARK = re.compile(r'[]["{},]')
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)
_DEEPEST = 200  # that `json_so_far` reads
_LEVEL_COST = 8  # an open container takes at least as long here as this many characters take the parser


class GrowingOutput:
    """Successive values share the parts that are finished, and this changes none that it has given out."""

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary) -> None:
        self._constraint, self._vocabulary, self._read = constraint, vocabulary, _reader(constraint)
        self._text, self._unfinished, self._drops_space = "", b"", vocabulary.dummy_prefix

    def add(self, tokens: Iterable[int]) -> tuple[str, Any]:
        """Take more tokens, and give the whole characters so far with their value."""
        vocabulary, is_first = self._vocabulary, not self._text
        data = b"".join([vocabulary.token_bytes(token) or vocabulary.token_name(token).encode() for token in tokens])
        if self._drops_space and data:
            data, self._drops_space = data.removeprefix(b" "), False
        data = self._unfinished + data
        new, size = codecs.utf_8_decode(data, "replace", False)
        self._text, self._unfinished = self._text + new, data[size:]
        # For a caller who asks only once, one parse is quicker than finding the finished parts.
        return self._text, (self._constraint.parse_partial if is_first else self._read)(self._text)


def _reader(constraint: Constraint) -> Callable[[str], Any]:
    """Make a `parse_partial` for texts that each begin with the one before."""
    parse: object = type(constraint).parse_partial  # a subclass may have its own
    if parse is JsonSchema.parse_partial:
        return _Json().read
    if isinstance(constraint, Reasoning) and parse is Reasoning.parse_partial:
        return _AfterReasoning(constraint).read
    if type(constraint) is ToolCalls and not constraint.call_format.learned.notation:
        return _Calls(constraint).read
    return constraint.parse_partial


class _Container:
    """An array or an object that is still open."""

    def __init__(self, bracket: str, place: int) -> None:
        self.bracket, self.place = bracket, place
        self.members: Any = [] if bracket == "[" else {}  # those before `unread`, or None if they could not be read
        self.unread = self.last = place + 1  # `last` is where the member that is being written starts
        self.key: str | None = None  # of that member, once its value is known to be a container

    def joined(self, text: str) -> Any:
        """A new container of the members, and of those that this text begins."""
        more = json_so_far(self.bracket + text)
        if more is None or self.members is None:
            return None
        return self.members + more if self.bracket == "[" else self.members | more


class Brackets:
    """Finds the containers that are open in a JSON value, as its text grows."""

    def __init__(self, start: int) -> None:
        self._scanned, self._is_in_string = start, False
        self.open: list[_Container] = []  # the outermost first

    def scan(self, text: str) -> bool:
        """Read on, and say whether any is open."""
        at = self._scanned
        while True:
            if self._is_in_string:
                body = _STRING_BODY.match(text, at)
                assert body is not None
                at = body.end()
                if not text.startswith('"', at):
                    break
                at, self._is_in_string = at + 1, False
            if not (found := _MARK.search(text, at)):
                at = len(text)
                break
            mark, at = found[0], found.end()
            if mark == '"':
                self._is_in_string = True
            elif mark in "[{":
                self.open.append(_Container(mark, at - 1))
            elif not self.open:
                break
            elif mark == ",":
                self.open[-1].last = at
            else:
                self.open.pop()
                if not self.open:
                    break
        self._scanned = at
        return bool(self.open)


class _Json:
    """Reads one JSON value. The parser gets only what lies between the last brackets and commas."""

    def __init__(self, start: int = 0) -> None:
        self._start, self.brackets = start, Brackets(start)

    def read(self, text: str) -> Any:
        self.brackets.scan(text)
        if not 0 < len(self.brackets.open) < min(_DEEPEST, (len(text) - self._start) // _LEVEL_COST):
            return json_so_far(text[self._start :])
        value, inner = None, None
        for one in reversed(self.brackets.open):
            if one.unread < one.last:
                one.members, one.unread, one.key = one.joined(text[one.unread : one.last - 1] + ","), one.last, None
            if inner is None:
                value = one.joined(text[one.last :])
            elif value is None or one.members is None:
                return None
            elif one.bracket == "[":
                value = [*one.members, value]
            else:
                if one.key is None:
                    one.key = next(iter(json_so_far(f"{{{text[one.last : inner.place]}0}}") or [""]))
                value = {**one.members, one.key: value}
            inner = one
        return value


class _AfterReasoning:
    def __init__(self, constraint: Reasoning) -> None:
        self._constraint, self._read = constraint, _reader(constraint._then)
        self._answer = ""

    def read(self, text: str) -> Any:
        constraint = self._constraint
        if constraint.markers[0].startswith(text):
            return constraint.parse_partial(text)
        try:
            answer = constraint.answer_in(text)
            if not answer.startswith(self._answer):
                self._read = _reader(constraint._then)
            self._answer = answer
            return self._read(answer)
        except ValueError:
            return None


class _Calls:
    """While a call's arguments are open, nothing else can change. Otherwise the first and last calls are read again."""

    def __init__(self, constraint: ToolCalls) -> None:
        self._constraint = constraint
        self._calls: list[ToolCall] = []
        self._arguments: _Json | None = None  # of the last of those
        self._skipped: list[ToolCall] = []  # finished calls after the first
        self._skipped_from = self._skipped_size = 0  # their text

    def read(self, text: str) -> list[ToolCall] | None:
        if self._arguments:
            value = self._arguments.read(text)
            if self._arguments.brackets.open:
                return [*self._calls[:-1], ToolCall(self._calls[-1].name, value or {})]
        shown = text[: self._skipped_from] + text[self._skipped_from + self._skipped_size :]
        calls, known = self._constraint.parse_partial(shown) or [], len(self._calls)
        self._calls, self._arguments = calls[:1] + self._skipped + calls[1:], None
        if len(self._calls) > known or (calls and not calls[-1].arguments):
            self._find_places(shown, calls)
        return [*self._calls] or None

    def _find_places(self, shown: str, calls: list[ToolCall]) -> None:
        starts, ends = dict[int, str](), list[int]()
        with contextlib.suppress(ValueError):
            ends.extend(end for _, (_, end) in self._constraint._calls(shown, starts))
        if len(starts) == len(calls) > len(ends) and shown.startswith("{", max(starts)):
            self._arguments = _Json(max(starts) + self._skipped_size)
        if 1 < len(ends) < len(calls):
            self._skipped += calls[1 : len(ends)]
            self._skipped_from, self._skipped_size = ends[0], self._skipped_size + ends[-1] - ends[0]
