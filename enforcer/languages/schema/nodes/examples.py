"""Finds each node's shortest value, which shows that it is no dead end and tells a budget its cost.

Nodes may need each other in a cycle, so this is a least fixed point: a node starts with no value, and is
looked at again whenever one that it asked about gets a shorter one.
"""

# mypyc: schema

import heapq
from collections.abc import Iterable, Iterator
from typing import Any, Final, Protocol, final

from enforcer.engine.kinds import ALL_KINDS, ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import QUOTING, Text
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.languages.schema.read.subschema import ANYTHING, Subschema, resolved
from enforcer.languages.schema.read.values import Value, parse

_DEEPEST_CALL: Final = 12  # beyond this, a node waits its turn rather than growing Python's stack
_LOOKS_DEEPEST: Final = 6
_STRING_LIMITS: Final = frozenset({"pattern", "format", "minLength", "maxLength"})
_NUMBER_LIMITS: Final = frozenset({"multipleOf", "exclusiveMinimum", "exclusiveMaximum", "format"})
_OBJECT_LIMITS: Final = frozenset({"minProperties", "maxProperties", "propertyNames", "patternProperties"})
# The keywords that concern one kind of value each.
_PLAIN: Final = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "prefixItems", "additionalItems", "uniqueItems"}
    | {"minItems", "maxItems", "minimum", "maximum", *_STRING_LIMITS, *_NUMBER_LIMITS, *_OBJECT_LIMITS}
)


class Solvable(Protocol):
    is_shared: bool

    def shortest(self, op: Operation) -> bytes | None: ...


_SOLVED: Final = {flag: Table[Solvable, bytes](lambda _, text: len(text), is_shared=flag) for flag in (False, True)}


def example(op: Operation, node: Solvable) -> bytes | None:
    """The shortest value, or None if there is none. Asked from within `shortest`, it is only the best so far."""
    found = _SOLVED[node.is_shared].entries(op).get(node)
    if found is not None:
        return found or None
    solver: _Solver = op.scratch or _Solver()
    return solver.guess(op, node) if op.scratch else solver.solve(op, node)


@final
class _Solver:
    """Finds the fixed point. Its guesses stay with one operation, and are stored only once they are final."""

    def __init__(self) -> None:
        self._asking: list[Solvable] = []
        self._askers: dict[Solvable, dict[Solvable, None]] = {}
        self._waiting: dict[Solvable, None] = {}
        self._best: dict[Solvable, bytes] = {}

    def guess(self, op: Operation, node: Solvable) -> bytes | None:
        if node not in self._askers:
            self._askers[node] = {}
            if len(self._asking) < _DEEPEST_CALL:
                self._improve(op, node)
            else:
                self._waiting[node] = None
        self._askers[node][self._asking[-1]] = None
        return self._best.get(node)

    def solve(self, op: Operation, node: Solvable) -> bytes | None:
        op.scratch, self._askers[node], self._waiting[node] = self, {}, None
        try:
            while self._waiting:
                self._improve(op, self._waiting.popitem()[0])
            for visited in self._askers:
                _SOLVED[visited.is_shared].keep(op, visited, self._best.get(visited, b""))
            return self._best.get(node)
        finally:
            op.scratch = None

    def _improve(self, op: Operation, node: Solvable) -> None:
        self._asking.append(node)
        text = node.shortest(op)
        self._asking.pop()
        op.spend(100 + len(text or b"") // 1000)
        if text is not None and (node not in self._best or len(text) < len(self._best[node])):
            self._best[node] = text
            self._waiting.update(self._askers[node])


def obviously_has_value(schema: Subschema, depth: int = _LOOKS_DEEPEST) -> bool:
    """Whether a common schema is plainly satisfiable, which spares building a node for each optional key."""
    if schema.obvious is None and depth:
        schema.obvious = False  # in case it needs itself
        schema.obvious = _is_obvious(resolved(schema).keywords, depth - 1)
    return bool(schema.obvious)


def _is_obvious(keywords: dict[str, Any], depth: int) -> bool:
    kinds: int = keywords.get("type", ALL_KINDS)
    if not _PLAIN.issuperset(keywords):
        names = keywords.keys() - {"type"}
        if names in ({"enum"}, {"const"}):
            return bool(kinds & STRING) and any(text.isascii() for text in keywords[names.pop()].get(STRING, ()))
        return keywords.keys() == {"anyOf"} and any(obviously_has_value(option, depth) for option in keywords["anyOf"])
    if kinds & (NULL | BOOLEAN) or (kinds & ARRAY and not keywords.get("minItems")):
        return True
    if kinds & STRING and "pattern" not in keywords:
        if len(_STRING_LIMITS.intersection(keywords)) <= 1:
            return True
        return "format" not in keywords and keywords["minLength"] <= keywords["maxLength"]
    if kinds & NUMBER and _NUMBER_LIMITS.isdisjoint(keywords):
        return any(keywords.get("minimum", small) <= small <= keywords.get("maximum", small) for small in (0, 1))
    if kinds & OBJECT and _OBJECT_LIMITS.isdisjoint(keywords):
        named, rest = keywords.get("properties", {}), keywords.get("additionalProperties", ANYTHING)
        required = keywords.get("required", ())
        return all(key.isascii() and obviously_has_value(named.get(key, rest), depth) for key in required)
    return False


def distinct_scalars(op: Operation, strings: list[Any], bare: list[Any]) -> Iterator[tuple[bytes, Value]]:
    """The values of some lexemes, shortest first, each in a spelling that excluding the others leaves open."""
    streams = [map(b'"'.__add__, _texts(op, lexeme)) for lexeme in strings] + [_texts(op, lexeme) for lexeme in bare]
    seen: set[Value] = set()
    for text in heapq.merge(*streams, key=len):
        op.spend(200 + len(text) // 10)
        if (value := parse(text)) not in seen:
            seen.add(value)
            yield text, value


def _texts(op: Operation, lexeme: Literals | Text | Distinct | Span) -> Iterable[bytes]:
    if isinstance(lexeme, Literals):
        yield from sorted(lexeme.texts(), key=len)
    elif isinstance(lexeme, Span):
        yield from map(lexeme.spelled, lexeme.completions(op))
    else:
        text = lexeme.text if isinstance(lexeme, Distinct) else lexeme
        for word in () if text.is_too_long(op) else lexeme.completions(op):
            if text.mode in QUOTING or "e" not in word.lower():
                yield text.spelled(word)
