"""A shape is a conjunction of plain conditions on values of one kind. Any schema is a union of shapes.

Each shape knows how to take on a keyword (`restrict`), and the ways in which one of its values can break
a keyword (`violations`). Both may leave valid values out, and neither ever lets an invalid one in. The
algebra changes a shape only while it owns it, and copies it at each branch.
"""

from collections.abc import Iterator
from typing import Any, Self

from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.schema.read.subschema import ANYTHING, NO_VALUE, Subschema
from enforcer.languages.schema.read.values import Value


class Shape:
    """Conditions on values of one kind. Fields are immutable, with class-level defaults, so a copy is cheap."""

    kind = 0
    unless: tuple[Subschema, ...] = ()  # schemas that the value must fail, still to be worked in
    # The size, in characters, items or members.
    least = 0
    most = UNBOUNDED
    size_keywords: tuple[str, ...] = ()

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def but(self, **fields: Any) -> Self:
        twin = self.copy()
        twin.__dict__.update(fields)
        return twin

    def restrict(self, op: Operation, name: str, value: Any, schema: Subschema) -> None:
        if name in self.size_keywords:
            if name.startswith("min"):
                self.least = max(self.least, value)
            else:
                self.most = tighter(self.most, value)

    def violations(self, op: Operation, name: str, value: Any, schema: Subschema) -> Iterator[Self]:
        if name in self.size_keywords:
            if name.startswith("max"):
                yield self.but(least=max(self.least, value + 1))
            elif value:
                yield self.but(most=tighter(self.most, value - 1))

    def among(self, payloads: frozenset[Any]) -> list[Self]:
        """The shapes for those of its values that are listed."""
        raise NotImplementedError

    def without(self, payloads: frozenset[Any]) -> Iterator[Self]:
        """The shapes for those of its values that are not listed, the widest first."""
        raise NotImplementedError

    def is_plausible(self, op: Operation) -> bool:
        """Whether it may have a value, judged without looking at nested values."""
        return not 0 <= self.most < self.least


def tighter(most: int, other: int) -> int:
    return max(most, other) if UNBOUNDED in (most, other) else min(most, other)


def negation(schema: Subschema) -> Subschema:
    if schema is NO_VALUE or not schema.keywords:
        return ANYTHING if schema is NO_VALUE else NO_VALUE
    return Derived("not", schema)


def constant(value: Value) -> Subschema:
    return Derived("is", value)


class Derived(Subschema):
    """A one-keyword schema that the algebra made. Equal ones are interchangeable, which keeps recursion finite."""

    __slots__ = ("_key",)

    def __init__(self, name: str, value: Any) -> None:
        self._key = (name, value)
        super().__init__({"enum": {value[0]: frozenset([value[1]])}} if name == "is" else {name: value})

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Derived) and self._key == other._key
