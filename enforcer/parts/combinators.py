"""Rules that join whole rules. A whole rule starts at the position None."""

from collections.abc import Sequence
from typing import Any

from enforcer.budget.endings import Finishable, endings_of, first_ending, joined
from enforcer.lexemes.lexeme import Lexeme
from enforcer.lexemes.literals import Literals
from enforcer.matching.rules import Frame, Thread, push
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import remembered


class OneLexeme(Finishable):
    def __init__(self, lexeme: Lexeme | None, *, may_be_empty: bool = False) -> None:
        self.lexeme, self.may_be_empty = lexeme, may_be_empty

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        threads: list[Thread] = [] if self.lexeme is None else [(self.lexeme, frame.parent)]
        return threads + [(None, frame.parent)] * self.may_be_empty

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return b"" if self.may_be_empty or self.lexeme is None else first_ending(op, self.lexeme)


def one_of_texts(texts: set[bytes]) -> OneLexeme:
    words = texts - {b""}
    return OneLexeme(Literals.of(words) if words else None, may_be_empty=b"" in texts)


class InTurn(Finishable):
    def __init__(self, *parts: Finishable) -> None:
        self.parts = parts

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        done = frame.position or 0
        if done == len(self.parts):
            return ((None, frame.parent),)
        after = push(op, self, done + 1, frame.parent) if done + 1 < len(self.parts) else frame.parent
        return ((None, push(op, self.parts[done], None, after)),)

    @remembered()
    def _endings(self, op: Operation) -> list[bytes]:
        return [part.ending(op, None, None) for part in self.parts]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return joined(self._endings(op)[position:])


class OneOf(Finishable):
    def __init__(self, *options: Finishable) -> None:
        self.options = options

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        return [(None, push(op, option, None, frame.parent)) for option in self.options]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return min((option.ending(op, None, None) for option in self.options), key=len)


class Repeated(Finishable):
    """The body, from no times to `most`. A position is a count, if there is a limit."""

    def __init__(self, body: Finishable, most: int | None = None) -> None:
        self.body, self.most = body, most

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        done = frame.position or 0
        if done == self.most:
            return ((None, frame.parent),)
        after = frame if self.most is None else push(op, self, done + 1, frame.parent)
        return (None, push(op, self.body, None, after)), (None, frame.parent)

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return b""


class Capped(Finishable):
    """One lexeme that may take some tokens freely, and must then end as soon as it can. A position is a count."""

    counts_tokens = True

    def __init__(self, part: OneLexeme, most: int, *, opens_output: bool) -> None:
        self.part, self.most = part, most
        self.first = 0 if opens_output else -1  # the token in which it starts is not its own

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        if frame.position is not None:
            return ((None, frame.parent),)
        assert self.part.lexeme is not None
        threads = self._counted(op, self.part.lexeme, self.first, frame.parent)
        return [*threads, *[(None, frame.parent)] * self.part.may_be_empty]

    def count_token(self, op: Operation, lexeme: Lexeme, frame: Frame) -> Sequence[tuple[Lexeme, Frame]]:
        return self._counted(op, lexeme, frame.position + 1, frame.parent)

    def _counted(self, op: Operation, lexeme: Lexeme, count: int, parent: Frame) -> list[tuple[Lexeme, Frame]]:
        if count < self.most:
            return [(lexeme, push(op, self, count, parent))]
        return [(Literals.of([text]), parent) for text, _ in endings_of(op, lexeme) if text]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return self.part.ending(op, None, None) if position is None else b""
