"""Constraints on plain text: choices, regular expressions and grammars."""

import re
from collections.abc import Iterable
from typing import Literal

from enforcer.budget.endings import Finishable
from enforcer.constraints.base import Build, Constraint, check_option
from enforcer.errors import ConstraintError
from enforcer.grammar.gbnf import GbnfReader
from enforcer.grammar.productions import LONGEST_GRAMMAR, Bnf
from enforcer.grammar.regular import simplify
from enforcer.grammar.rule import GrammarRule
from enforcer.parts.combinators import one_of_texts
from enforcer.regular.search import distance, shortest
from enforcer.regular.terms import NEVER, Term
from enforcer.regular.translate import full_match
from enforcer.runtime.tables import footprint


class Choice(Constraint):
    """Exactly one of some texts.

    >>> Choice(["yes", "no"])
    Choice(['yes', 'no'])
    """

    def __init__(self, texts: Iterable[str]) -> None:
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise ConstraintError(f"Choice takes a list of texts, not {type(texts).__name__}")
        self._key = self._texts = tuple(texts)
        for index, text in enumerate(self._texts):
            if not isinstance(text, str):
                raise ConstraintError(f"choice {index} is {type(text).__name__}, not str")

    def __repr__(self) -> str:
        return f"Choice({list(self._texts)!r})"

    def _rule(self, build: Build) -> Finishable:
        if not self._texts:
            raise ConstraintError("unsatisfiable: there are no choices")
        build.hold(2 * footprint(self._texts))
        return one_of_texts(set(map(build.markers.encode, self._texts)))


class Regex(Constraint):
    r"""A text that `re.fullmatch` accepts.

    >>> Regex(r"\d{4}-\d\d", flags=re.ASCII)
    Regex('\\d{4}-\\d\\d', flags=re.ASCII)
    """

    def __init__(self, pattern: str | re.Pattern[str], *, flags: int = 0) -> None:
        if not isinstance(flags, int):
            raise ConstraintError(f"flags must be those of `re`, such as re.IGNORECASE, not {flags!r}")
        if isinstance(pattern, re.Pattern):
            flags |= pattern.flags
            pattern = pattern.pattern
        if not isinstance(pattern, str):
            raise ConstraintError(f"Regex takes a text pattern, not {type(pattern).__name__}")
        self._key = self._pattern, self._flags = pattern, int(flags) & ~re.DEBUG.value

    def __repr__(self) -> str:
        return f"Regex({self._pattern!r}" + (f", flags={re.RegexFlag(self._flags)!r})" if self._flags else ")")

    def _rule(self, build: Build) -> Finishable:
        op, alphabet = build.op, build.alphabet
        term = full_match(op, self._pattern, self._flags, alphabet.spellable)
        if distance(op, term) == NEVER:
            whole = full_match(op, self._pattern, self._flags)
            if distance(op, whole) == NEVER:
                raise ConstraintError(f"unsatisfiable: no text matches {self._pattern[:80]!r}")
            missing = alphabet.missing(shortest(op, whole))
            raise ConstraintError(f"the tokenizer cannot spell {missing!r}, which the pattern needs")
        return build.answer(term)


class Grammar(Constraint):
    """A text that a context-free grammar derives. It may be left-recursive, ambiguous, or have empty rules.

    Args:
        syntax: "lark", which starts at the rule `start`, or llama.cpp's "gbnf", which starts at `root`.
    """

    def __init__(self, text: str, *, syntax: Literal["lark", "gbnf"] = "lark") -> None:
        check_option("syntax", syntax, ("lark", "gbnf"))
        if not isinstance(text, str):
            raise ConstraintError(f"Grammar takes the grammar's text, not {type(text).__name__}")
        if len(text) > LONGEST_GRAMMAR:
            raise ConstraintError(f"the grammar has {len(text):,} characters, and the limit is {LONGEST_GRAMMAR:,}")
        self._key = self._text, self._syntax = text.removeprefix("\ufeff"), syntax

    def __repr__(self) -> str:
        return f"Grammar({self._text[:200]!r}, syntax={self._syntax!r})"

    def _read(self, build: Build) -> Bnf:
        if self._syntax == "gbnf":
            return GbnfReader(build.op, self._text, build.alphabet.spellable).grammar()
        from enforcer.grammar.lark_syntax import read_lark  # slow to import, and most programs never need it

        return read_lark(build.op, self._text, build.alphabet.spellable)

    def _rule(self, build: Build) -> Finishable:
        bnf = self._read(build)
        for literal in {symbol for bodies in bnf.rules.values() for body in bodies for symbol in body}:
            if isinstance(literal, bytes):
                build.markers.encode(literal.decode())
        bnf = simplify(build.op, bnf)
        rule = GrammarRule(build.op, bnf)
        build.hold(rule.nbytes)
        if bnf.start not in rule.shortest:
            spelled = " that the tokenizer can spell" * build.alphabet.is_partial
            raise ConstraintError(f"unsatisfiable: the rule `{bnf.start}` derives no text{spelled}")
        match bnf.rules[bnf.start]:
            case [(Term() as term,)] if not bnf.ignored:
                return build.answer(term)
        return rule
