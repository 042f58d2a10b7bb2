"""Reduces a conjunction of schemas to a union of shapes, one level of nesting at a time.

Every keyword narrows the same shape, so none can be overlooked beside another. `allOf` and `$ref` apply in
turn and `anyOf` branches. A negation is pushed down to the keywords as written, and never complements a
shape: a shape may have been narrowed, and its complement would then be too wide.
"""

# mypyc: schema

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final, final

from enforcer.engine.kinds import ALL_KINDS, ARRAY, CONTAINERS, KINDS, NUMBER, OBJECT, STRING
from enforcer.engine.regular.translate import Reading
from enforcer.engine.regular.wordsets import word_set
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.languages.schema.algebra.array_shapes import ArrayShape
from enforcer.languages.schema.algebra.object_shapes import ObjectShape, member_schemas, members_of
from enforcer.languages.schema.algebra.overlap import rivals_of
from enforcer.languages.schema.algebra.scalar_shapes import (
    NumberShape,
    ScalarShape,
    StringShape,
    WordShape,
)
from enforcer.languages.schema.algebra.shapes import Shape, negation
from enforcer.languages.schema.read.subschema import (
    ANYTHING,
    INTEGER,
    NO_VALUE,
    Location,
    Subschema,
    kinds_of,
    resolved,
)

# Combining branches keeps this many shapes, or as many as one keyword lists if that is more.
MOST_SHAPES: Final = 128
# Ways to fail a schema overlap, so they all stay alive together, and each may nest more of them.
MOST_FAILURES: Final = 24
_DISJOINT_DEPTH: Final = 3

