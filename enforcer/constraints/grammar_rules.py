"""Compiles a grammar's text to its rule, with the reader for its syntax."""

import contextlib
from typing import Literal

from enforcer.constraints.base import Build
from enforcer.constraints.json_schema import JsonSchema
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.terms import Term
from enforcer.languages.grammar import SYNTAXES, VLLMS_LARK, XGRAMMARS_LARK
from enforcer.languages.grammar.dialects.builder import ReaderContext
from enforcer.languages.grammar.productions import Bnf
from enforcer.languages.grammar.rule import grammar_rule

_LONGEST_REREAD = 100_000  # a longer text that is refused is not tried in the other syntaxes


def rule_for_grammar(build: Build, text: str, syntax: str, lexer: Literal["longest"] | None) -> Finishable:
    if syntax == VLLMS_LARK:
        return _first_served(build.but(strict=False), text)
    try:
        bnf = _read(build, text, syntax, lexer)
    except ConstraintError as error:
        raise ConstraintError(f"{error}{_valid_elsewhere(build, text, syntax)}") from None
    return _rule(build, bnf)


def _first_served(build: Build, text: str) -> Finishable:
    """Read a grammar in the first syntax that takes it: llguidance's (the narrower), XGrammar's, or Lark's own."""
    from enforcer.languages.grammar.dialects.llguidance_parser import OnlyInLark

    refusals: list[Exception] = []
    work = build.op.work_left
    for syntax in ("llguidance", XGRAMMARS_LARK, "lark"):
        attempt, build.op.work_left = build.but(counting=[], explainers=[]), work  # each has the whole limit
        try:
            rule = _rule(attempt, _read(attempt, text, syntax))
        except (ConstraintError, RecursionError) as refusal:
            refusals.append(refusal)
        else:
            build.counting += attempt.counting
            build.explainers += attempt.explainers
            return rule
    raise refusals[-1 if isinstance(refusals[0], OnlyInLark) else 0]


def _valid_elsewhere(build: Build, text: str, syntax: str) -> str:
    for other in SYNTAXES if syntax in SYNTAXES and len(text) <= _LONGEST_REREAD else ():
        with contextlib.suppress(ConstraintError, RecursionError):
            if other != syntax and _read(build, text, other):
                return f'\nThe text is valid with syntax="{other}".'
    return ""


def _read(build: Build, text: str, syntax: str, lexer: Literal["longest"] | None = None) -> Bnf:
    """Each reader is imported only when it is needed, which takes longer than reading most grammars."""
    if syntax == "lark":
        from enforcer.languages.grammar.dialects.lark import read_lark

        return read_lark(build.op, text, build.alphabet.spellable, lexer)
    if syntax == "gbnf":
        from enforcer.languages.grammar.dialects.gbnf import GbnfReader

        return GbnfReader(_context(build), text).grammar()
    from enforcer.languages.grammar.dialects.llguidance import read_llguidance

    return read_llguidance(_context(build), text, as_xgrammar=syntax == XGRAMMARS_LARK)


def _context(build: Build) -> ReaderContext:
    def schema(text: str, style: dict[str, str]) -> Finishable:
        return JsonSchema(text, strict=build.strict)._written(**style)._rule(build.within(first=False, last=False))

    alphabet, encode = build.alphabet.spellable, build.markers.encode
    return ReaderContext(
        build.op, build.vocabulary, alphabet, encode, build.is_last, build.counting, schema, build.hold
    )


def _rule(build: Build, bnf: Bnf) -> Finishable:
    for literal in {symbol for bodies in bnf.rules.values() for body in bodies for symbol in body}:
        if isinstance(literal, bytes):
            build.markers.encode(literal.decode())
    try:
        rule = grammar_rule(build.op, bnf, build.mode)
    except ConstraintError as error:
        if build.alphabet.is_partial and str(error).endswith("derives no text"):
            raise ConstraintError(f"{error} that the tokenizer can spell") from None
        raise
    if isinstance(rule, Term):
        return build.answer(rule)
    build.hold(rule.nbytes)
    return rule
