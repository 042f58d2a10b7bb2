"""A grammar in plain BNF, which both syntaxes are read into."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from enforcer.errors import ConstraintError
from enforcer.regular.terms import Term

LONGEST_GRAMMAR = 2 << 20

# A rule's name, a literal text that is not empty, or a regular language.
Symbol = str | bytes | Term
Production = tuple[Symbol, ...]
Productions = dict[str, list[Production]]
Repeats = Mapping[str, tuple[int, int]]  # by rule, the least and the most times


class Bnf(NamedTuple):
    rules: Productions
    start: str
    ignored: tuple[Term, ...] = ()  # may stand before and after any terminal
    # Rules that stand for a counted repeat. They are kept whole until it is known whether the symbol is regular.
    repeats: Repeats = {}  # noqa: RUF012


def error_at(text: str, offset: int, reason: str) -> ConstraintError:
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return ConstraintError(f"line {line}, column {column}: {reason}")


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
