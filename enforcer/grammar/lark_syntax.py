"""Reads Lark's syntax with Lark's own loader."""

import math
import re
from typing import Any

from lark import Token, Tree
from lark.exceptions import LarkError
from lark.load_grammar import load_grammar, stdlib_loader

from enforcer.errors import ConstraintError
from enforcer.grammar.productions import Bnf, Productions, Symbol, error_at
from enforcer.regular import terms
from enforcer.regular.charsets import CharSet
from enforcer.regular.search import distance, edges, matches
from enforcer.regular.terms import NEVER, Term
from enforcer.regular.translate import branches
from enforcer.regular.unicode import python_class
from enforcer.runtime.operation import Operation

MOST_ALTERNATIVES = 20_000  # Lark multiplies out a rule's optional parts
MOST_TEMPLATE_USES = 500
_SURROGATE = re.compile("[\ud800-\udfff]")
_BUNDLED = ("common.lark", "unicode.lark")


def read_lark(op: Operation, text: str, alphabet: CharSet) -> Bnf:
    try:
        grammar = load_grammar(text, "<grammar>", [_bundled_only], False)[0]  # type: ignore[no-untyped-call]
        _check_size(grammar, text)
        terminals, rules, ignored = grammar.compile(["start"], set())
    except (ConstraintError, RecursionError):
        raise
    except (LarkError, ValueError, AssertionError, LookupError, AttributeError, TypeError, OverflowError) as error:
        raise _located(text, str(error).strip().partition("\n")[0] or type(error).__name__) from None
    symbols = {terminal.name: _terminal(op, terminal, text, alphabet) for terminal in terminals}
    productions: Productions = {}
    for rule in rules:
        for part in rule.expansion:
            if part.is_term and part.name not in symbols:
                raise _located(text, f"the terminal '{part.name}' has no pattern")
        body = tuple(symbols[part.name] if part.is_term else str(part.name) for part in rule.expansion)
        productions.setdefault(str(rule.origin.name), []).append(body)
    if "start" not in productions:
        raise error_at(text, 0, "there is no rule named `start`")
    skipped = [term for one in terminals if one.name in ignored for term in _alternatives(op, one, text, alphabet)]
    return Bnf(productions, "start", _ignored(op, skipped))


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

    total = 0
    for name, copies, tree in _instances(grammar, text):
        total += copies * size(tree, True)
        if total > MOST_ALTERNATIVES:
            raise _located(text, f"'{name}' expands past the limit; move some optional parts into rules of their own")
    for name, (tree, _) in grammar.term_defs:
        if size(tree, False) > 20 * MOST_ALTERNATIVES:
            raise _located(text, f"'{name}' expands past the limit")


def _instances(grammar: Any, text: str) -> list[tuple[str, int, Any]]:
    """Each rule, and at most how many copies of it there are once templates are applied."""
    trees = {name: tree for name, _, tree, _ in grammar.rule_defs}
    copies = {name: int(not parameters) for name, parameters, _, _ in grammar.rule_defs}
    stack: list[tuple[str, ...]] = [(name,) for name, count in copies.items() if count]
    uses = 0
    while stack:
        path = stack.pop()
        for usage in trees[path[-1]].find_data("template_usage"):
            name, uses = usage.children[0].name, uses + 1
            if name not in trees or name in path or uses > MOST_TEMPLATE_USES:
                raise _located(text, f"the template '{name}' is recursive, is a parameter, or is used too often")
            copies[name] += 1
            stack.append((*path, name))
    return [(name, copies[name], tree) for name, tree in trees.items()]


def _alternatives(op: Operation, terminal: Any, text: str, alphabet: CharSet) -> list[Term]:
    try:
        found = branches(op, terminal.pattern.to_regexp(), alphabet)
    except ValueError as error:
        raise _located(text, str(error), terminal.pattern.raw or terminal.name) from None
    return [terms.first_match(op, term) if is_lazy else term for term, is_lazy in found]  # as ESCAPED_STRING needs


def _terminal(op: Operation, terminal: Any, text: str, alphabet: CharSet) -> Symbol:
    pattern = terminal.pattern
    if pattern.type == "str" and pattern.value and not pattern.flags and not _SURROGATE.search(pattern.value):
        return str(pattern.value).encode()
    return terms.either(op, _alternatives(op, terminal, text, alphabet))


def _ignored(op: Operation, options: list[Term]) -> tuple[Term, ...]:
    """Lark skips as much as it can. So a comment that could go on must be followed by whitespace that ends it."""
    blanks = CharSet.of(blank for blank in " \t\r\n" if any(matches(op, term, blank) for term in options))
    found = []
    for term in options:
        extenders = _extenders(op, term)
        if not extenders - python_class("s", False):
            found.append(term)
        elif term.plain:
            found.append(terms.then(op, term, terms.chars(op, blanks - extenders)))
    return tuple(found)


def _extenders(op: Operation, start: Term) -> CharSet:
    """The characters that can continue a text which already matches."""
    found, reached, seen = CharSet(()), [start], {start}
    for term in reached:
        classes, targets = edges(op, term)
        for members, target in zip(classes.members, targets, strict=True):
            op.spend(100)
            if distance(op, target) != NEVER:
                found |= members if term.nullable else found
                reached += {target} - seen
                seen.add(target)
    return found
