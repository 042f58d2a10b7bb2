"""Steers an output away from the values that a check or a validator refuses.

Each refused output leaves the other tokens that its values could have had. The next attempt takes the one that the
model found nearly as likely as its own pick, first in the field that the error names, and writes on from there.
"""

import heapq
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from enforcer.engine.errors import Refusal
from enforcer.generation.points import Move, Point
from enforcer.hosting import Follower
from enforcer.hosting.transcript import Transcript
from enforcer.languages.pointers import pointer_to

State = TypeVar("State")

_BRANCHING = 12
_ELSEWHERE = 12.0  # nats against a change outside the place of the fault, or one that may only respell the value
_MOST_SHOWN = 8


class Alternative(NamedTuple):
    """Another token for a step."""

    token: int
    regret: float  # how much less likely than the one that was picked, in nats
    text: bytes


def alternatives_at(point: Point, token: int) -> list[Alternative]:
    """The tokens that would make another value than the one that `token` goes on with."""
    if not (point.cursor.is_at_value or point.is_open):
        return []
    own = point.move(token)
    return [
        Alternative(move.token, max(own.logprob - move.logprob, 0), point.text_of(move.token))
        for move in point.moves(_BRANCHING)
        if move.written == (move.token,) != (token,) and (_is_prose(point) or _value_after(move) != _value_after(own))
    ]


def _is_prose(point: Point) -> bool:
    return point.is_open and not point.cursor.is_in_value


def _value_after(move: Move) -> object:
    return move.ending.text if move.ending else move.cursor


class Turn(NamedTuple, Generic[State]):
    """Where to go back to, and the token to write there."""

    regret: float
    serial: int
    state: State
    position: int
    token: int
    fault: tuple[int, int]  # the bytes of the refused output that the error named


class Steering(Generic[State]):
    """The attempts at one output. `State` is whatever lets the caller go back to one.

    Args:
        check: Raises ValueError to refuse a parsed value. Parsing may do so too.
    """

    def __init__(self, check: Callable[[Any], None] | None, attempts: int) -> None:
        self._check, self._attempts = check, attempts
        self.passed: str | None = None  # the text that did
        self.refused: dict[str, ValueError] = {}  # by the output's text
        self.first_refused: dict[str, bytes] = {}  # by pointer, the values of the first of those
        self._turns: list[Turn[State]] = []  # a heap
        self._taken: set[tuple[int, ...]] = set()
        self._last: Turn[State] | None = None
        self._serials = itertools.count()

    def passes(self, follower: Follower, state: State, alternatives: Sequence[list[Alternative]]) -> bool:
        """Check a complete output. If it is refused, note the ways to change it."""
        answer = follower.answer(raises=False)
        if (error := self.refused.get(answer.text) or answer.error) is None:
            try:
                if self._check:
                    self._check(answer.value)
                self.passed = answer.text
                return True
            except ValueError as refusal:
                error = refusal
        if not isinstance(error, ValueError):
            raise error
        if answer.text not in self.refused:
            self.refused[answer.text] = error
            self._note_turns(follower, state, alternatives, error)
        return False

    def next_turn(self, tokens_of: Callable[[State], Sequence[int]]) -> Turn[State] | None:
        """The most promising change that has not been tried, or None if the attempts have run out."""
        # A turn may lead to a text that was refused already, which is no attempt and must not go on for ever.
        while self._turns and len(self.refused) < self._attempts and len(self._taken) < 4 * self._attempts:
            turn = self._last = heapq.heappop(self._turns)
            if (start := (*tokens_of(turn.state)[: turn.position], turn.token)) not in self._taken:
                self._taken.add(start)
                return turn
        return None

    def error(self) -> ValueError:
        """The first refusal, with what was tried. A validator's own error keeps its type."""
        tried = [f"  {text!r:.200}: {' '.join(str(error).split()):.200}" for text, error in self.refused.items()]
        more = [f"  and {len(tried) - _MOST_SHOWN} more"] if len(tried) > _MOST_SHOWN else []
        report = "\n".join(
            [f"each of the {len(tried)} outputs that were tried was refused:", *tried[:_MOST_SHOWN], *more]
        )
        first = next(iter(self.refused.values()))
        if hasattr(first, "errors"):
            first.add_note(report)
            return first
        (failure := Refusal(report)).__cause__ = first
        return failure

    def _note_turns(
        self, follower: Follower, state: State, alternatives: Sequence[list[Alternative]], error: ValueError
    ) -> None:
        transcript, last = follower.transcript(), self._last
        start, end = fault = _place_of(error, transcript)
        # A fault further on shows that the last change mended the one before it.
        base = 0 if last is None else last.regret - (_ELSEWHERE if start >= last.fault[1] else 0)
        text = b"".join(transcript.texts)
        offsets = [*transcript.offsets, len(text)]  # a stop string may have cut off the whole of the last token
        if len(self.refused) == 1:
            self.first_refused = {place.pointer: text[place.start : place.end] for place in transcript.leaves()}
        for position, others in enumerate(alternatives):
            offset, stop = offsets[position : position + 2]
            for token, regret, other in others if offset <= end else ():
                is_elsewhere = stop <= start or text[offset:].lstrip().startswith(other.lstrip() or b"\0")
                regret += base + (_ELSEWHERE if is_elsewhere else 0)
                heapq.heappush(self._turns, Turn(regret, next(self._serials), state, position, token, fault))


def _place_of(error: ValueError, transcript: Transcript) -> tuple[int, int]:
    """The bytes of the output that an error names: a value, or the word at an offset. By default, the whole answer."""
    places, pointer = {place.pointer: place for place in transcript.places}, ""
    if isinstance(error, Refusal):
        pointer = error.pointer or ""
        while pointer and pointer not in places:
            pointer = pointer.rpartition("/")[0]
    elif hasattr(error, "errors"):  # pydantic's, whose path may also name the members of unions
        for step in (step for first in error.errors()[:1] for step in first.get("loc", ())):
            pointer = longer if (longer := pointer_to(pointer, step)) in places else pointer
    start, end = places[pointer][:2] if pointer in places else (0, transcript.offsets[-1])
    if isinstance(error, Refusal) and error.offset is not None:
        text = b"".join(transcript.texts)[start:end].decode(errors="replace")
        offset = min(max(error.offset, 0) + (1 if pointer and text[:1] == '"' else 0), len(text))
        word = re.compile(r"\w+|\S?").match(text, offset)
        start, end = (start + len(text[:at].encode()) for at in (offset, word.end() if word else offset))
    return start, end
