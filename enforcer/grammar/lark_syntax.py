"""Reads Lark's syntax with Lark's own loader."""

import math
import re
from typing import Any

from lark import Token, Tree
from lark.exceptions import LarkError
from lark.load_grammar import load_grammar, stdlib_loader

from enforcer.automata import terms
from enforcer.automata.charsets import CharSet
from enforcer.automata.search import matches, shortest
from enforcer.automata.terms import EVERYTHING, Term
from enforcer.errors import ConstraintError
from enforcer.grammar.productions import Bnf, Productions, Symbol, error_at
from enforcer.regex.translate import full_match, is_lazy

MOST_ALTERNATIVES = 20_000  # Lark multiplies out a rule's optional parts
_BUNDLED = ("common.lark", "unicode.lark")


def read_lark(text: str, alphabet: CharSet) -> Bnf:
    try:
        grammar = load_grammar(text, "<grammar>", [_bundled_only], False)[0]  # type: ignore[no-untyped-call]
        _check_size(grammar, text)
        terminals, rules, ignored = grammar.compile(["start"], set())
    except (ConstraintError, RecursionError):
        raise
    except (LarkError, ValueError, AssertionError, LookupError, AttributeError, TypeError, OverflowError) as error:
        raise _located(text, str(error).strip().partition("\n")[0] or type(error).__name__) from None
    symbols = {terminal.name: _terminal(terminal, text, alphabet) for terminal in terminals}
    productions: Productions = {}
    for rule in rules:
        for part in rule.expansion:
            if part.is_term and part.name not in symbols:
                raise _located(text, f"the terminal '{part.name}' has no pattern")
        body = tuple(symbols[part.name] if part.is_term else str(part.name) for part in rule.expansion)
        productions.setdefault(str(rule.origin.name), []).append(body)
    if "start" not in productions:
        raise error_at(text, 0, "there is no rule named `start`")
    return Bnf(productions, "start", _ignored([symbols[name] for name in ignored]))


def _bundled_only(base: Any, path: str) -> Any:
    """Raises no OSError, because Lark would then go on to look on the disk."""
    if base is not None or path not in _BUNDLED:
        raise ValueError(f"'{path.removesuffix('.lark')}' cannot be imported: only `common` and `unicode` can")
    return stdlib_loader(None, path)


def _located(text: str, reason: str, near: str = "") -> ConstraintError:
    """Lark gives a place for syntax errors. For the others, point at the first thing that it quotes."""
    if place := re.search(r",? at line (\d+),? col(?:umn)? (\d+)", reason):
        return ConstraintError(f"line {place[1]}, column {place[2]}: {reason.replace(place[0], '').rstrip(':')}")
    quoted = re.search(r"'(\w+)'", reason)
    found = re.search(re.escape(near) if near else rf"\b{quoted[1]}\b" if quoted else "", text)
    return error_at(text, found.start() if found else 0, reason)


def _check_size(grammar: Any, text: str) -> None:
    sizes: dict[int, int] = {}

    def size(tree: Any, in_rule: bool) -> int:
        """A rule's alternatives once multiplied out, or a terminal's parts once written out."""
        if not isinstance(tree, Tree):
            return 1
        if id(tree) not in sizes:
            inner = [size(child, in_rule) for child in tree.children if not isinstance(child, Token)] or [1]
            total = math.prod(inner) if in_rule and tree.data == "expansion" else sum(inner)
            if in_rule and tree.data == "expr" and tree.children[1] == "~":
                low, high = int(str(tree.children[2])), int(str(tree.children[-1]))
                total = total if high >= 50 else sum(total**count for count in range(low, high + 1))
            sizes[id(tree)] = total + (in_rule and tree.data in ("expr", "maybe"))
        return sizes[id(tree)]

    trees = [(name, tree, True) for name, _, tree, _ in grammar.rule_defs]
    for name, tree, in_rule in trees + [(name, tree, False) for name, (tree, _) in grammar.term_defs]:
        if size(tree, in_rule) > MOST_ALTERNATIVES * (1 if in_rule else 20):
            raise _located(text, f"'{name}' expands past the limit; move some of its optional parts into rules")


def _terminal(terminal: Any, text: str, alphabet: CharSet) -> Symbol:
    pattern = terminal.pattern
    try:
        if pattern.type == "str" and pattern.value and not pattern.flags:
            return pattern.value.encode()
        term = full_match(pattern.to_regexp(), 0, alphabet)
    except ValueError as error:
        raise _located(text, str(error), pattern.raw or terminal.name) from None
    if is_lazy(pattern.to_regexp()):  # as in ESCAPED_STRING: it stops at its first chance
        return terms.first_match(term)
    return term


def _ignored(symbols: list[Symbol]) -> tuple[Term, ...]:
    """Lark skips as much as it can, so a comment that runs to the end of its line must not stop sooner."""
    found = [symbol if isinstance(symbol, Term) else terms.literal(bytes(symbol).decode()) for symbol in symbols]  # type: ignore[arg-type]
    line_end = terms.literal("\n") if any(matches(term, "\n") for term in found) else terms.NOTHING
    for index, term in enumerate(found):
        if term.plain and term is not terms.NOTHING and term is not EVERYTHING:
            opening = shortest(term)
            if matches(term, opening + "a 1") and not matches(term, opening + "\na"):
                found[index] = terms.then(term, line_end)
    return tuple(found)
