"""What all constraints share, and what they are given to build their rules with."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from enforcer.budget.endings import Finishable
from enforcer.errors import ConstraintError
from enforcer.lexemes.text import LAST, RAW, Text
from enforcer.parts.combinators import OneLexeme, one_of_texts
from enforcer.regular import terms
from enforcer.regular.search import distance
from enforcer.regular.terms import EVERYTHING, NEVER, Term
from enforcer.runtime.operation import Operation
from enforcer.schema.explain import Explanation
from enforcer.schema.nodes.spelling import Alphabet
from enforcer.styles import marker_pieces
from enforcer.vocabulary.vocabulary import TokenIndex, special_bytes


@dataclasses.dataclass
class Build:
    """One compilation, as seen from one part of the constraint."""

    op: Operation
    alphabet: Alphabet
    special_tokens: Mapping[str, int]  # without the end tokens
    index: TokenIndex
    explainers: list[Callable[[], list[Explanation]]] = dataclasses.field(default_factory=list)  # one for each schema
    counting: list[Finishable] = dataclasses.field(default_factory=list)  # the rules that count tokens
    is_first: bool = True
    is_last: bool = True
    opens_answer: bool = False
    avoided: tuple[str, ...] = ()  # markers that free text must not contain

    def hold(self, size: int) -> None:
        """Count bytes that the compiled constraint keeps outside its tables."""
        self.op.store.fixed += size

    def within(self, *, first: bool, last: bool) -> "Build":
        is_first, is_last, opens_answer = self.is_first and first, self.is_last and last, self.opens_answer and first
        return dataclasses.replace(self, is_first=is_first, is_last=is_last, opens_answer=opens_answer)

    def encode(self, text: str) -> bytes:
        if missing := self.alphabet.missing(text):
            raise ConstraintError(f"the tokenizer cannot spell {missing!r}, which {text[:60]!r} needs")
        return text.encode()

    def marker(self, text: str) -> bytes:
        """Text in which the name of a special token stands for that token."""
        return b"".join(
            special_bytes(self.special_tokens[piece]) if index % 2 else self.encode(piece)
            for index, piece in enumerate(marker_pieces(text, self.special_tokens))
        )

    def pattern(self, term: Term) -> OneLexeme:
        return OneLexeme(Text(term, LAST if self.is_last else RAW), may_be_empty=term.nullable)

    def answer(self, term: Term) -> OneLexeme:
        """A user's pattern. After reasoning, it must not open in a way that would be read as a marker or as layout."""
        op = self.op
        for opening in (*self.avoided, *" \t\r\n") if self.avoided and self.opens_answer else ():
            confusing = terms.then(op, terms.literal(op, opening), EVERYTHING)
            narrower = terms.without(op, term, [confusing])
            if distance(op, terms.both(op, [term, confusing])) != NEVER and distance(op, narrower) != NEVER:
                term = narrower
        return self.pattern(term)

    def free_text(self, marker: str) -> Term:
        """Any text that does not spell the marker."""
        op = self.op
        found = terms.either(op, [terms.literal(op, text) for text in (marker, *self.avoided)])
        return terms.complement(op, terms.sequence(op, [EVERYTHING, found, EVERYTHING]))

    def text_until(self, marker: str) -> tuple[OneLexeme, OneLexeme]:
        """Free text and then the marker, in two parts. The second is empty if the marker is plain text."""
        op, spelled, inner = self.op, self.marker(marker), self.within(first=False, last=False)
        if spelled != marker.encode():
            return inner.pattern(self.free_text(marker)), one_of_texts({spelled})
        until = terms.first_match(op, terms.then(op, EVERYTHING, terms.literal(op, marker)))
        others = [terms.sequence(op, [EVERYTHING, terms.literal(op, text), EVERYTHING]) for text in self.avoided]
        return inner.pattern(terms.without(op, until, others)), one_of_texts({b""})


class Constraint:
    """The base of all constraints. Equal constraints share one compiled form."""

    _key: Hashable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constraint) and type(other) is type(self) and other._key == self._key

    def __hash__(self) -> int:
        return hash(self._key)

    def parse(self, text: str) -> Any:
        """The value that a finished output stands for."""
        return text

    def _rule(self, build: Build) -> Finishable:
        raise NotImplementedError


def check_option(name: str, value: str, options: Sequence[str]) -> None:
    if value not in options:
        raise ConstraintError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")
