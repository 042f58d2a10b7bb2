"""Reads Lark's syntax with Lark's own loader."""

import math
import re
from typing import Any

from lark import Token, Tree
from lark.exceptions import LarkError, UnexpectedInput
from lark.load_grammar import load_grammar, stdlib_loader

from enforcer.errors import ConstraintError
from enforcer.grammar import lark_terminals
from enforcer.grammar.dialects.lark_errors import syntax_error
from enforcer.grammar.dialects.lark_sizes import check_terminals
from enforcer.grammar.productions import Bnf, Productions, Symbol, Terminal, error_at
from enforcer.regular.charsets import CharSet
from enforcer.regular.terms import Term
from enforcer.runtime.operation import Operation

MOST_ALTERNATIVES = 20_000  # Lark multiplies out a rule's optional parts
MOST_TEMPLATE_USES = 500
_INDENTERS = ("_INDENT", "_DEDENT")
_BUNDLED = ("common.lark", "unicode.lark")


def read_lark(op: Operation, text: str, alphabet: CharSet, lexer: str | None = None) -> Bnf:
    check_terminals(text, 20 * MOST_ALTERNATIVES)
    try:
        grammar = load_grammar(text, "<grammar>", [_bundled_only], False)[0]  # type: ignore[no-untyped-call]
        _check_size(grammar, text)
        terminals, rules, ignored = grammar.compile(["start"], set())
    except (ConstraintError, RecursionError):
        raise
    except (LarkError, ValueError, AssertionError, LookupError, AttributeError, TypeError, OverflowError) as error:
        for cause in (error, error.__context__):
            if isinstance(cause, UnexpectedInput):
                raise syntax_error(text, cause) from None
        if isinstance(error.args[-1] if error.args else None, SyntaxError):
            raise _located(text, f"Lark cannot read an escape in {error.args[0][:60]}", error.args[0]) from None
        error = getattr(error, "orig_exc", error)
        raise _located(text, str(error).strip().partition("\n")[0] or type(error).__name__) from None
    symbols: dict[str, Symbol] = {name: Terminal(name, ()) for name in _INDENTERS if lexer}
    skipped: list[Term | Terminal] = []
    for terminal in terminals:
        try:
            if lexer:
                symbols[terminal.name] = own = lark_terminals.ranked(op, terminal, alphabet)
                skipped += [own] * (terminal.name in ignored)
            else:
                symbols[terminal.name] = lark_terminals.unranked(op, terminal, alphabet, stays_apart=bool(ignored))
                skipped += [lark_terminals.unranked_ignored(op, terminal, alphabet)] if terminal.name in ignored else []
        except ValueError as error:
            raise _located(text, str(error), terminal.pattern.raw or terminal.name) from None
    productions: Productions = {}
    for rule in rules:
        for part in rule.expansion:
            if part.is_term and part.name not in symbols:
                hint = '; indentation needs lexer="longest"' * (part.name in _INDENTERS)
                raise _located(text, f"the terminal '{part.name}' has no pattern{hint}")
        body = tuple(symbols[part.name] if part.is_term else str(part.name) for part in rule.expansion)
        is_unreadable = lexer and any(part.name in ignored for part in rule.expansion)  # the parser never sees one
        productions.setdefault(str(rule.origin.name), []).extend([] if is_unreadable else [body])
    if "start" not in productions:
        raise error_at(text, 0, "there is no rule named `start`")
    used = {part.name for rule in rules for part in rule.expansion}
    if used & {*_INDENTERS} and not used >= {*_INDENTERS, "_NEWLINE"}:
        raise _located(text, "indentation needs all of '_INDENT', '_DEDENT' and '_NEWLINE' in the rules")
    return Bnf(productions, "start", tuple(skipped), lexer="ranked" if lexer else "anywhere")


def _bundled_only(base: Any, path: str) -> Any:
    """Raises no OSError, because Lark would then go on to look on the disk."""
    if base is not None or path not in _BUNDLED:
        raise ValueError(f"'{path.removesuffix('.lark')}' cannot be imported: only `common` and `unicode` can")
    return stdlib_loader(None, path)


def _located(text: str, reason: str, near: str = "") -> ConstraintError:
    """Lark gives a place only for syntax errors. For the others, point at the first thing that it quotes."""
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
