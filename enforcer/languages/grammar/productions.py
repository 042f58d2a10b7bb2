"""A grammar in plain BNF, which every syntax is read into."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple
from unicodedata import combining, east_asian_width

from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.terms import Term

_SHOWN = 50  # characters on each side of an error


class Lazy(NamedTuple):
    """A terminal that ends at its first match. Under the greedy lexer, so does every other that began with it."""

    term: Term


class Terminal(NamedTuple):
    """A terminal of Lark's whose name or rank matters. One with no options is made by the indenter."""

    name: str
    options: "tuple[bytes | Caseless | Term, ...]"  # in order of preference
    rank: tuple[int, ...] = ()  # the lowest is tried first; the first number is minus its priority
    is_literal: bool = False


class Caseless(NamedTuple):
    """A literal in ASCII, in any letter case."""

    text: str


# A rule's name, a literal text that is not empty, a regular language, another terminal, or a rule from outside the
# grammar: a schema's, a special token's, or a nested grammar's.
Symbol = str | bytes | Term | Lazy | Terminal | Finishable
# Where a terminal ends: wherever it has matched; as in Lark, by rank and then by length; or, as in llguidance, at the
# first character that none of the terminals that began with it can take.
Lexer = Literal["anywhere", "ranked", "greedy"]
Production = tuple[Symbol, ...]
Productions = dict[str, list[Production]]
Repeats = Mapping[str, tuple[int, int]]  # by rule, the least and the most times


class Bnf(NamedTuple):
    rules: Productions
    start: str
    ignored: tuple[Term | Terminal, ...] = ()  # may stand between any terminals
    # Rules that stand for a counted repeat. They are kept whole until it is known whether the symbol is regular.
    repeats: Repeats = {}  # noqa: RUF012
    lexer: Lexer = "anywhere"
    ignores_leading: bool = True  # whether ignored text may open the output


def error_at(text: str, offset: int, reason: str) -> ConstraintError:
    """Make an error with the place and the reason, then the line with a caret under it."""
    offset = min(offset, len(text))
    start = text.rfind("\n", 0, offset) + 1
    first = max(start, offset - _SHOWN)
    rest = text[offset : offset + _SHOWN + 1].partition("\n")[0].removesuffix("\r")
    before = ("..." if first > start else "") + _printable(text[first:offset])
    after = _printable(rest[:_SHOWN]) + ("..." if len(rest) > _SHOWN else "")
    width = sum(2 if east_asian_width(one) in "WF" else 1 for one in before if not combining(one))
    line = text.count("\n", 0, offset) + 1
    shown = f"\n    {before}{after}".rstrip(" ") + f"\n    {' ' * width}^"
    return ConstraintError(f"line {line}, column {offset - start + 1}: {reason}{shown}")


def _printable(text: str) -> str:
    return "".join(one if one.isprintable() else " " if one.isspace() else "\ufffd" for one in text)


def names_in(productions: Iterable[Production]) -> list[str]:
    return list(dict.fromkeys(symbol for body in productions for symbol in body if isinstance(symbol, str)))


def components(start: str, edges: Mapping[str, list[str]]) -> Iterator[list[str]]:
    """The groups of mutually recursive rules that `start` reaches, each after those it uses (Tarjan's algorithm)."""
    order, lowest, path = {start: 0}, {start: 0}, [start]
    stack = [(start, iter(edges[start]))]
    while stack:
        name, targets = stack[-1]
        target = next(targets, None)
        if target is None:
            stack.pop()
            if lowest[name] == order[name]:
                group = [path.pop()]
                while group[-1] != name:
                    group.append(path.pop())
                order.update(dict.fromkeys(group, len(edges)))
                yield group
            else:
                lowest[stack[-1][0]] = min(lowest[stack[-1][0]], lowest[name])
        elif target in order:
            lowest[name] = min(lowest[name], order[target])
        else:
            order[target] = lowest[target] = len(order)
            path.append(target)
            stack.append((target, iter(edges[target])))
