"""The rule for a grammar: one lexeme for all of it, and the rules from outside that it calls."""

from collections.abc import Sequence
from typing import Any

from enforcer.engine.budget.endings import TOO_LONG, Finishable, joined
from enforcer.engine.errors import ConstraintError
from enforcer.engine.lexemes.text import Mode
from enforcer.engine.matching.rules import Frame, Thread, push
from enforcer.engine.regular.search import distance
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.engine.parse import OutsideCall, Parse, parse_of
from enforcer.languages.grammar.engine.patterns import Pattern
from enforcer.languages.grammar.engine.symbols import Symbols
from enforcer.languages.grammar.engine.tables import Tables, make_ready
from enforcer.languages.grammar.productions import Bnf
from enforcer.languages.grammar.regular import simplify

_INSIDE = "inside"


class GrammarRule(Finishable):
    """Runs a grammar. A position is the parse to resume after a rule from outside, or `_INSIDE` during the lexeme."""

    def __init__(self, op: Operation, tables: Tables) -> None:
        self._externals, self.nbytes = tables.externals, tables.nbytes
        self.start = parse_of(op, tables, tables.start)

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        if frame.position is _INSIDE:
            return (self._calling(op, tag, frame.parent) if tag else (None, frame.parent),)
        parse: Parse = frame.position or self.start
        calls = [self._calling(op, call, frame.parent) for call in parse.calls(op)]
        threads: list[Thread] = [(parse, push(op, self, _INSIDE, frame.parent)), *calls]
        return [*threads, (None, frame.parent)] if parse.may_end(op) else threads

    def _calling(self, op: Operation, call: OutsideCall, parent: Frame) -> Thread:
        return None, push(op, self._externals[call.number], None, push(op, self, call.after, parent))

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        if position is _INSIDE:
            if not tag:
                return b""
            return joined((self._externals[tag.number].ending(op, None, None), self.ending(op, tag.after, None)))
        text = (position or self.start).ending(op)
        return TOO_LONG if text is None else text


def grammar_rule(op: Operation, bnf: Bnf, mode: Mode) -> GrammarRule | Term:
    """Compile a grammar to a rule, or to a term if it is regular. `mode` is that of a text in its place."""
    bnf = simplify(op, bnf)
    nothing = f"unsatisfiable: the rule `{bnf.start}` derives no text"
    match bnf.rules[bnf.start]:
        case [(Term() as term,)] if not bnf.ignored and (term.plain or bnf.lexer == "greedy"):
            if distance(op, term) == NEVER:
                raise ConstraintError(nothing)
            make_ready(op, [Pattern(0, term)])
            return term
    symbols = Symbols(op, bnf)
    if not symbols.has_text:
        raise ConstraintError(nothing)
    rule = GrammarRule(op, tables := Tables(op, bnf, symbols, mode))
    if tables.has_unsure and not rule.start.is_alive(op):
        raise ConstraintError(f"{nothing} that its lexer reads as meant")
    return rule
