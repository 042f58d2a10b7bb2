"""Finds each node's shortest value, which shows that it is no dead end and tells a budget its cost.

Nodes may need each other in a cycle, so this is a least fixed point: a node starts with no value, and is
looked at again whenever one that it asked about gets a shorter one.
"""

from typing import Protocol

from enforcer.caches import spend
from enforcer.schema.subschema import Subschema
from enforcer.schema.values import ALL_KINDS, OBJECT

_DEEPEST_CALL = 12  # beyond this, a node waits its turn rather than growing Python's stack
# With only these, the empty array, the empty object and every kind of scalar have a value.
_HARMLESS = frozenset(
    {"type", "properties", "patternProperties", "additionalProperties", "items", "prefixItems", "additionalItems"}
    | {"uniqueItems", "maxItems", "maxLength", "maxProperties", "propertyNames"}
)


class Solvable(Protocol):
    best: bytes | None
    is_solved: bool

    def shortest(self) -> bytes | None: ...


class Examples:
    def __init__(self) -> None:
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
            self._waiting.update(self._askers[node])


def obviously_has_value(schema: Subschema) -> bool:
    """A shortcut for the commonest schemas, which spares building a node for each optional key."""
    if schema.obvious is None:
        keywords = schema.keywords
        kinds = keywords.get("type", ALL_KINDS)
        if _HARMLESS.issuperset(keywords):
            schema.obvious = bool(kinds)
        elif len(keywords) == 1 and "$ref" in keywords:
            schema.obvious = obviously_has_value(keywords["$ref"])
        else:
            schema.obvious = bool(kinds & ~OBJECT) and keywords.keys() - _HARMLESS == {"required"}
    return schema.obvious
