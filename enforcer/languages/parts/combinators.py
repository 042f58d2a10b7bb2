"""Rules that join whole rules. A whole rule starts at the position None."""

# mypyc: machine

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from enforcer.engine.budget.endings import TOO_LONG, Finishable, endings_of, first_ending, joined, weight
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Lexeme
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.matching.rules import Frame, Thread, push
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import remembered


class OneLexeme(Finishable):
    def __init__(self, lexeme: Lexeme | None, *, may_be_empty: bool = False) -> None:
        self.lexeme, self.may_be_empty = lexeme, may_be_empty

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        threads: list[Thread] = [] if self.lexeme is None else [(self.lexeme, frame.parent)]
        return [*threads, (None, frame.parent)] if self.may_be_empty else threads

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return b"" if self.may_be_empty or self.lexeme is None else first_ending(op, self.lexeme)


def one_of_texts(texts: Collection[bytes]) -> OneLexeme:
    words = set(texts) - {b""}
    return OneLexeme(Literals.of(words) if words else None, may_be_empty=b"" in texts)


class InTurn(Finishable):
    def __init__(self, *parts: Finishable) -> None:
        # Each rule that is passed through costs a step a frame.
        self.parts: tuple[Finishable, ...] = tuple([one for part in parts for one in _in_turn(part)])

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        done: int = frame.position or 0
        if done == len(self.parts):
            return ((None, frame.parent),)
        after = push(op, self, done + 1, frame.parent) if done + 1 < len(self.parts) else frame.parent
        return ((None, push(op, self.parts[done], None, after)),)

    @remembered()
    def _endings(self, op: Operation) -> list[bytes]:
        return [part.ending(op, None, None) for part in self.parts]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return joined(self._endings(op)[position:])


def _in_turn(rule: Finishable) -> tuple[Finishable, ...]:
    return rule.parts if isinstance(rule, InTurn) else (rule,)


class OneOf(Finishable):
    def __init__(self, *options: Finishable) -> None:
        self.options = options

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        return [(None, push(op, option, None, frame.parent)) for option in self.options]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return min((option.ending(op, None, None) for option in self.options), key=len)


class ByOpening(Finishable):
    """One of many rules, each after its own text. All those texts are one lexeme, however many there are."""

    def __init__(self, options: Iterable[tuple[bytes, Finishable]]) -> None:
        self.options: dict[bytes, list[Finishable]] = {}
        for opening, rule in options:
            self.options.setdefault(opening, []).append(rule)
        texts = self.options.keys() - {b""}
        self.lexeme = Literals.of(texts, tagged=True) if texts else None

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        threads: list[Thread] = [(self.lexeme, frame)] if tag is None and self.lexeme else []
        return threads + [(None, push(op, rule, None, frame.parent)) for rule in self.options.get(tag or b"", ())]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return self._ending(op, tag)

    @remembered()
    def _ending(self, op: Operation, tag: bytes | None) -> bytes:
        if tag is None:
            return min((joined((text, self.ending(op, None, text))) for text in self.options), key=weight)
        return min((rule.ending(op, None, None) for rule in self.options[tag]), key=len)

    def reach(self, op: Operation, position: Any) -> int:
        return max(len(self.ending(op, None, tag)) for tag in [None, *self.options])


class Repeated(Finishable):
    """The body, from `least` times to `most`. A position is a count, as far as it matters."""

    def __init__(self, body: Finishable, most: int | None = None, *, least: int = 0) -> None:
        self.body, self.most, self.least = body, most, least

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        done: int = frame.position or 0
        if done == self.most:
            return ((None, frame.parent),)
        after = frame if self.most is None and done >= self.least else push(op, self, done + 1, frame.parent)
        again = (None, push(op, self.body, None, after))
        return [again, (None, frame.parent)] if done >= self.least else [again]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        owed = self.least - (position or 0)
        text = self.body.ending(op, None, None) if owed > 0 else b""
        return text * owed if len(text) * owed <= LONGEST_ENDING else TOO_LONG


def one_of(options: Sequence[Finishable]) -> Finishable:
    return options[0] if len(options) == 1 else OneOf(*options)


def optional(rule: Finishable) -> OneOf:
    return OneOf(rule, InTurn())


def separated(rule: Finishable, separator: Finishable, most: int | None = None) -> Finishable:
    """A rule that repeats another once or more, with a separator between."""
    return rule if most == 1 else InTurn(rule, Repeated(InTurn(separator, rule), most and most - 1))


class Capped(Finishable):
    """One lexeme that may take some tokens freely, and must then end as soon as it can. A position is a count."""

    counts_tokens = True

    def __init__(self, part: OneLexeme, most: int) -> None:
        self.part, self.most = part, most

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        if frame.position is not None:
            return ((None, frame.parent),)
        assert self.part.lexeme is not None
        threads = self._counted(op, self.part.lexeme, -1, frame.parent)  # the token that it starts in is not its own
        return [*threads, (None, frame.parent)] if self.part.may_be_empty else threads

    def count_token(self, op: Operation, lexeme: Lexeme, frame: Frame) -> Sequence[tuple[Lexeme, Frame]]:
        return self._counted(op, lexeme, frame.position + 1, frame.parent)

    def _counted(self, op: Operation, lexeme: Lexeme, count: int, parent: Frame) -> list[tuple[Lexeme, Frame]]:
        if count < self.most:
            return [(lexeme, push(op, self, count, parent))]
        return [(Literals.of([text]), parent) for text, _ in endings_of(op, lexeme) if text]

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return self.part.ending(op, None, None) if position is None else b""
