"""Finds each node's shortest value, which shows that it is no dead end and tells a budget its cost.

Nodes may need each other in a cycle, so this is a least fixed point: a node starts with no value, and is
looked at again whenever one that it asked about gets a shorter one.
"""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

from enforcer.automata.distinct import Distinct
from enforcer.automata.literals import Literals
from enforcer.automata.text import QUOTED, Text
from enforcer.caches import Pool, spend
from enforcer.schema.subschema import ANYTHING, Subschema, resolved
from enforcer.schema.values import ALL_KINDS, ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING, Value, parse

_DEEPEST_CALL = 12  # beyond this, a node waits its turn rather than growing Python's stack
_LOOKS_DEEPEST = 6
_STRING_LIMITS = frozenset({"pattern", "format", "minLength", "maxLength"})
_NUMBER_LIMITS = frozenset({"multipleOf", "exclusiveMinimum", "exclusiveMaximum", "format"})
_OBJECT_LIMITS = frozenset({"minProperties", "maxProperties", "propertyNames", "patternProperties"})
# The keywords that concern one kind of value each.
_PLAIN = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "prefixItems", "additionalItems", "uniqueItems"}
    | {"minItems", "maxItems", "minimum", "maximum", *_STRING_LIMITS, *_NUMBER_LIMITS, *_OBJECT_LIMITS}
)


class Solvable(Protocol):
    best: bytes | None
    is_solved: bool

    def shortest(self) -> bytes | None: ...


class Examples:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._asking: list[Solvable] = []
        self._askers: dict[Solvable, dict[Solvable, None]] = {}
        self._waiting: dict[Solvable, None] = {}

    def of(self, node: Solvable) -> bytes | None:
        if self._asking:
            if node not in self._askers:
                self._askers[node] = {}
                if len(self._asking) < _DEEPEST_CALL:
                    self._improve(node)
                else:
                    self._waiting[node] = None
            self._askers[node][self._asking[-1]] = None
            return node.best
        try:
            self._askers[node] = {}
            self._improve(node)
            while self._waiting:
                self._improve(self._waiting.popitem()[0])
            for visited in self._askers:
                visited.is_solved = True
        finally:
            self._asking, self._askers, self._waiting = [], {}, {}
        return node.best

    def _improve(self, node: Solvable) -> None:
        self._asking.append(node)
        text = node.shortest()
        self._asking.pop()
        spend(1000)
        if text is not None and (node.best is None or len(text) < len(node.best)):
            node.best = text
            self._pool.used += len(text)
            self._waiting.update(self._askers[node])


def obviously_has_value(schema: Subschema, depth: int = _LOOKS_DEEPEST) -> bool:
    """A shortcut for the commonest schemas, which spares building a node for each optional key."""
    if schema.obvious is None and depth:
        schema.obvious = False  # in case it needs itself
        schema.obvious = _is_obvious(resolved(schema).keywords, depth - 1)
    return bool(schema.obvious)


def _is_obvious(keywords: dict[str, Any], depth: int) -> bool:
    get = keywords.get
    kinds = get("type", ALL_KINDS)
    if not _PLAIN.issuperset(keywords):
        names = keywords.keys() - {"type"}
        if names in ({"enum"}, {"const"}):
            return bool(kinds & STRING) and any(text.isascii() for text in keywords[names.pop()].get(STRING, ()))
        return keywords.keys() == {"anyOf"} and any(obviously_has_value(option, depth) for option in keywords["anyOf"])
    if kinds & (NULL | BOOLEAN) or (kinds & ARRAY and not get("minItems")):
        return True
    if kinds & STRING and "pattern" not in keywords:
        if len(_STRING_LIMITS.intersection(keywords)) <= 1:
            return True
        return "format" not in keywords and keywords["minLength"] <= keywords["maxLength"]
    if kinds & NUMBER and _NUMBER_LIMITS.isdisjoint(keywords):
        return any(get("minimum", small) <= small <= get("maximum", small) for small in (0, 1))
    if kinds & OBJECT and _OBJECT_LIMITS.isdisjoint(keywords):
        named, rest = get("properties", {}), get("additionalProperties", ANYTHING)
        return all(key.isascii() and obviously_has_value(named.get(key, rest), depth) for key in get("required", ()))
    return False


def distinct_scalars(strings: list[Any], bare: list[Any]) -> Iterator[tuple[bytes, Value]]:
    """The values of some lexemes, shortest first, each in a spelling that excluding the others leaves open."""
    streams = [map(b'"'.__add__, _texts(lexeme)) for lexeme in strings] + list(map(_texts, bare))
    seen: set[Value] = set()
    for text in heapq.merge(*streams, key=len):
        spend(2000 + len(text))
        if (value := parse(text)) not in seen:
            seen.add(value)
            yield text, value


def _texts(lexeme: Literals | Text | Distinct) -> Iterable[bytes]:
    if isinstance(lexeme, Literals):
        return sorted(lexeme.texts(), key=len)
    text = lexeme.text if isinstance(lexeme, Distinct) else lexeme
    words = lexeme.completions() if lexeme.endings() else ()
    return (text.ending(word)[0][0] for word in words if text.mode == QUOTED or "e" not in word.lower())
