"""A terminal's alternatives, and questions about the texts that they match."""

import functools
import itertools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.search import distance, edges, words
from enforcer.engine.regular.terms import NEVER, NOTHING, UNBOUNDED, Term, literal
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.grammar.engine.lookaround import Watching

# Sets of characters are bits here: one for each of ASCII, and one for all the others.
OTHERS = 128
EVERY_BIT = (2 << OTHERS) - 1
_BITS = {chr(character): 1 << character for character in range(OTHERS)}
_MOST_STATES = 150  # looked at in one automaton, or one pair


def bit_of(text: str) -> int:
    """Of its first character."""
    return _BITS.get(text[0], 1 << OTHERS)


@shared(50)
def _bits(op: Operation, members: CharSet) -> int:
    ranges = ((min(low, OTHERS), min(high, OTHERS)) for low, high in members.ranges())
    return (
        sum({(2 << high) - (1 << low) for low, high in ranges if low < OTHERS})
        | bool(members.cuts[-1:] > (OTHERS,)) << OTHERS
    )


@shared(lambda _, found: 100 + 120 * len(found))
def _moves(op: Operation, term: Term) -> list[tuple[int, Term]]:
    classes, targets = edges(op, term)
    pairs = zip(classes.members, targets, strict=True)
    return [(_bits(op, members), target) for members, target in pairs if distance(op, target) != NEVER]


