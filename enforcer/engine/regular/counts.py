"""Terms that stand in for one with large counts, and stay the same while those counts run down.

Each round of a counted repeat is a new state, but a token is too short to tell most of them apart. All this is for
plain terms, in which more rounds allowed can only mean more words.
"""

# mypyc: regular

from collections.abc import Callable
from typing import Final, NamedTuple

from enforcer.engine.regular import terms
from enforcer.engine.regular.terms import UNBOUNDED, Either, Pair, Repeat, Term
from enforcer.engine.runtime.operation import Operation

HORIZON: Final = 16  # few tokens have more characters than this
# Something must still follow, but no character gets there.
_OUT_OF_SIGHT: Final = Term(False, 1, frozenset(), True, False)


class Narrowed(NamedTuple):
    term: Term
    owed: int  # at most this many characters that the original still needs are missing from it


def widened(op: Operation, term: Term) -> Term:
    """A term that equals `term` up to the horizon, and allows all its prefixes and words."""

    def widen(repeat: Repeat) -> Term:
        return terms.repeat(op, repeat.body, min(repeat.low, _rounds_in(HORIZON, repeat) + 1))

    return _recounted(op, term, HORIZON, widen)


def narrowed(op: Operation, term: Term) -> Narrowed:
    """A term that equals `term` up to the horizon, and allows only prefixes and words that `term` does."""
    owed = 0

    def narrow(repeat: Repeat) -> Term:
        nonlocal owed
        most = _rounds_in(HORIZON, repeat)
        if repeat.low <= most:
            return terms.repeat(op, repeat.body, repeat.low, UNBOUNDED if repeat.high == UNBOUNDED else most)
        owed += repeat.least
        return terms.then(op, terms.repeat(op, repeat.body, 0, most), _OUT_OF_SIGHT)

    return Narrowed(_recounted(op, term, HORIZON, narrow), owed)


def uncapped(op: Operation, term: Term, length: int) -> Term:
    """Drop the upper counts that no text of `length` characters can use up."""
    return _recounted(op, term, length, lambda repeat: terms.repeat(op, repeat.body, repeat.low))


def _rounds_in(length: int, repeat: Repeat) -> int:
    """The most rounds that so many characters can begin."""
    return max(-(-length // max(repeat.body.least, 1)), 1)


def _recounted(op: Operation, term: Term, length: int, change: Callable[[Repeat], Term]) -> Term:
    """Change each count that outlasts `length` characters. A repeat's body stays: its counts have not begun."""
    if term.span <= length:
        return term
    if isinstance(term, Repeat):
        return change(term) if max(term.low, term.high) > _rounds_in(length, term) else term
    op.descend()
    try:
        if isinstance(term, Either):
            return terms.either(op, [_recounted(op, option, length, change) for option in term.options])
        parts = []
        while isinstance(term, Pair) and term.span > length:
            parts.append(_recounted(op, term.head, length, change))
            term = term.tail
        op.spend(2 * len(parts))
        return terms.sequence(op, [*parts, _recounted(op, term, length, change)])
    finally:
        op.ascend()
