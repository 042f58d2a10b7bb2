"""The shapes of null, booleans, numbers and strings."""

# mypyc: schema

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, Final, Self, final

from enforcer.engine.kinds import NULL, NUMBER, STRING
from enforcer.engine.lexemes.distinct import Distinct, distinct
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import ANY_PLAIN_STRING, ANY_STRING, PLAIN, QUOTED, Text
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.search import distance, is_infinite, matches
from enforcer.engine.regular.source import Source
from enforcer.engine.regular.terms import EVERYTHING, NEVER, UNBOUNDED, Term
from enforcer.engine.regular.translate import Reading, full_match, search
from enforcer.engine.regular.wordsets import NO_WORDS, WordSet, word_set
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.schema.algebra.numbers import Numbers
from enforcer.languages.schema.algebra.shapes import Shape, tighter
from enforcer.languages.schema.read.formats import FORMATS, INTEGER_FORMATS
from enforcer.languages.schema.read.subschema import INTEGER, QUOTE, Subschema

_NULL: Final = frozenset([None])
_BOOLEANS: Final = frozenset([False, True])
_ALL_NUMBERS: Final = Numbers()


class ScalarShape(Shape):
    def __init__(self, kind: int, only: frozenset[Any] | None, least_keyword: str = "", most_keyword: str = "") -> None:
        super().__init__(kind, least_keyword, most_keyword)
        self.only = only  # its values are among these

    def _copy_scalar(self, twin: "ScalarShape") -> None:
        self._copy_common(twin)
        twin.only = self.only

    def accepts(self, op: Operation, payload: Any) -> bool:
        """Whether a value meets all but `only`."""
        return True

    def listed(self, op: Operation) -> list[Any]:
        return [payload for payload in self.only or () if self.accepts(op, payload)]

    def among(self, payloads: frozenset[Any]) -> list[Self]:
        self.only = payloads if self.only is None else self.only & payloads
        return [self] if self.only else []

    def without(self, payloads: Any) -> Iterable[Self]:
        assert self.only is not None
        return [self.but(only=self.only - payloads)]

    def is_plausible(self, op: Operation) -> bool:
        return super().is_plausible(op) and (self.only is None or any(self.accepts(op, one) for one in self.only))

    def misses(self, op: Operation, schema: Subschema) -> bool:
        """Whether each of its values surely breaks one of the schema's own plain keywords."""
        keywords = {name: value for name, value in schema.keywords.items() if name not in schema.foreign}
        values = self.only
        for name in keywords.keys() & {"const", "enum"}:
            listed = keywords[name].get(self.kind, frozenset())
            values = listed if values is None else values & listed
        if values is None:
            return False
        broken = [found for name, value in keywords.items() for found in self.violations(op, name, value, schema)]
        return all(any(found.accepts(op, value) for found in broken) for value in values if self.accepts(op, value))

    def is_plentiful(self, op: Operation) -> bool:
        """Whether it has more values than any output could use up."""
        return False


@final
class WordShape(ScalarShape):
    """Null, or the booleans."""

    def __init__(self, kind: int) -> None:
        super().__init__(kind, _NULL if kind == NULL else _BOOLEANS)

    def copy(self) -> "WordShape":
        twin = WordShape(self.kind)
        self._copy_scalar(twin)
        return twin


@final
class NumberShape(ScalarShape):
    def __init__(self) -> None:
        super().__init__(NUMBER, None)
        self.numbers = _ALL_NUMBERS

    def copy(self) -> "NumberShape":
        twin = NumberShape()
        self._copy_scalar(twin)
        twin.numbers = self.numbers
        return twin

    def restrict(self, op: Operation, name: str, value: Any, schema: Subschema) -> None:
        if name in _BOUNDS:
            lower, exclusive = _BOUNDS[name]
            self.numbers = self.numbers.bounded(value, lower, exclusive)
        elif name == "multipleOf":
            old = self.numbers.step or value
            common = Fraction(math.lcm(old.numerator, value.numerator), math.gcd(old.denominator, value.denominator))
            self.numbers = self.numbers._replace(step=common)
        elif name == "type" and value & INTEGER:
            self.numbers = self.numbers._replace(whole=True)
        elif name == "format" and value in INTEGER_FORMATS:
            half = 1 << INTEGER_FORMATS[value] - 1
            self.numbers = self.numbers.bounded(-half, True, False).bounded(half - 1, False, False)

    def violations(self, op: Operation, name: str, value: Any, schema: Subschema) -> Iterable[Self]:
        numbers = self.numbers
        if name in _BOUNDS:
            lower, exclusive = _BOUNDS[name]
            return [self.but(numbers=numbers.bounded(value, not lower, not exclusive))]
        if name == "multipleOf" or (name == "type" and value & INTEGER):
            off_steps = numbers.off_steps | {1 if name == "type" else value}
            return [self.but(numbers=numbers._replace(off_steps=off_steps))]
        return []

    def without(self, payloads: Any) -> Iterable[Self]:
        return [self.but(numbers=self.numbers._replace(excluded=self.numbers.excluded | payloads))]

    def accepts(self, op: Operation, payload: Any) -> bool:
        return self.numbers.has(payload)

    def is_plausible(self, op: Operation) -> bool:
        return self.numbers.may_have_any() and super().is_plausible(op)

    def is_plentiful(self, op: Operation) -> bool:
        return self.only is None and self.numbers.is_plentiful()


# Whether each is a lower bound, and whether it is exclusive.
_BOUNDS: Final = {
    "minimum": (True, False),
    "exclusiveMinimum": (True, True),
    "maximum": (False, False),
    "exclusiveMaximum": (False, True),
}


