"""Characters that a term is sure to survive, so that a scan can accept a whole subtree of tokens unread.

Both sides are summed up as a byte set: a bit for each ASCII character, but for two bits that stand for other things.
"""

from collections.abc import Iterator
from typing import NamedTuple

from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.search import distance, edges
from enforcer.engine.regular.terms import ANY_CHARACTER, NEVER, UNBOUNDED, Both, Chars, Either, Pair, Repeat, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared

NON_ASCII = 0  # any character past ASCII but a space, so that `.` and `\S` have them all
ODD = 1  # anything else: no run has it
NON_ASCII_SPACES = CharSet.of("\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff") | CharSet((0x2000, 0x200B))
_PLAIN_NON_ASCII = ANY - CharSet((0, 128)) - NON_ASCII_SPACES


class Run(NamedTuple):
    byte_set: int
    longest: int  # in characters
    farthest: int  # after any part of it, no more characters than this must follow
    is_any_text: bool = False


def widest_run(op: Operation, term: Term) -> Run:
    classes, targets = edges(op, term)
    loop = [members for members, target in zip(classes.members, targets, strict=True) if target is term]
    members = CharSet.of_ranges(bounds for members in loop for bounds in members.ranges())
    runs = [Run(_byte_set(op, members), NEVER, distance(op, term)), *_runs(op, term)]
    return max(runs, key=lambda run: (run.byte_set.bit_count() + 64 * (run.byte_set & 1), run.longest))


def run_of_any_text(op: Operation, term: Term) -> Run | None:
    """Find a run of any characters, which an unanchored pattern has until it has matched."""
    return next((run for run in _runs(op, term) if run.is_any_text), None)


def _runs(op: Operation, term: Term, depth: int = 4) -> Iterator[Run]:
    """Yield a run for each repeat of one class that the term opens with."""
    if isinstance(term, Repeat) and isinstance(term.body, Chars):
        is_endless = term.high == UNBOUNDED
        is_any_text = is_endless and term.body is ANY_CHARACTER
        yield Run(_byte_set(op, term.body.members), NEVER if is_endless else term.high, term.least, is_any_text)
    elif not depth:
        return
    elif isinstance(term, Either):
        for option in term.options:
            yield from _runs(op, option, depth - 1)
    elif isinstance(term, Pair) and term.plain:
        yield from (run._replace(farthest=run.farthest + term.tail.least) for run in _runs(op, term.head, depth - 1))
        if term.head.nullable:
            yield from _runs(op, term.tail, depth - 1)
    elif isinstance(term, Both) and len(term.parts) == 2:  # with `minLength`, which an endless run can make up
        for length, other in (term.parts, reversed([*term.parts])):
            if isinstance(length, Repeat) and length.body is ANY_CHARACTER and length.high == UNBOUNDED:
                endless = (run for run in _runs(op, other, depth - 1) if run.longest == NEVER)
                yield from (run._replace(farthest=run.farthest + length.low) for run in endless)


@shared()
def _byte_set(op: Operation, members: CharSet) -> int:
    bits = sum((2 << min(high, 127)) - (1 << low) for low, high in members.ranges() if low < 128)
    return bits >> ODD + 1 << ODD + 1 | (not _PLAIN_NON_ASCII - members) << NON_ASCII
