"""Lark's terminals, as symbols for each lexer."""

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import LONE_SURROGATE, CharSet
from enforcer.engine.regular.search import distance, edges
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.regular.translate import branches
from enforcer.engine.regular.unicode import python_class
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.grammar.dialects.lark_patterns import LarkPattern, TerminalDef
from enforcer.languages.grammar.engine.lookaround import Watching, watching
from enforcer.languages.grammar.engine.patterns import Pattern
from enforcer.languages.grammar.productions import Caseless, Symbol, Terminal


def _literal(pattern: LarkPattern, alphabet: CharSet) -> bytes | Caseless | None:
    text = pattern.value
    if not pattern.is_string or not text or LONE_SURROGATE.search(text):
        return None
    is_caseless = pattern.flags == "i" and text.isascii() and not CharSet.of(text + text.swapcase()) - alphabet
    return Caseless(text) if is_caseless else None if pattern.flags else text.encode()


@shared(lambda key, found: 300 + 4 * len(key[0].value) + 8 * len(found))
def _options(op: Operation, pattern: LarkPattern, alphabet: CharSet, is_greedy: bool) -> list[Term]:
    """A pattern's alternatives, in the order that Python tries them. One with a lazy repeat ends at its first match."""
    found = []
    for term, is_lazy in reversed(branches(op, pattern.source(), alphabet)):
        if "(?<=" in pattern.value and not pattern.is_string and distance(op, term) == NEVER:
            raise ConstraintError("a lookbehind that needs the text before its terminal is not supported")
        if is_lazy:
            found.append(terms.first_match(op, term) if term.plain else watching(op, term, "lazy"))
        elif is_greedy and _extenders(op, term) - python_class("s", False):
            found.append(watching(op, term, "greedy"))
        else:
            found.append(term if term.plain else watching(op, term, "any"))
        if isinstance(found[-1], Watching):
            Pattern(0, found[-1]).states(op)  # a lookahead that is refused is met here, where it can be given a place
    return found


def _united(op: Operation, name: str, options: list[Term]) -> Term | Terminal:
    """Unite alternatives whose order does not matter."""
    plain, others = terms.either(op, [one for one in options if one.plain]), [one for one in options if not one.plain]
    return Terminal(name, (plain, *others)) if others else plain


def unranked(op: Operation, terminal: TerminalDef, alphabet: CharSet, *, stays_apart: bool) -> Symbol:
    """A terminal's symbol for the lexer under which it may end wherever it has matched."""
    literal = _literal(terminal.pattern, alphabet)
    if isinstance(literal, bytes):
        return literal
    if literal and stays_apart:
        return Terminal(terminal.name, (literal,))
    return _united(op, terminal.name, _options(op, terminal.pattern, alphabet, False))


def unranked_ignored(op: Operation, terminal: TerminalDef, alphabet: CharSet) -> Term | Terminal:
    """An ignored terminal's symbol for that lexer. As in Lark, a comment ends only where it cannot go on."""
    return _united(op, terminal.name, _options(op, terminal.pattern, alphabet, True))


def ranked(op: Operation, terminal: TerminalDef, alphabet: CharSet) -> Terminal:
    """A terminal's symbol with its rank, which is its place in the order in which Lark's lexer tries terminals."""
    pattern, literal = terminal.pattern, _literal(terminal.pattern, alphabet)
    options = (literal,) if literal else tuple(_options(op, pattern, alphabet, False))
    rank = (-terminal.priority, -pattern.widths(op)[1], -len(pattern.value), *terminal.name.encode())
    return Terminal(terminal.name, options, rank, pattern.is_string)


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
