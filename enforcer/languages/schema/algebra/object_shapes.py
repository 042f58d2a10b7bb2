"""The shape of objects."""

# mypyc: schema

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Final, NamedTuple, final

from enforcer.engine.kinds import OBJECT
from enforcer.engine.regular.search import matches
from enforcer.engine.regular.terms import EVERYTHING, UNBOUNDED, Term, both, complement, either
from enforcer.engine.regular.translate import Reading, search
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.schema.algebra.shapes import Derived, Shape, constant, negation, tighter
from enforcer.languages.schema.read.subschema import ANYTHING, NO_VALUE, Subschema
from enforcer.languages.schema.read.values import Value

_NONE: Final[dict[str, Subschema]] = {}
_MEMBER_KEYWORDS: Final = ("properties", "patternProperties", "additionalProperties")


class Members(NamedTuple):
    """`properties`, `patternProperties` and `additionalProperties` of one schema, which only make sense together."""

    named: dict[str, Subschema]
    patterns: dict[str, Subschema] = _NONE
    rest: Subschema | None = None


def members_of(schema: Subschema) -> Members:
    keywords = schema.keywords
    named, patterns = keywords.get("properties", _NONE), keywords.get("patternProperties", _NONE)
    return Members(named, patterns, keywords.get("additionalProperties"))


def member_schemas(op: Operation, members: Members, key: str, reading: Reading = Reading.EITHER) -> list[Subschema]:
    """The schemas that may apply to a key or, with the other reading, those that surely do."""
    named, patterns, rest = members
    found = [named[key]] if key in named else []
    covered = bool(found)
    for pattern, schema in patterns.items():
        if matches(op, search(op, pattern, reading), key):
            found.append(schema)
        covered = covered or matches(op, search(op, pattern, reading.negated()), key)
    if not covered and rest is not None:
        found.append(rest)
    return found


class Wanted(NamedTuple):
    """A key and a value that some member with no name in the shape must have."""

    key: Term
    key_schema: Subschema
    value: Subschema


def _joined(op: Operation, first: Wanted, second: Wanted) -> Wanted:
    key_schema = Derived("allOf", (first.key_schema, second.key_schema))
    value = Derived("allOf", (first.value, second.value))
    return Wanted(both(op, [first.key, second.key]), key_schema, value)


