"""The productions of a grammar while it is read, and the symbols that the dialects have in common."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.search import distance
from enforcer.engine.regular.terms import NEVER, NOTHING, UNBOUNDED, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.vocabulary.vocabulary import Vocabulary
from enforcer.languages.grammar.dialects.follow_sets import FollowSets
from enforcer.languages.grammar.dialects.patterns import sealed, substrings
from enforcer.languages.grammar.productions import Production, Productions, Symbol, error_at
from enforcer.languages.parts.combinators import Capped
from enforcer.languages.parts.markers import some_text
from enforcer.languages.parts.single_tokens import token_among, token_but, token_named


class ReaderContext(NamedTuple):
    """What a reader is given by the constraint that the grammar is a part of."""

    op: Operation
    vocabulary: Vocabulary
    alphabet: CharSet  # what the tokenizer can spell
    encode: Callable[[str], bytes]  # raises for a text that it cannot
    is_last: bool  # the output ends with the grammar
    counting: list[Finishable]  # the rules that count tokens are added to it
    schema: Callable[[str, dict[str, str]], Finishable]  # from JSON text and the options of `JsonSchema`
    hold: Callable[[int], None]


class Builder:
    """Collects a grammar's productions. The empty text is the symbol b"", which `body` leaves out."""

    def __init__(self, context: ReaderContext, text: str) -> None:
        self.context, self.op, self.text = context, context.op, text
        self.rules: Productions = {}
        self.repeats: dict[str, tuple[int, int]] = {}
        self._ends: dict[str, int] = {}  # the rules that stand for an end token, and their offsets
        self._listed_ends: list[str] = []  # those for a list that has an end token among others

    def error(self, offset: int, reason: str) -> ConstraintError:
        return error_at(self.text, offset, reason)

    @contextlib.contextmanager
    def at(self, offset: int) -> Iterator[None]:
        """Give a place to an error from a regex or a schema."""
        try:
            yield
        except ConstraintError as error:
            raise self.error(offset, str(error)) from None

    @staticmethod
    def body(symbols: Iterable[Symbol]) -> Production:
        return tuple([symbol for symbol in symbols if symbol != b""])

    def helper(self, *bodies: Production) -> str:
        self.op.spend(10)
        name = f"({len(self.rules)})"
        self.rules[name] = list(bodies)
        return name

    def repeated(self, symbol: Symbol, low: int, high: int = UNBOUNDED) -> Symbol:
        if symbol == b"" or not high:
            return b""
        name = self.helper((symbol,))
        self.repeats[name] = (low, high)
        return name

    def any_text(self, least: int = 0, most: int = UNBOUNDED) -> Term:
        return terms.repeat(self.op, terms.chars(self.op, self.context.alphabet), least, most)

    def within(self, term: Term, least: int, most: int = UNBOUNDED) -> Term:
        """Restrict a term to its texts of `least` to `most` characters."""
        return sealed(self.op, terms.both(self.op, [term, self.any_text(least, most)]))

    def substrings(self, offset: int, chunks: Iterable[str]) -> Term:
        pieces = tuple(chunks)
        with self.at(offset):
            self.context.encode("".join(pieces))
            return substrings(self.op, pieces)

    def capped(self, term: Term, most: int) -> Symbol:
        if distance(self.op, term) == NEVER:
            return NOTHING
        self.context.counting.append(rule := Capped(some_text(term), most))
        return rule

    def token_named(self, offset: int, name: str) -> int:
        token = token_named(self.context.vocabulary, name)
        if token is None:
            raise self.error(offset, f"{name[:60]} is not a token of this vocabulary")
        return token

    def tokens_listed(self, offset: int, listed: str) -> set[int]:
        """Read the ids of tokens from a list such as `1,5-8`."""
        tokens: set[int] = set()
        for part in listed.removesuffix(",").split(","):
            ends = [int(end) if end.isascii() and end.isdigit() and len(end) < 19 else -1 for end in part.split("-")]
            if len(ends) > 2 or not 0 <= ends[0] <= ends[-1]:
                raise self.error(offset, f"expected a token's id or a range of them, not {part[:40]!r}")
            self._check_token(offset, ends[-1])
            self.op.spend(1 + ends[-1] - ends[0])
            tokens.update(range(ends[0], ends[-1] + 1))
        return tokens

    def _check_token(self, offset: int, token: int) -> None:
        if token >= len(self.context.vocabulary):
            raise self.error(offset, f"{token} is not a token of this vocabulary")

    def one_token(self, offset: int, tokens: Collection[int], *, is_negated: bool = False) -> Symbol:
        index = self.context.vocabulary._index
        self._check_token(offset, max(tokens, default=0))
        self.op.spend(50 + 2 * len(tokens))
        self.context.hold(60 * len(tokens))
        has_end = not is_negated and not set(tokens).isdisjoint(index.end_tokens)
        if rule := (token_but if is_negated else token_among)(index, tokens):
            if not has_end:
                return rule
            self._listed_ends.append(name := self.helper((rule,)))
            return name
        if not has_end:
            raise self.error(offset, "unsatisfiable: no output can hold any of these tokens")
        self._ends[name := self.helper(())] = offset
        return name

    def is_end(self, symbol: Symbol) -> bool:
        return symbol in self._ends

    @functools.cached_property
    def follow_sets(self) -> FollowSets:
        """The follow sets. Ask for them only when all the rules are read."""
        return FollowSets(self.op, self.rules, self.repeats)

    def check_ends(self) -> None:
        for name, offset in self._ends.items():
            if not self.context.is_last or self.follow_sets.of(name):
                raise self.error(offset, "an end token is supported only where nothing can follow it")
        for name in self._listed_ends:
            if self.context.is_last and not self.follow_sets.of(name):
                self.rules[name].append(())
