"""The shape of arrays."""

# mypyc: schema

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, final

from enforcer.engine.kinds import ARRAY
from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.schema.algebra.shapes import Derived, Shape, constant, negation, tighter
from enforcer.languages.schema.read.subschema import ANYTHING, NO_VALUE, Subschema
from enforcer.languages.schema.read.values import Value


class Slots(NamedTuple):
    """A schema for each of the first items, and one for all the others."""

    first: tuple[Subschema, ...]
    rest: Subschema = ANYTHING


class Contains(NamedTuple):
    """How many of the items from `start` on must match a schema."""

    schema: Subschema
    least: int
    most: int = UNBOUNDED
    start: int = 0


@final
class ArrayShape(Shape):
    def __init__(self) -> None:
        super().__init__(ARRAY, "minItems", "maxItems")
        self.layers: tuple[Slots, ...] = ()
        self.contains: tuple[Contains, ...] = ()
        self.unique = False
        # For `unevaluatedItems`: counts of first items (UNBOUNDED for all), and `contains` schemas.
        self.evaluated: tuple[int | Subschema, ...] = ()

    def copy(self) -> "ArrayShape":
        twin = ArrayShape()
        self._copy_common(twin)
        twin.layers, twin.contains, twin.unique = self.layers, self.contains, self.unique
        twin.evaluated = self.evaluated
        return twin

    def prefix_length(self) -> int:
        """The index from which `schemas_at` gives the same schemas."""
        return max((len(first) for first, _ in self.layers), default=0)

    def schemas_at(self, index: int) -> list[Subschema]:
        return [first[index] if index < len(first) else rest for first, rest in self.layers]

    def restrict(self, op: Operation, name: str, value: Any, schema: Subschema) -> None:
        if slots := _slots(name, value, schema):
            self.layers += (slots,)
            self.evaluated += (len(value) if isinstance(value, list) else UNBOUNDED,)
        elif name == "contains":
            counts = schema.keywords.get("minContains", 1), schema.keywords.get("maxContains", UNBOUNDED)
            if "minContains" in schema.foreign:
                counts = max(counts[0], 1), counts[1]
            self.contains += (Contains(value, *counts),)
            self.evaluated += () if "prefixItems" in schema.foreign else (value,)
        elif name == "uniqueItems":
            self.unique = True
        else:
            super().restrict(op, name, value, schema)

    def close(self, schema: Subschema) -> None:
        """Apply `unevaluatedItems`."""
        if UNBOUNDED not in self.evaluated:
            count = max((entry for entry in self.evaluated if isinstance(entry, int)), default=0)
            matched = tuple(entry for entry in self.evaluated if not isinstance(entry, int))
            self.layers += (Slots((ANYTHING,) * count, Derived("anyOf", (schema, *matched)) if matched else schema),)
        self.evaluated = (UNBOUNDED,)

    def violations(self, op: Operation, name: str, value: Any, schema: Subschema) -> Iterator["ArrayShape"]:
        if slots := _slots(name, value, schema):
            for index, item in enumerate(slots.first):
                if item.keywords:
                    yield self._with_item(index, negation(item))
            start = len(slots.first)
            if slots.rest is NO_VALUE:
                yield self.but(least=max(self.least, start + 1))
            elif slots.rest.keywords:
                yield self.but(contains=(*self.contains, Contains(negation(slots.rest), 1, start=start)))
        elif name == "contains":
            counts = {key: count for key, count in schema.keywords.items() if key not in schema.foreign}
            if least := counts.get("minContains", 1):
                yield self.but(contains=(*self.contains, Contains(value, 0, least - 1)))
            if "maxContains" in counts:
                yield self.but(contains=(*self.contains, Contains(value, counts["maxContains"] + 1)))
        else:
            yield from self._size_violations(name, value)

    def _with_item(self, index: int, schema: Subschema) -> "ArrayShape":
        return self.but(layers=(*self.layers, Slots((*[ANYTHING] * index, schema))), least=max(self.least, index + 1))

    def among(self, payloads: frozenset[Any]) -> list["ArrayShape"]:
        found = []
        for items in sorted(payloads, key=repr):
            layers, size = (*self.layers, Slots(tuple(map(constant, items)))), len(items)
            found.append(self.but(layers=layers, least=max(self.least, size), most=tighter(self.most, size)))
        return found

    def without(self, payloads: Any) -> Iterator["ArrayShape"]:
        """The shapes of the arrays that differ from the listed ones: at the first item, or the second, and so on."""
        queue = deque([(self, 0, sorted(payloads, key=repr))])
        while queue:
            shape, index, rivals = queue.popleft()
            groups: dict[Value, list[Any]] = {}
            for rival in rivals:
                if len(rival) > index:
                    groups.setdefault(rival[index], []).append(rival)
            yield shape._with_item(index, Derived("none of", frozenset(groups)))
            if all(len(rival) > index for rival in rivals):
                yield shape.but(most=tighter(shape.most, index))
            queue += [(shape._with_item(index, constant(item)), index + 1, group) for item, group in groups.items()]


def _slots(name: str, value: Any, schema: Subschema) -> Slots | None:
    if name == "prefixItems" or (name == "items" and isinstance(value, list)):
        return Slots(tuple(value))
    if name == "additionalItems" and isinstance(schema.keywords.get("items"), list):
        return Slots((ANYTHING,) * len(schema.keywords["items"]), value)
    if name == "items":
        skipped = () if "prefixItems" in schema.foreign else schema.keywords.get("prefixItems", ())
        return Slots((ANYTHING,) * len(skipped), value)
    return None
