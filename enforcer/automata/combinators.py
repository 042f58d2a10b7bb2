"""Rules that join whole rules. A whole rule starts at the position None."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from enforcer.automata.lexeme import TOO_LONG, Lexeme, joined
from enforcer.automata.literals import Literals
from enforcer.automata.rules import Frame, Push, Rule, Thread


class OneLexeme(Rule):
    def __init__(self, lexeme: Lexeme | None, *, may_be_empty: bool = False) -> None:
        self.lexeme, self.may_be_empty = lexeme, may_be_empty

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        threads: list[Thread] = [] if self.lexeme is None else [(self.lexeme, frame.parent)]
        return threads + [(None, frame.parent)] * self.may_be_empty

    def ending(self, position: Any, tag: Any) -> bytes:
        if self.may_be_empty or self.lexeme is None:
            return b""
        return next((text for text, _ in self.lexeme.endings()), TOO_LONG)


def one_of_texts(texts: set[bytes]) -> OneLexeme:
    words = texts - {b""}
    return OneLexeme(Literals.of(words) if words else None, may_be_empty=b"" in texts)


class InTurn(Rule):
    def __init__(self, *parts: Rule) -> None:
        self.parts = parts

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        done = frame.position or 0
        if done == len(self.parts):
            return ((None, frame.parent),)
        after = push(self, done + 1, frame.parent) if done + 1 < len(self.parts) else frame.parent
        return ((None, push(self.parts[done], None, after)),)

    @cached_property
    def _endings(self) -> list[bytes]:
        return [part.ending(None, None) for part in self.parts]

    def ending(self, position: Any, tag: Any) -> bytes:
        return joined(self._endings[position:])


class OneOf(Rule):
    def __init__(self, *options: Rule) -> None:
        self.options = options

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        return [(None, push(option, None, frame.parent)) for option in self.options]

    def ending(self, position: Any, tag: Any) -> bytes:
        return min((option.ending(None, None) for option in self.options), key=len)


class AnyNumberOf(Rule):
    def __init__(self, body: Rule) -> None:
        self.body = body

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        return (None, push(self.body, None, frame)), (None, frame.parent)

    def ending(self, position: Any, tag: Any) -> bytes:
        return b""


class Capped(Rule):
    """One lexeme that may take some tokens freely, and must then end as soon as it can. A position is a count."""

    counts_tokens = True

    def __init__(self, part: OneLexeme, most: int, *, opens_output: bool) -> None:
        self.part, self.most = part, most
        self.first = 0 if opens_output else -1  # the token in which it starts is not its own

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        if frame.position is not None:
            return ((None, frame.parent),)
        assert self.part.lexeme is not None
        threads = self._counted(self.part.lexeme, self.first, frame.parent, push)
        return [*threads, *[(None, frame.parent)] * self.part.may_be_empty]

    def count_token(self, lexeme: Lexeme, frame: Frame, push: Push) -> Sequence[tuple[Lexeme, Frame]]:
        return self._counted(lexeme, frame.position + 1, frame.parent, push)

    def _counted(self, lexeme: Lexeme, count: int, parent: Frame, push: Push) -> list[tuple[Lexeme, Frame]]:
        if count < self.most:
            return [(lexeme, push(self, count, parent))]
        return [(Literals.of([text]), parent) for text, _ in lexeme.endings() if text]

    def ending(self, position: Any, tag: Any) -> bytes:
        return self.part.ending(None, None) if position is None else b""
