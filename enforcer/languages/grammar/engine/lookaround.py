"""Terminals whose end depends on the character after it."""

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet, partition
from enforcer.engine.regular.terms import EMPTY_TEXT, EVERYTHING, NOTHING, Context, Term, Tracked
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared


class Watching(Term):
    """It is nullable if it may end before some character, or with the text."""

    __slots__ = ("body", "following", "manner", "may_be_last", "unsettled")

    body: Term
    manner: str
    following: CharSet
    unsettled: CharSet  # before these, only later characters could tell whether it may end
    may_be_last: bool

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        if self.manner == "lazy" and character in self.following:
            return NOTHING
        return watching(op, self.body.derive(op, character), self.manner)

    def follower(self, op: Operation) -> Term | None:
        if not self.nullable:
            return None
        return terms.either(op, [terms.chars(op, self.following), EMPTY_TEXT if self.may_be_last else NOTHING])


@shared(500)
def watching(op: Operation, body: Term, manner: str) -> Term:
    """A pattern whose lookaheads see the text after it.

    It ends wherever it may, or if "lazy" at the first such place, or if "greedy" only where it cannot go on.
    """
    if body is NOTHING:
        return NOTHING
    inner, context = (body.body, body.context) if isinstance(body, Tracked) else (body, ())
    rest = inner.guard(op, context)
    firsts = body.firsts | rest.firsts
    classes, following, unsettled = partition(op, firsts), CharSet(()), CharSet(())
    for members, character in zip(classes.members[1:], classes.best[1:], strict=True):
        verdict = rest.derive(op, character, context)
        # Where one character cannot settle a negative lookahead or `$`, the terminal does not end before it.
        if verdict is not NOTHING and not verdict.nullable:
            raise ConstraintError("a lookahead that needs more than one character past its terminal is not supported")
        if verdict is EVERYTHING and (manner != "greedy" or body.derive(op, character) is NOTHING):
            following |= members
        elif verdict not in (EVERYTHING, NOTHING):
            unsettled |= members
    made = Watching(body.nullable or bool(following), body.least, firsts, False, False)
    made.body, made.manner, made.following, made.may_be_last = body, manner, following, body.nullable
    made.unsettled = unsettled
    return made
