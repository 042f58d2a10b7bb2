"""A span of a source: as a whole output, and as a field of a pydantic type."""

from typing import Annotated, Any

from enforcer.constraints.base import Build, Constraint
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.lexemes.span import Span
from enforcer.engine.regular import terms
from enforcer.engine.regular.source import Source
from enforcer.engine.regular.terms import EVERYTHING
from enforcer.languages.describe.description import Description
from enforcer.languages.parts.combinators import OneLexeme


class Quote(Constraint):
    """A span of `source`, letter for letter. It is never empty, and has no whitespace at either end.

    Args:
        whole_words: Whether it opens and closes only at word boundaries.

    >>> Quote("A cart, then a car.").quotes("car")
    {'': (15, 18)}
    """

    is_text = True

    def __init__(self, source: str, *, whole_words: bool = True) -> None:
        if not isinstance(source, str):
            raise ConstraintError(f"Quote takes the text to quote from, not {type(source).__name__}")
        self._key = self._source, self._whole_words = source, bool(whole_words)

    def __repr__(self) -> str:
        shown = self._source if len(self._source) < 200 else self._source[:197] + "..."
        return f"Quote({shown!r}{'' if self._whole_words else ', whole_words=False'})"

    def quotes(self, text: str) -> dict[str, tuple[int, int]]:
        """Find where the source first has that span, under the pointer "". Empty if it has none."""
        offsets = Source(self._source, self._whole_words).find(text)
        return {"": offsets} if offsets else {}

    def _description(self, room: int) -> Description:
        return Description("a quote, copied word for word from the text")

    def _rule(self, build: Build) -> Finishable:
        op, source = build.op, Source(self._source, self._whole_words)
        build.hold(source.prepare(op))
        if not Span(source.spans(op, EVERYTHING), build.mode).room(op, 1):
            raise ConstraintError("unsatisfiable: the source has nothing to quote")
        term = terms.repeat(op, terms.chars(op, build.alphabet.spellable), 0)
        if any(marker in self._source for marker in build.avoided):
            term = build.unconfusing(term)
        span = Span(source.spans(op, term), build.mode)
        if not span.room(op, 1):
            if missing := build.alphabet.missing(self._source):
                raise ConstraintError(f"the tokenizer cannot spell {missing!r}, nor any span of the source")
            raise ConstraintError("unsatisfiable: every span of the source opens with a marker of reasoning")
        build.hold(0 if term is EVERYTHING else span.spans.nbytes)
        return OneLexeme(span)


class _QuoteFormat:
    """pydantic finds this method by its name, so nothing here imports it."""

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), "format": "quote"}


Quoted = Annotated[str, _QuoteFormat()]