@final
class ObjectShape(Shape):
    def __init__(self) -> None:
        super().__init__(OBJECT, "minProperties", "maxProperties")
        self.layers: tuple[Members, ...] = ()
        self.declared: tuple[dict[str, Subschema], ...] = ()  # the `properties` that set the order of keys
        self.required: tuple[str, ...] = ()
        self.leading: tuple[str, ...] = ()  # the required keys that later ones wait for; see `as_branch_of`
        self.key_schemas: tuple[Subschema, ...] = ()
        self.wanted: tuple[Wanted, ...] = ()
        self.evaluated: tuple[Members, ...] = ()  # for `unevaluatedProperties`

    def copy(self) -> "ObjectShape":
        twin = ObjectShape()
        self._copy_common(twin)
        twin.layers, twin.declared, twin.evaluated = self.layers, self.declared, self.evaluated
        twin.required, twin.leading = self.required, self.leading
        twin.key_schemas, twin.wanted = self.key_schemas, self.wanted
        return twin

    def schemas_for(self, op: Operation, key: str) -> list[Subschema]:
        found: list[Subschema] = []
        for layer in self.layers:
            if layer.patterns:
                found += member_schemas(op, layer, key)
            elif (schema := layer.named.get(key, layer.rest)) is not None:
                found.append(schema)
        return found

    def names(self) -> dict[str, None]:
        """The keys that it mentions, the declared ones first."""
        return dict.fromkeys(itertools.chain(*self.declared, self.required, *[layer.named for layer in self.layers]))

    def restrict(self, op: Operation, name: str, value: Any, schema: Subschema) -> None:
        if name in _MEMBER_KEYWORDS:
            if name == "properties":
                self.declared += (value,)
            if name == next(first for first in _MEMBER_KEYWORDS if first in schema.keywords):
                members = members_of(schema)
                self.layers += (members,)
                self.evaluated += (members,)
        elif name == "required":
            self.required += tuple(value)
            self.leading += tuple(value)
        elif name == "propertyNames":
            self.key_schemas += (value,)
        else:
            super().restrict(op, name, value, schema)

    def close(self, schema: Subschema) -> None:
        """Apply `unevaluatedProperties`."""
        if all(members.rest is None for members in self.evaluated):
            named = {name: ANYTHING for members in self.evaluated for name in members.named}
            patterns = {pattern: ANYTHING for members in self.evaluated for pattern in members.patterns}
            self.layers += (Members(named, patterns, schema),)
        self.evaluated = (Members(_NONE, _NONE, ANYTHING),)

    def as_branch_of(self, trunk: "ObjectShape", shared_keys: Iterable[str]) -> "ObjectShape":
        """This option of a union, in which only the keys that it alone declares are added to the leading ones.

        A key that all options share is optional to the model. If it led in one, to skip it would rule that one out.
        """
        if len(self.leading) == len(trunk.leading):
            return self
        own = set().union(*self.declared[len(trunk.declared) :]).difference(shared_keys, *trunk.declared)
        return self.but(leading=(*trunk.leading, *filter(own.__contains__, self.leading[len(trunk.leading) :])))

    def having(self, key: str, schema: Subschema = ANYTHING) -> "ObjectShape":
        return self.but(layers=(*self.layers, Members({key: schema})), required=(*self.required, key))

    def lacking(self, key: str) -> "ObjectShape":
        return self.but(layers=(*self.layers, Members({key: NO_VALUE})))

    def violations(self, op: Operation, name: str, value: Any, schema: Subschema) -> Iterator["ObjectShape"]:
        if name == "required":
            for key in value:
                if key not in self.required:
                    yield self.lacking(key)
        elif name == "properties":
            for key, item in value.items():
                if item.keywords:
                    yield self.having(key, negation(item))
        elif name == "patternProperties":
            for pattern, item in value.items():
                yield from self._with_a_member(op, search(op, pattern, Reading.BOTH), _NONE, negation(item))
        elif name == "additionalProperties":
            named, patterns, _ = members_of(schema)
            matched = either(op, [search(op, pattern, Reading.EITHER) for pattern in patterns])
            yield from self._with_a_member(op, complement(op, matched), named, negation(value))
        elif name == "propertyNames":
            yield self.but(wanted=(*self.wanted, Wanted(EVERYTHING, negation(value), ANYTHING)))
        else:
            yield from self._size_violations(name, value)

    def _with_a_member(
        self, op: Operation, key: Term, but_not: Iterable[str], value: Subschema
    ) -> Iterator["ObjectShape"]:
        if value is NO_VALUE:
            return
        others = dict.fromkeys(but_not, ANYTHING)
        if not any(layer.rest is NO_VALUE and not layer.patterns for layer in self.layers):
            wanted = tuple(dict.fromkeys((*self.wanted, Wanted(key, ANYTHING, value))))
            yield self.but(layers=(*self.layers, Members(others)), wanted=wanted)
        for name in self.names():
            if name not in others and matches(op, key, name):
                yield self.having(name, value)

    def fitted(self, op: Operation) -> Iterator["ObjectShape"]:
        """The shapes in which the wanted members fit: with a key each or, lacking room, sharing in every way."""
        room = len(self.wanted) if self.most == UNBOUNDED else self.most - len(set(self.required))
        if not 0 < room < len(self.wanted):
            yield self
            return
        # The groups of the first so many wanted members, and the group that the next one joins.
        stack: list[tuple[tuple[Wanted, ...], int, int]] = [((), 0, 0)]
        while stack:
            groups, done, index = stack.pop()
            op.spend(20)
            member = self.wanted[done] if index == len(groups) else _joined(op, groups[index], self.wanted[done])
            groups = (*groups[:index], member, *groups[index + 1 :])
            if done + 1 == len(self.wanted):
                yield self.but(wanted=groups)
                continue
            stack += [(groups, done + 1, joining) for joining in range(len(groups) - 1, -1, -1)]
            if len(groups) < room:
                stack.append((groups, done + 1, len(groups)))

    def among(self, payloads: frozenset[Any]) -> list["ObjectShape"]:
        found = []
        for members in sorted(map(_in_order, payloads), key=repr):
            named = {key: constant(value) for key, value in members.items()}
            layers, most = (*self.layers, Members(named, _NONE, NO_VALUE)), tighter(self.most, len(named))
            found.append(self.but(layers=layers, required=(*self.required, *named), most=most))
        return found

    def without(self, payloads: Any) -> Iterator["ObjectShape"]:
        return self.differing(payloads, [])

    def differing(self, payloads: frozenset[Any], first: list[str]) -> Iterator["ObjectShape"]:
        """The shapes of the objects that differ from the listed ones: at one key, or else at the next."""
        listed = sorted(map(_in_order, payloads), key=repr)
        keys = list(dict.fromkeys([*first, *[key for rival in listed for key in rival]]))
        queue = deque([(self, 0, listed)])
        while queue:
            shape, index, rivals = queue.popleft()
            if index == len(keys):
                yield shape.but(least=max(shape.least, len(rivals[0]) + 1))
                continue
            key = keys[index]
            groups: dict[Value | None, list[dict[str, Value]]] = {}
            for rival in rivals:
                groups.setdefault(rival.get(key), []).append(rival)
            yield shape.having(key, Derived("none of", frozenset(filter(None, groups))))
            if None not in groups:
                yield shape.lacking(key)
            for value, group in groups.items():
                queue.append((shape.having(key, constant(value)) if value else shape.lacking(key), index + 1, group))


def _in_order(members: frozenset[tuple[str, Value]]) -> dict[str, Value]:
    return dict(sorted(members, key=lambda member: member[0]))
