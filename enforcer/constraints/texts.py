"""Constraints on plain text: choices, regular expressions and grammars."""

import re
from collections.abc import Iterable
from typing import Literal

from enforcer.constraints.base import Build, Constraint, check_option
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.search import distance, shortest
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.regular.translate import full_match, xgrammar_term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import footprint
from enforcer.languages.describe.description import Description
from enforcer.languages.describe.phrases import clipped, one_of
from enforcer.languages.grammar import LONGEST_GRAMMAR, SYNTAXES, VLLMS_LARK, XGRAMMARS_LARK
from enforcer.languages.parts.combinators import one_of_texts


class Choice(Constraint):
    """Exactly one of some texts.

    >>> Choice(["yes", "no"])
    Choice(['yes', 'no'])
    """

    is_text = True

    def __init__(self, texts: Iterable[str]) -> None:
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            raise ConstraintError(f"Choice takes a list of texts, not {type(texts).__name__}")
        self._key = self.texts = tuple(texts)
        for index, text in enumerate(self.texts):
            if not isinstance(text, str):
                raise ConstraintError(f"choice {index} is {type(text).__name__}, not str")

    def __repr__(self) -> str:
        return f"Choice({list(self.texts)!r})"

    def _description(self, room: int) -> Description:
        return Description(one_of([*dict.fromkeys(self.texts)], room * 3 // 4))

    def _rule(self, build: Build) -> Finishable:
        if not self.texts:
            raise ConstraintError("unsatisfiable: there are no choices")
        build.hold(2 * footprint(self.texts))
        return one_of_texts(set(map(build.markers.encode, self.texts)))


class Regex(Constraint):
    r"""A text that `re.fullmatch` accepts. Escapes and classes of other dialects, such as `\p{Lu}`, work too.

    >>> Regex(r"\d{4}-\d\d", flags=re.ASCII)
    Regex('\\d{4}-\\d\\d', flags=re.ASCII)
    """

    is_text = True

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

    def _description(self, room: int) -> Description:
        flags = "".join(letter for letter in "imsx" if self._flags & re.RegexFlag[letter.upper()])
        return Description(f"text that matches the regular expression /{clipped(self._pattern, room // 2)}/{flags}")

    def _term(self, op: Operation, alphabet: CharSet) -> Term:
        return full_match(op, self._pattern, self._flags, alphabet)

    def _rule(self, build: Build) -> Finishable:
        op, alphabet = build.op, build.alphabet
        term = self._term(op, alphabet.spellable)
        if distance(op, term) == NEVER:
            whole = self._term(op, ANY)
            if distance(op, whole) == NEVER:
                raise ConstraintError(f"unsatisfiable: no text matches {self._pattern[:80]!r}")
            missing = alphabet.missing(shortest(op, whole))
            raise ConstraintError(f"the tokenizer cannot spell {missing!r}, which the pattern needs")
        return build.answer(term)


class XGrammarRegex(Regex):
    """The `regex` format of a structural tag."""

    def _term(self, op: Operation, alphabet: CharSet) -> Term:
        return xgrammar_term(op, self._pattern, re.DOTALL, alphabet)


class Grammar(Constraint):
    """A text that a context-free grammar derives. It may be left-recursive, ambiguous, or have empty rules.

    Args:
        syntax: "lark", or llguidance's variant of it, "llguidance", which both start at the rule `start`; or "gbnf",
            the syntax of llama.cpp and XGrammar, which starts at `root`.
        lexer: For "lark" alone. With "longest", the text is cut into terminals as by Lark's contextual lexer. By
            default, a terminal may end wherever it has matched. Under both, if the grammar ignores spaces, no keyword
            runs into a name.
    """

    is_text = True

    def __init__(
        self,
        text: str,
        *,
        syntax: Literal["lark", "gbnf", "llguidance"] = "lark",
        lexer: Literal["longest"] | None = None,
    ) -> None:
        check_option("syntax", syntax, SYNTAXES)
        if lexer is not None:
            check_option("lexer", lexer, ("longest",))
            if syntax != "lark":
                raise ConstraintError(f"lexer applies only to syntax='lark', not to {syntax!r}")
        if not isinstance(text, str):
            raise ConstraintError(f"Grammar takes the grammar's text, not {type(text).__name__}")
        if len(text) > LONGEST_GRAMMAR:
            raise ConstraintError(f"the grammar has {len(text):,} characters, and the limit is {LONGEST_GRAMMAR:,}")
        self._text, self._lexer = text.removeprefix("\ufeff"), lexer
        self._syntax: str = syntax
        self._key = (self._text, syntax, lexer)

    @classmethod
    def in_hosts_lark(cls, text: str, *, is_xgrammars: bool = False) -> "Grammar":
        """Read a grammar with the meaning that Lark has in a request to vLLM, or in a structural tag."""
        grammar = cls(text)
        grammar._syntax = XGRAMMARS_LARK if is_xgrammars else VLLMS_LARK
        grammar._key = (grammar._text, grammar._syntax, None)
        return grammar

    def __repr__(self) -> str:
        lexer = f", lexer={self._lexer!r}" if self._lexer else ""
        return f"Grammar({self._text[:200]!r}, syntax={self._syntax!r}{lexer})"

    def _description(self, room: int) -> Description:
        lines = (clipped(line.strip(), room // 2) for line in self._text.splitlines() if line.strip())
        return Description("text that follows this grammar", (Description(line, is_verbatim=True) for line in lines))

    def _rule(self, build: Build) -> Finishable:
        from enforcer.constraints.grammar_rules import rule_for_grammar  # its kernels are most of the time to import

        return rule_for_grammar(build, self._text, self._syntax, self._lexer)