@dataclass(eq=False, slots=True)
class Pattern:
    """A state of one is a term or, for a literal, the text that is left."""

    terminal: int
    start: Term | str
    rank: tuple[int, ...] = ()
    is_caseless: bool = False
    is_ignored: bool = False
    is_lazy: bool = False
    is_keyword: bool = False  # a literal that a pattern of the same priority gives way to, if it matches it too
    hosts: int = 0  # a bit, if some keyword is among its texts
    hosted_by: int = 0
    barred: Term | None = None  # for a keyword or a name, one character that it may not run into
    extenders: int = 0  # after a match, the characters that might be read otherwise than as the next terminal's
    absorbed: int = 0  # those of them that surely are, after any match
    closer: str = ""  # written after a match, it gives another with fewer extenders
    may_be_last: bool = True
    doubt: int = 0  # added to the cost of each of its threads
    is_sure: bool = True  # whatever follows it can be written so as to be read as meant

    @property
    def is_watching(self) -> bool:
        return isinstance(self.start, Watching)

    def language(self, op: Operation) -> Term | None:
        """Its texts, unless they depend on what follows or are a literal's in any case."""
        if self.is_watching or self.is_caseless:
            return None
        return literal(op, self.start) if isinstance(self.start, str) else self.start

    def moves(self, op: Operation, state: Any) -> list[tuple[int, Any]]:
        if not isinstance(state, str):
            return _moves(op, state)
        return [(self.onward(op, state), state[1:])] if state else []

    def onward(self, op: Operation, state: Any) -> int:
        if isinstance(state, str) and state:
            return bit_of(state) | bit_of(state[0].swapcase()) if self.is_caseless else bit_of(state)
        bits = 0
        for members, _ in _moves(op, state) if state else ():
            bits |= members
        return bits

    def states(self, op: Operation, most: int = _MOST_STATES) -> list[Term]:
        """The nearest to the start."""
        reached = [] if isinstance(self.start, str) else [self.start]
        seen = set(reached)
        for state in reached:
            if len(reached) >= most:
                break
            fresh = [target for _, target in _moves(op, state) if target not in seen]
            reached += dict.fromkeys(fresh)
            seen.update(fresh)
        return reached

    def examples(self, op: Operation, count: int, first: CharSet = ANY) -> Iterator[str]:
        """The shortest texts, of which none is empty."""
        if isinstance(self.start, str):
            return iter([self.start])
        return itertools.islice(words(op, self.start, 0, UNBOUNDED, first), count)

    def match_lengths(self, op: Operation, text: str) -> list[int]:
        """Of the starts of the text that it matches."""
        state, found = self.start, []
        if isinstance(state, str):
            opens = text.lower().startswith(state.lower()) if self.is_caseless else text.startswith(state)
            return [len(state)] * opens
        for length, character in enumerate(text, 1):
            state = state.derive(op, ord(character))
            if state.nullable:
                found.append(length)
            elif state is NOTHING:
                break
        return found

    def state_after(self, op: Operation, text: str) -> Term | str:
        state = self.start
        if isinstance(state, str):
            opens = state.lower().startswith(text.lower()) if self.is_caseless else state.startswith(text)
            return state[len(text) :] if opens else NOTHING
        for character in text:
            state = state.derive(op, ord(character))
        return state

    def unsettled_bits(self, op: Operation) -> int:
        """The characters before which it is taken not to end, although later ones might have shown that it does."""
        watching = (state for state in self.states(op) if isinstance(state, Watching))
        return functools.reduce(operator.or_, (_bits(op, state.unsettled) for state in watching), 0)

    def barred_bits(self, op: Operation) -> int:
        return self.onward(op, self.barred) if self.barred else 0

    def extenders_at(self, op: Operation, state: Term | str, *, takes_longest: bool) -> int:
        barred = _bits(op, ANY - state.following) if isinstance(state, Watching) else 0
        return barred | self.onward(op, state) * takes_longest

    def find_own_extenders(self, op: Operation, *, takes_longest: bool) -> None:
        states = self.states(op)
        ends = [state for state in states if state.nullable]
        self.is_sure = self.may_be_last = (bool(ends) or not states) and all(map(may_be_last, ends))
        self.extenders = self._extenders_of(op, ends, takes_longest) if ends or not states else EVERY_BIT
        self.absorbed = EVERY_BIT if ends and len(states) < _MOST_STATES else 0  # an unseen end may absorb nothing
        for state in ends:
            classes, targets = edges(op, state)
            free = state.following if isinstance(state, Watching) else ANY
            for members, target in zip(classes.members, targets, strict=True) if takes_longest else ():
                free = free - members if target.nullable and not isinstance(target, Watching) else free
            self.absorbed &= ~_bits(op, free)
        self.extenders |= self.barred_bits(op)
        closed = [state.derive(op, ord("\n")) for state in ends]  # as for a run of line breaks and comments
        if self.extenders == EVERY_BIT and all(state.nullable for state in closed) and closed:
            self.extenders, self.closer = self._extenders_of(op, closed, takes_longest) | self.barred_bits(op), "\n"

    def _extenders_of(self, op: Operation, ends: list[Term], takes_longest: bool) -> int:
        return functools.reduce(
            operator.or_, (self.extenders_at(op, end, takes_longest=takes_longest) for end in ends), 0
        )

    def add_rival(self, op: Operation, rival: "Pattern") -> bool:
        """The rival may go on where this one ends. Says whether both may match one text."""
        pairs, is_shared = [(self.start, rival.start)], False
        seen = set(pairs)
        for index, (own, other) in enumerate(itertools.islice(pairs, _MOST_STATES)):
            op.spend(10)
            if index and is_match(own):
                self.extenders |= rival.onward(op, other)
                is_shared |= is_match(other)
            for (bits, after), (others, beyond) in itertools.product(self.moves(op, own), rival.moves(op, other)):
                if bits & others and (after, beyond) not in seen:
                    seen.add((after, beyond))
                    pairs.append((after, beyond))
        if len(pairs) == 1 or not is_match(self.start):
            return is_shared
        self.extenders |= rival.onward(op, rival.start)  # the start may be reached again
        return is_shared


def may_be_last(state: Term | str) -> bool:
    return not isinstance(state, Watching) or state.may_be_last


def is_match(state: Term | str) -> bool:
    return not state if isinstance(state, str) else state.nullable