@final
class StringShape(ScalarShape):
    def __init__(self) -> None:
        super().__init__(STRING, None, "minLength", "maxLength")
        self.term: Term = EVERYTHING
        self.excluded: WordSet = NO_WORDS
        self.is_plain = False  # printable ASCII is written as itself
        self.quoted: Source | None = None  # it is a span of this
        self.unquoted: Source | None = None  # it is nowhere in this

    def copy(self) -> "StringShape":
        twin = StringShape()
        self._copy_scalar(twin)
        twin.term, twin.excluded, twin.is_plain = self.term, self.excluded, self.is_plain
        twin.quoted, twin.unquoted = self.quoted, self.unquoted
        return twin

    def restrict(self, op: Operation, name: str, value: Any, schema: Subschema) -> None:
        if name == "pattern":
            self.meet(op, search(op, value, Reading.BOTH))
            self.is_plain = True
        elif name == QUOTE:
            self.quoted, self.is_plain = value, True
        elif name == "format" and value in FORMATS:
            self.meet(op, full_match(op, FORMATS[value].pattern))
            self.most, self.is_plain = tighter(self.most, FORMATS[value].most), True
        else:
            super().restrict(op, name, value, schema)

    def meet(self, op: Operation, term: Term) -> None:
        if isinstance(term, terms.Repeat) and isinstance(term.body, terms.Chars) and term.high > max(term.low, 8):
            # As a length, the upper count needs no states, and its masks are shared with the other counts'.
            self.most = tighter(self.most, term.high)
            term = terms.repeat(op, term.body, term.low)
        self.term = terms.both(op, [self.term, term])

    def violations(self, op: Operation, name: str, value: Any, schema: Subschema) -> Iterable[Self]:
        if name == "pattern":
            return [self.but(term=terms.without(op, self.term, [search(op, value, Reading.EITHER)]))]
        if name == "format" and value in FORMATS:
            return [self.but(term=terms.without(op, self.term, [full_match(op, FORMATS[value].possible)]))]
        return [self.but(unquoted=value)] if name == QUOTE else self._size_violations(name, value)

    def misses(self, op: Operation, schema: Subschema) -> bool:
        if self.only is None and "pattern" in schema.keywords and self.term is not EVERYTHING:
            possible = search(op, schema.keywords["pattern"], Reading.EITHER)
            if distance(op, terms.both(op, [self.term, possible])) == NEVER:
                return True
        return super().misses(op, schema)

    def listed(self, op: Operation) -> list[Any]:
        is_free = self.term is EVERYTHING and not self.least and self.most == UNBOUNDED and not self.excluded
        is_free = is_free and self.quoted is None and self.unquoted is None
        return list(self.only or ()) if is_free else super().listed(op)

    def without(self, payloads: Any) -> Iterable[Self]:
        if self.only is not None:
            return [self.but(only=self.only.difference(payloads))]
        return [self.but(excluded=word_set([*self.excluded, *payloads]) if self.excluded else payloads)]

    def accepts(self, op: Operation, payload: Any) -> bool:
        fits = self.least <= len(payload) and not 0 <= self.most < len(payload)
        if (self.quoted and not self.quoted.find(payload)) or (self.unquoted and payload in self.unquoted.text):
            return False
        return fits and payload not in self.excluded and matches(op, self.term, payload)

    def is_plausible(self, op: Operation) -> bool:
        return self.term is not terms.NOTHING and not (self.quoted and self.unquoted) and super().is_plausible(op)

    def is_plentiful(self, op: Operation) -> bool:
        if self.only is not None or self.quoted or (text := self.text(op)) is None:
            return False
        if text.term is EVERYTHING:
            return not 0 <= text.most < 2
        return text.most == UNBOUNDED and is_infinite(op, text.term)

    def text(self, op: Operation) -> Text | None:
        """The lexeme for its strings, the excluded ones too, or None if there are none."""
        term, least = self.term, self.least
        if self.unquoted:  # the complement of the spans is too large to be a term
            foreign = terms.chars(op, ~CharSet.of(set(self.unquoted.text)))
            term = terms.both(op, [term, terms.sequence(op, [EVERYTHING, foreign, EVERYTHING])])
        if term is EVERYTHING and not least and self.most == UNBOUNDED:
            return ANY_PLAIN_STRING if self.is_plain else ANY_STRING
        if term is not EVERYTHING:
            if isinstance(term, terms.Repeat) and isinstance(term.body, terms.Chars) and term.high == UNBOUNDED:
                term = terms.repeat(op, term.body, max(term.low, least))
            elif least > term.least:
                term = terms.both(op, [term, terms.repeat(op, terms.ANY_CHARACTER, least)])
            least = 0
        if not self.is_plausible(op) or distance(op, term) == NEVER or 0 <= self.most < distance(op, term):
            return None
        return Text(term, PLAIN if self.is_plain else QUOTED, least, self.most)

    def lexeme(self, op: Operation) -> Text | Distinct | Span | None:
        if self.quoted:
            return self._span(op, self.quoted) if self.is_plausible(op) else None
        text = self.text(op)
        return None if text is None else distinct(op, text, self.excluded)

    def _span(self, op: Operation, source: Source) -> Span | None:
        term, least, size = self.term, self.least, len(source.text)
        if isinstance(term, terms.Repeat) and isinstance(term.body, terms.Chars) and term.high == UNBOUNDED:
            least, term = max(least, term.low), terms.repeat(op, term.body, 0)  # a count would multiply the states
        if least > size:
            return None
        most = UNBOUNDED if self.most >= size else self.most
        span = Span(source.spans(op, term), PLAIN if self.is_plain else QUOTED, least, most)
        return span.other_than(op, self.excluded)