_REFERENCES: Final = ("$ref", "$dynamicRef", "$recursiveRef")
_DEPENDENCIES: Final = ("dependencies", "dependentRequired", "dependentSchemas")
_LOGIC: Final = frozenset(
    {*_REFERENCES, *_DEPENDENCIES, "allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "none of", "not taken"}
)
_UNEVALUATED: Final = {OBJECT: "unevaluatedProperties", ARRAY: "unevaluatedItems"}

# One subschema for each bare type, so that all such schemas share a node.
_OF_TYPE: Final = [Subschema({"type": kinds}) for kinds in range(2 * INTEGER)]

Conjunction = tuple[Subschema, ...]


def conjunction(schemas: Iterable[Subschema]) -> Conjunction:
    """Normalize schemas by dropping repeats, empty ones and bare references, so that equal conjunctions look alike."""
    found: dict[Subschema, None] = {}
    for schema in schemas:
        keywords = schema.keywords
        if "$ref" in keywords:
            schema = resolved(schema)
            keywords = schema.keywords
        if len(keywords) == 1 and keywords.get("type"):
            found[_OF_TYPE[keywords["type"]]] = None
        elif keywords:
            found[schema] = None
    return tuple(found)


def possible_kinds(schemas: Iterable[Subschema]) -> int:
    kinds = ALL_KINDS
    for schema in schemas:
        kinds &= kinds_of(schema)
    return kinds


def _blank(kind: int) -> Shape:
    """The shape of all the values of a kind."""
    if kind & CONTAINERS:
        return ObjectShape() if kind == OBJECT else ArrayShape()
    return StringShape() if kind == STRING else NumberShape() if kind == NUMBER else WordShape(kind)


def _width(name: str, value: Any) -> int:
    """The number of values or options that a keyword lists."""
    return sum(map(len, value.values())) if name == "enum" else len(value) if name.endswith("Of") else 0


def _conditional(shape: Shape, cases: list[Shape]) -> list[Shape]:
    """Makes no key wait for one that only a condition requires, since the condition may be met later in the text."""
    return [case.but(leading=shape.leading) for case in cases] if isinstance(shape, ObjectShape) else cases


# The keywords at which shapes were dropped, each with the place of its schema.
Cuts = set[tuple[Location | None, str]]


@final
class _Reduced:
    def __init__(self, shapes: list[Any], is_partial: bool) -> None:
        self.shapes = shapes
        self.is_partial = is_partial  # some were dropped


def _reduced_bytes(_: object, reduced: _Reduced) -> int:
    return 150 + sum([400 + 50 * len(shape.only or ()) for shape in reduced.shapes])


_OWN_SCALARS: Final = Table[tuple[Conjunction, int], _Reduced](_reduced_bytes, is_shared=False)
_SHARED_SCALARS: Final = Table[tuple[Conjunction, int], _Reduced](_reduced_bytes, is_shared=True)


@final
class Algebra:
    """Reduces schemas to shapes within one operation. It adds to `cuts`, and caches scalars for their owner."""

    def __init__(self, op: Operation, cuts: Cuts, is_shared: bool) -> None:
        self._op, self._cuts, self._table = op, cuts, _SHARED_SCALARS if is_shared else _OWN_SCALARS
        self._cut_count = 0
        self._annotating = 0  # how many enclosing schemas have an `unevaluated` keyword

    def shapes(self, schemas: Conjunction, kind: int) -> list[Any]:
        """The values of one kind that meet all the schemas."""
        return self._reduce(schemas, kind) if kind & CONTAINERS else self._scalars(schemas, kind).shapes

    def _scalars(self, schemas: Conjunction, kind: int) -> _Reduced:
        found = self._table.get(self._op, (schemas, kind))
        if found is None:
            before, shapes = self._cut_count, self._reduce(schemas, kind)
            found = self._table.keep(self._op, (schemas, kind), _Reduced(shapes, self._cut_count > before))
        return found

    def _reduce(self, schemas: Conjunction, kind: int) -> list[Shape]:
        shapes = [_blank(kind)]
        for schema in schemas:
            shapes = self._meet(shapes, schema)
        if any(shape.unless for shape in shapes):
            shapes = self._settle(shapes)
        objects = [shape for shape in shapes if isinstance(shape, ObjectShape)]
        if any(len(shape.wanted) > 1 and shape.most >= 0 for shape in objects):
            shapes = self._branch([shape.fitted(self._op) for shape in objects], MOST_SHAPES, schemas[0].place, "not")
        return [shape for shape in shapes if shape.is_plausible(self._op)]

    def _meet(self, shapes: list[Shape], schema: Subschema) -> list[Shape]:
        """Narrow `shapes`, which are all of one kind and may be changed in place, to what meets a schema."""
        if not shapes or not kinds_of(schema) & shapes[0].kind:
            return []
        closing = schema.keywords.get(_UNEVALUATED.get(shapes[0].kind, ""))
        self._op.descend()
        try:
            return self._meet_keywords(shapes, schema) if closing is None else self._close(shapes, schema, closing)
        finally:
            self._op.ascend()

    def _close(self, shapes: list[Any], schema: Subschema, closing: Subschema) -> list[Shape]:
        """Meet a schema whose `unevaluated` keyword is `closing`."""
        found: list[Any] = []
        self._annotating += 1
        for shape in shapes:  # the keyword sees only what its own schema evaluated
            results: list[Any] = self._meet_keywords([shape.but(evaluated=())], schema)
            for result in results:
                seen = result.evaluated
                result.close(closing)
                if _UNEVALUATED[result.kind] in schema.foreign:
                    result.evaluated = (*shape.evaluated, *seen)
                found.append(result)
        self._annotating -= 1
        return found

    def _meet_keywords(self, shapes: list[Shape], schema: Subschema) -> list[Shape]:
        self._op.spend(20 * len(shapes))
        for name, value in schema.keywords.items():
            if self._annotating and name in schema.foreign and shapes and shapes[0].kind & CONTAINERS:
                shapes = self._meet_unseen(shapes, name, schema)
            elif name not in _LOGIC:
                for shape in shapes:
                    shape.restrict(self._op, name, value, schema)
            elif name in _REFERENCES or name == "allOf":
                for part in value if name == "allOf" else [value]:
                    shapes = self._meet(shapes, part)
            elif name == "not":
                for shape in shapes:
                    shape.unless += (value,)
            elif name in _DEPENDENCIES:
                shapes = self._meet_dependencies(shapes, name, value, schema)
            else:
                cases = [self._cases(shape, name, value, schema) for shape in shapes]
                shapes = self._branch(cases, max(MOST_SHAPES, 2 * _width(name, value)), schema.place, name)
        return shapes

    def _meet_dependencies(self, shapes: list[Any], name: str, value: Any, schema: Subschema) -> list[Shape]:
        for key, needed in value.items() if shapes and shapes[0].kind == OBJECT else ():
            ways = [self._depending(shape, key, needed) for shape in shapes]
            shapes = self._branch(ways, MOST_SHAPES, schema.place, name)
        return shapes

    def _meet_unseen(self, shapes: list[Any], name: str, schema: Subschema) -> list[Any]:
        """Apply a keyword that a validator may ignore, and which therefore evaluates nothing."""
        helpers = {"if": ("then", "else"), "contains": ("minContains", "maxContains")}.get(name, ())
        alone = Subschema({key: value for key, value in schema.keywords.items() if key == name or key in helpers})
        cases = [(shape, self._meet_keywords([shape.copy()], alone)) for shape in shapes]
        return [found.but(evaluated=shape.evaluated) for shape, results in cases for found in results]

    def _branch(self, cases: Sequence[Iterable[Shape]], most: int, place: Location | None, name: str) -> list[Shape]:
        """The plausible cases, taking turns among the shapes that they came from, up to the limit."""
        found: list[Shape] = []
        limit, sources = max(most, len(cases)), [iter(own) for own in cases]
        while sources:
            turns = [(source, next(source, None)) for source in sources]
            for _, shape in turns:
                if shape is not None and self._is_plausible(shape):
                    if len(found) == limit:
                        self._cuts.add((place, name))
                        self._cut_count += 1
                        return found
                    found.append(shape)
            sources = [source for source, shape in turns if shape is not None]
        return found

    def _cases(self, shape: Shape, name: str, value: Any, schema: Subschema) -> Iterable[Shape]:
        """The shapes into which a branching keyword splits one. They are made only as they are taken."""
        if name in ("enum", "const"):
            return shape.among(value.get(shape.kind, frozenset()))
        if name == "not taken" and shape.kind == STRING:
            return self._without(shape, value.strings)
        if name in ("none of", "not taken"):
            listed = value if name == "none of" else value.others
            return self._without(shape, frozenset([payload for kind, payload in listed if kind == shape.kind]))
        if name == "if":
            return self._outcomes(shape, value, schema)
        options = [option for option in value if kinds_of(option) & shape.kind]
        required = shape.required if isinstance(shape, ObjectShape) else ()
        overlaps = rivals_of(options, shape.kind, required) if name == "oneOf" else [[]] * len(options)
        each = self._options(shape, options, overlaps, schema)
        return itertools.chain(each, self._together(shape, options, schema)) if name == "anyOf" else each

    def _outcomes(self, shape: Shape, condition: Subschema, schema: Subschema) -> Iterator[Shape]:
        then, otherwise = schema.keywords.get("then", ANYTHING), schema.keywords.get("else", ANYTHING)
        if not self._annotating and not then.keywords and not otherwise.keywords:
            yield shape
            return
        holding = self._meet([shape.copy()], condition)
        if isinstance(shape, ObjectShape):  # a condition declares no keys
            holding = [found.but(declared=shape.declared) for found in holding]
        yield from _conditional(shape, self._meet(holding, then))
        if not then.keywords and not self._annotating:  # a value that meets `else` is valid either way
            failing = [shape.copy()]
        else:
            failing = self._settle([shape.failing((condition,))])
        yield from _conditional(shape, self._meet(failing, otherwise))

    def _options(
        self, shape: Shape, options: list[Subschema], overlaps: list[list[Subschema]], union: Subschema
    ) -> Iterator[Shape]:
        for index, rivals in enumerate(overlaps):
            self._op.spend(len(rivals))
            yield from self._option(shape.failing(tuple(rivals)), options[index], union)

    def _together(self, shape: Shape, options: list[Subschema], union: Subschema) -> Iterator[Shape]:
        """Under an `unevaluated` keyword, every option of an `anyOf` that holds counts as having evaluated."""
        for size in range(2, len(options) + 1 if self._annotating else 0):
            for chosen in itertools.combinations(options, size):
                yield from self._option(shape, Subschema({"allOf": chosen}), union)

    def _option(self, shape: Shape, option: Subschema, union: Subschema) -> list[Shape]:
        found: list[Any] = self._meet([shape.copy()], option)
        if isinstance(shape, ObjectShape):
            return [branch.as_branch_of(shape, union.keywords.get("properties", ())) for branch in found]
        return found

    def _depending(self, shape: ObjectShape, key: str, needed: Subschema) -> list[Shape]:
        if not self._annotating and needed.keywords.keys() <= {"required"}:
            if set(shape.required).issuperset(needed.keywords.get("required", ())):
                return [shape]
        return [shape.lacking(key), *_conditional(shape, self._meet([shape.having(key)], needed))]

    def _without(self, shape: Shape, payloads: Any) -> Iterable[Shape]:
        if not payloads:
            return [shape.copy()]
        if isinstance(shape, ObjectShape):
            return shape.differing(payloads, self.plentiful_keys(shape)[:1])
        if shape.kind == STRING and isinstance(payloads, frozenset):
            payloads = word_set(payloads)
        return shape.without(payloads)

    def plentiful_keys(self, shape: ObjectShape) -> list[str]:
        """The keys that can take more values than any output could use up."""
        return [key for key in shape.names() if self._is_plentiful(conjunction(shape.schemas_for(self._op, key)))]

    def _is_plentiful(self, schemas: Conjunction) -> bool:
        op, kinds = self._op, possible_kinds(schemas) & ~CONTAINERS
        return any(shape.is_plentiful(op) for kind in KINDS if kinds & kind for shape in self.shapes(schemas, kind))

    def _is_plausible(self, shape: Shape) -> bool:
        if isinstance(shape, ObjectShape):
            self._op.spend(2 * len(shape.required) * len(shape.layers))
            for key in shape.required:
                schemas = shape.schemas_for(self._op, key)
                if (len(schemas) > 1 or (schemas and schemas[0] is NO_VALUE)) and self._is_empty(conjunction(schemas)):
                    return False
        return shape.is_plausible(self._op)

    def _is_empty(self, schemas: Conjunction) -> bool:
        """Whether a shape surely has no value. Containers are not looked into, so this cannot recurse."""
        kinds = possible_kinds(schemas)
        negated = {resolved(schema.keywords["not"]) for schema in schemas if "not" in schema.keywords}
        if negated and not negated.isdisjoint(schemas):
            return True
        return not kinds & CONTAINERS and not any(self.shapes(schemas, kind) for kind in KINDS if kinds & kind)

    def _settle(self, shapes: list[Shape]) -> list[Shape]:
        """Work in the schemas that each shape must fail, one of them for all shapes at a time."""
        settled: list[Shape] = []
        while shapes:
            cases: list[Iterable[Shape]] = []
            blamed = ANYTHING
            for shape in shapes:
                pending = list(shape.unless)
                self._op.spend(10 + len(pending))
                while pending and self._is_disjoint(shape, pending[-1], _DISJOINT_DEPTH):
                    pending.pop()
                shape = shape.copy()
                shape.unless = tuple(pending[:-1])
                if pending:
                    blamed = pending[-1]
                    cases.append(self._violations(shape, blamed))
                else:
                    settled.append(shape)
            outer: Location | None = None
            name = ""
            if blamed.place is not None and blamed.place[0] is not None:
                outer, name = blamed.place[0], blamed.place[1][0]
            shapes = self._branch(cases, MOST_FAILURES, outer, name)
        return settled

    def _violations(self, shape: Shape, schema: Subschema) -> Iterator[Shape]:
        """Shapes that fail `schema`. What a failed schema evaluated or declared does not count."""
        for found in self._failures(shape, schema):
            self._op.spend(50)
            if isinstance(shape, ObjectShape):
                found = found.but(declared=shape.declared, leading=shape.leading)
            yield found.but(evaluated=shape.evaluated) if isinstance(shape, (ObjectShape, ArrayShape)) else found

    def _failures(self, shape: Shape, schema: Subschema) -> Iterator[Shape]:
        # A missing key is how a value usually fails, so those cases come first and are the last to be dropped.
        for name, value in sorted(schema.keywords.items(), key=lambda keyword: keyword[0] != "required"):
            if name in schema.foreign:
                continue
            if name not in _LOGIC:
                yield from shape.violations(self._op, name, value, schema)
                if name == "propertyNames" and isinstance(shape, ObjectShape):
                    for key in self._known_names(shape, negation(value)):
                        yield shape.having(key)
            elif name in _REFERENCES or name == "allOf":
                for part in value if name == "allOf" else [value]:
                    yield shape.failing((part,))
            elif name in ("enum", "const"):
                yield from self._without(shape, value.get(shape.kind))
            elif name == "not":
                yield from self._meet([shape.copy()], value)
            elif name in ("anyOf", "oneOf"):
                yield shape.failing(tuple(value))
                for first, second in itertools.combinations(value, 2) if name == "oneOf" else ():
                    self._op.spend(10)
                    yield from self._meet(self._meet([shape.copy()], first), second)
            elif name == "if":
                if "then" in schema.keywords:
                    yield from self._meet([shape.failing((schema.keywords["then"],))], value)
                if "else" in schema.keywords:
                    yield shape.failing((schema.keywords["else"], value))
            elif name in _DEPENDENCIES and isinstance(shape, ObjectShape):
                for key, needed in value.items():
                    yield shape.having(key).failing((needed,))

    def _known_names(self, shape: ObjectShape, schema: Subschema) -> list[str]:
        """The keys that meet a schema, among those that it lists or the shape names."""
        strings = self.shapes(conjunction([schema]), STRING)
        lists = [list(shape.names()) if one.only is None else sorted(one.only) for one in strings]
        return [key for one, keys in zip(strings, lists, strict=True) for key in keys if one.accepts(self._op, key)]

    def _is_disjoint(self, shape: Shape, schema: Subschema, depth: int) -> bool:
        """Whether surely no value of the shape meets the schema. That is usual, and saves splitting the shape."""
        if not kinds_of(schema) & shape.kind:
            return True
        self._op.spend(10)
        self._op.descend()
        try:
            return self._misses(shape, schema, depth)
        finally:
            self._op.ascend()

    def _misses(self, shape: Shape, schema: Subschema, depth: int) -> bool:
        if isinstance(shape, ScalarShape) and shape.misses(self._op, schema):
            return True
        if isinstance(shape, ArrayShape) and depth and self._items_differ(shape, schema, depth):
            return True
        if isinstance(shape, ObjectShape) and depth and self._members_differ(shape, schema, depth):
            return True
        keywords = schema.keywords
        unions = [[part] for part in (*keywords.get("allOf", ()), *filter(None, [keywords.get("$ref")]))]
        unions += [keywords[name] for name in ("anyOf", "oneOf") if name in keywords]
        return any(all(self._is_disjoint(shape, option, depth) for option in union) for union in unions)

    def _members_differ(self, shape: ObjectShape, schema: Subschema, depth: int) -> bool:
        """Whether some key that one side requires can have no value that suits both."""
        members = members_of(schema)
        for key in dict.fromkeys((*shape.required, *schema.keywords.get("required", ()))):
            theirs = member_schemas(self._op, members, key, Reading.BOTH)
            if self._differ(shape.schemas_for(self._op, key), theirs, depth):
                return True
        return False

    def _items_differ(self, shape: ArrayShape, schema: Subschema, depth: int) -> bool:
        least, items = schema.keywords.get("minItems", 0), schema.keywords.get("items")
        if 0 <= shape.most < least or schema.keywords.get("maxItems", shape.least) < shape.least:
            return True
        is_uniform = isinstance(items, Subschema) and "prefixItems" not in schema.keywords
        return is_uniform and max(least, shape.least) > 0 and self._differ(shape.schemas_at(0), [items], depth)

    def _differ(self, our_schemas: list[Any], their_schemas: list[Any], depth: int) -> bool:
        ours, theirs = conjunction(our_schemas), conjunction(their_schemas)
        kinds = possible_kinds(ours + theirs)
        self._op.spend(10 + 2 * len(ours))
        if not kinds or not theirs or ours == theirs:
            return not kinds
        if any(resolved(one.keywords["not"]) in theirs for one in ours if "not" in one.keywords):
            return True
        for kind in KINDS:
            for value in self._outline(ours, kind) if kinds & kind else []:
                if not any(self._is_disjoint(value, other, depth - 1) for other in theirs):
                    return False
        return True

    def _outline(self, schemas: Conjunction, kind: int) -> list[Shape]:
        """Shapes that cover all the values which the schemas will be allowed."""
        if not kind & CONTAINERS:
            exact = self._scalars(schemas, kind)
            if not exact.is_partial:
                return exact.shapes
        shapes = [_blank(kind)]
        for schema in schemas:  # only keywords that do not branch, so that nothing is dropped or looked into
            for name, value in schema.keywords.items():
                if name not in _LOGIC:
                    shapes[0].restrict(self._op, name, value, schema)
        return shapes
