"""A shape is a conjunction of plain conditions on values of one kind. Any schema is a union of shapes.

Each shape knows how to take on a keyword (`restrict`), and the ways in which one of its values can break
a keyword (`violations`). Both may leave valid values out, and neither ever lets an invalid one in. The
algebra changes a shape only while it owns it, and copies it at each branch.
"""

# mypyc: schema

from collections.abc import Iterable
from typing import Any, Self, final

from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.schema.read.subschema import ANYTHING, NO_VALUE, Subschema
from enforcer.languages.schema.read.values import Value


class Shape:
    """Conditions on values of one kind. The fields' values are immutable, so a copy is cheap."""

    def __init__(self, kind: int, least_keyword: str = "", most_keyword: str = "") -> None:
        self.kind = kind
        self.unless: tuple[Subschema, ...] = ()  # schemas that the value must fail, still to be worked in
        # The size, in characters, items or members, and the keywords that bound it.
        self.least, self.most = 0, UNBOUNDED
        self._least_keyword, self._most_keyword = least_keyword, most_keyword

    def copy(self) -> Self:
        raise NotImplementedError

    def _copy_common(self, twin: "Shape") -> None:
        twin.unless, twin.least, twin.most = self.unless, self.least, self.most

    def but(self, **fields: Any) -> Self:
        twin = self.copy()
        for name, value in fields.items():
            setattr(twin, name, value)
        return twin

    def failing(self, schemas: tuple[Subschema, ...]) -> Self:
        """A copy whose values must also fail these schemas."""
        twin = self.copy()
        twin.unless += schemas
        return twin

    def restrict(self, op: Operation, name: str, value: Any, schema: Subschema) -> None:
        if name == self._least_keyword:
            self.least = max(self.least, value)
        elif name == self._most_keyword:
            self.most = tighter(self.most, value)

    def violations(self, op: Operation, name: str, value: Any, schema: Subschema) -> Iterable[Self]:
        return self._size_violations(name, value)

    def _size_violations(self, name: str, value: Any) -> list[Self]:
        if name == self._most_keyword:
            return [self.but(least=max(self.least, value + 1))]
        return [self.but(most=tighter(self.most, value - 1))] if name == self._least_keyword and value else []

    def among(self, payloads: frozenset[Any]) -> list[Self]:
        """The shapes for those of its values that are listed."""
        raise NotImplementedError

    def without(self, payloads: Any) -> Iterable[Self]:
        """The shapes for those of its values that are not listed, the widest first."""
        raise NotImplementedError

    def is_plausible(self, op: Operation) -> bool:
        """Whether it may have a value, judged without looking at nested values."""
        return not 0 <= self.most < self.least


def tighter(most: int, other: int) -> int:
    return max(most, other) if most == UNBOUNDED or other == UNBOUNDED else min(most, other)


def negation(schema: Subschema) -> Subschema:
    if schema is NO_VALUE or not schema.keywords:
        return ANYTHING if schema is NO_VALUE else NO_VALUE
    return Derived("not", schema)


def constant(value: Value) -> Subschema:
    return Derived("is", value)


@final
class Derived(Subschema):
    """A one-keyword schema that the algebra made. Equal ones are interchangeable, which keeps recursion finite."""

    def __init__(self, name: str, value: Any) -> None:
        self._key = (name, value)
        self._hash = hash(self._key)  # or hashing would recurse as deep as they nest
        super().__init__({"enum": {value[0]: frozenset([value[1]])}} if name == "is" else {name: value})

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Derived) and self._key == other._key
