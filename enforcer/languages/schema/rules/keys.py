"""Which keys an object may have, and the schemas for the value of each."""

# mypyc: machine

from collections.abc import Iterator
from typing import final

from enforcer.engine.kinds import STRING
from enforcer.engine.lexemes.distinct import Distinct, distinct
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import Text
from enforcer.engine.regular import terms
from enforcer.engine.regular.search import distance, is_infinite
from enforcer.engine.regular.terms import EVERYTHING, NEVER, UNBOUNDED, Term
from enforcer.engine.regular.translate import Reading, full_match, search
from enforcer.engine.regular.wordsets import WordSet
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.schema.algebra.object_shapes import ObjectShape
from enforcer.languages.schema.algebra.reduction import conjunction
from enforcer.languages.schema.algebra.scalar_shapes import StringShape
from enforcer.languages.schema.algebra.shapes import tighter
from enforcer.languages.schema.nodes.node import Nodes
from enforcer.languages.schema.nodes.spelling import FreeKeys
from enforcer.languages.schema.read.subschema import NO_VALUE, Subschema

# With more patterns than this, an unnamed key may match at most two of them; with twice as many, one.
MOST_OVERLAPPING_PATTERNS = 6


@final
class KeyClass:
    """Unnamed keys that all ask the same of their values."""

    def __init__(self, text: Text | Span, schemas: tuple[Subschema, ...], serves: int = 0) -> None:
        self.text, self.schemas = text, schemas
        self.serves = serves  # a bit for the wanted member that it supplies

    @property
    def term(self) -> Term:
        """A term that has all these keys, and may have others."""
        return EVERYTHING if isinstance(self.text, Span) else self.text.term

    def is_endless(self, op: Operation) -> bool:
        return isinstance(self.text, Text) and self.text.most == UNBOUNDED and is_infinite(op, self.text.term)

    def other_than(self, op: Operation, taken: WordSet) -> Text | Distinct | Span | None:
        return self.text.other_than(op, taken) if isinstance(self.text, Span) else distinct(op, self.text, taken)

    def fresh(self, op: Operation, taken: WordSet) -> Iterator[str]:
        """Its keys that are not taken, shortest first."""
        text = self.text
        return (text.with_rivals(taken) if isinstance(text, Span) else Distinct(text, taken)).completions(op)


@final
class Keys:
    def __init__(self, op: Operation, shape: ObjectShape, nodes: Nodes, free_keys: FreeKeys | None = None) -> None:
        self._shape, self._nodes, self._free_keys = shape, nodes, free_keys or nodes.alphabet.free_keys
        self._allowed = self._strings(op, shape.key_schemas) if shape.key_schemas else None
        self.names = shape.names()
        for allowed in self._allowed or ():
            self.names.update(dict.fromkeys(sorted([*allowed.listed(op), *allowed.excluded])))

    def _strings(self, op: Operation, schemas: tuple[Subschema, ...]) -> list[StringShape]:
        return self._nodes.algebra(op).shapes(conjunction(schemas), STRING)

    def spellings(self, op: Operation, name: str) -> list[bytes]:
        """The ways to write a name, of which there are none if it is not allowed."""
        if self._allowed is not None:
            if not any(one.accepts(op, name) and (one.only is None or name in one.only) for one in self._allowed):
                return []
        return self._nodes.alphabet.spellings(name)

    def each_spelled(self, op: Operation) -> list[list[bytes]]:
        """The spellings of each name."""
        if self._allowed is None and self._nodes.alphabet.is_literal("".join(self.names)):
            return [[name.encode() + b'"'] for name in self.names]
        return [self.spellings(op, name) for name in self.names]

    def classes(self, op: Operation, *, patterns_only: bool) -> list[KeyClass]:
        shape, nodes = self._shape, self._nodes
        limits_keys = shape.wanted or shape.key_schemas or any(layer.patterns for layer in shape.layers)
        if nodes.alphabet.is_unlimited and not limits_keys and not self._free_keys:
            schemas = tuple([layer.rest for layer in shape.layers if layer.rest])  # the usual case, taken quickly
            return [KeyClass(nodes.any_string, schemas)] if not patterns_only and nodes.has_value(op, schemas) else []
        found = []
        for term, schemas, matched in self._by_pattern(op):
            if (matched or not patterns_only) and nodes.has_value(op, schemas):
                if text := self._text(op, term, self._allowed):
                    found.append(KeyClass(text, schemas))
            for index, (key, key_schema, value) in enumerate(shape.wanted):
                allowed = []
                for one in self._strings(op, (*shape.key_schemas, key_schema)):
                    excluded = [terms.literal(op, word) for word in one.excluded]
                    allowed.append(one.but(term=terms.without(op, one.term, excluded)))
                text = self._text(op, terms.both(op, [term, key]), allowed)
                # Other members could use up a finite class.
                if text and KeyClass(text, ()).is_endless(op):
                    if nodes.has_value(op, (*schemas, value)):
                        found.append(KeyClass(text, (*schemas, value), 1 << index))
        return found

    def _text(self, op: Operation, term: Term, allowed: list[StringShape] | None) -> Text | Span | None:
        open_ended = [StringShape()] if allowed is None else [shape for shape in allowed if shape.only is None]
        open_ended = [shape for shape in open_ended if not shape.quoted] or open_ended  # spans join no other keys
        if len(open_ended) == 1:
            shape = open_ended[0]
        else:  # as one language, so that no key is counted twice
            pairs = [(one.term, terms.repeat(op, terms.ANY_CHARACTER, one.least, one.most)) for one in open_ended]
            shape = StringShape().but(term=terms.either(op, [terms.both(op, pair) for pair in pairs]))
            for one in open_ended:
                shape.quoted, shape.unquoted = one.quoted, one.unquoted or shape.unquoted
            shape.is_plain = all(one.is_plain for one in open_ended)
        shape = shape.but(term=terms.both(op, [shape.term, term]), excluded=frozenset())
        if self._free_keys:
            shape.term = terms.both(op, [shape.term, full_match(op, self._free_keys.pattern)])
            shape.most = tighter(shape.most, self._free_keys.most)
        text: Text | Span | None = self._nodes.string_lexeme(op, shape)
        return text

    def _by_pattern(self, op: Operation) -> Iterator[tuple[Term, tuple[Subschema, ...], tuple[str, ...]]]:
        """For each set of patterns that a key can match: those keys, their schemas, and the patterns."""
        layers = self._shape.layers
        patterns = list(dict.fromkeys([pattern for layer in layers for pattern in layer.patterns]))
        most = len(patterns)
        if most > MOST_OVERLAPPING_PATTERNS:
            most = 1 if most > 2 * MOST_OVERLAPPING_PATTERNS else 2
        stack: list[tuple[Term, tuple[str, ...], int]] = [(EVERYTHING, (), 0)]
        while stack:
            inside, matched, start = stack.pop()
            schemas: list[Subschema] = []
            for _, by_pattern, rest in layers:
                schemas += [by_pattern[p] for p in matched if p in by_pattern] or filter(None, [rest])
            if NO_VALUE not in schemas:
                outside = [terms.complement(op, search(op, p, Reading.EITHER)) for p in patterns if p not in matched]
                yield terms.both(op, [inside, *outside]), tuple(schemas), matched
            for index in range(start, len(patterns)) if len(matched) < most else ():
                narrower = terms.both(op, [inside, search(op, patterns[index], Reading.BOTH)])
                if distance(op, narrower) != NEVER:
                    stack.append((narrower, (*matched, patterns[index]), index + 1))
