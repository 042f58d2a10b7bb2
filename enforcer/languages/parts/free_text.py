"""Text that the model writes as it likes, until a marker."""

from collections.abc import Callable, Collection, Mapping

from enforcer.engine.budget.endings import Finishable
from enforcer.engine.regular import terms
from enforcer.engine.regular.terms import EVERYTHING, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.parts.combinators import InTurn, OneOf, Repeated, optional


def free_text(op: Operation, banned: Collection[str], before: Collection[str] = ()) -> Term:
    """Text that holds nothing banned, and that none of the markers `before` which it stands could complete early."""
    return _free_text(op, frozenset(banned), _overlaps(banned, before))


def _overlaps(banned: Collection[str], markers: Collection[str]) -> frozenset[str]:
    """The ends of a text after which a marker would spell something banned before it is itself complete."""
    openings = {marker[:size] for marker in markers for size in range(1, len(marker))}
    return frozenset([word[:size] for word in banned for size in range(1, len(word)) if word[size:] in openings])


@shared()
def _free_text(op: Operation, banned: frozenset[str], ends: frozenset[str]) -> Term:
    endings = [terms.then(op, EVERYTHING, terms.literal(op, end)) for end in ends]
    return terms.without(op, terms.lacking(op, banned), endings)


def until_triggers(
    text: Callable[[Collection[str]], Finishable], triggered: Mapping[str, Finishable], *, loops: bool
) -> Finishable:
    """Free text in which a trigger opens its rule, which spells the trigger too. With `loops`, more text may follow.

    `text` gives the free text that may stand before some triggers.
    """
    last, every = text(()), triggered
    triggered = {one: rule for one, rule in every.items() if not any(other in one[:-1] for other in every if other)}
    if not triggered:
        return last
    if not _overlaps(triggered, triggered):  # the usual case, with one thread for the text
        opened = OneOf(*triggered.values())
        return InTurn(last, Repeated(InTurn(opened, last)) if loops else optional(opened))
    turn = OneOf(*(InTurn(text([trigger]), rule) for trigger, rule in triggered.items()))
    return InTurn(Repeated(turn), last) if loops else OneOf(turn, last)
