"""Checks every subschema that the root can reach, once and at compile time, so that errors come with their place."""

# mypyc: schema

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Final, final

from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.engine.regular.source import Source
from enforcer.engine.regular.translate import Reading, search
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.schema.read import references
from enforcer.languages.schema.read.dialect_context import check_respelled, require_flagged
from enforcer.languages.schema.read.dialects import (
    DIALECT_KEYWORDS,
    PROPER_NAMES,
    DialectError,
    Translation,
    as_subschema,
)
from enforcer.languages.schema.read.formats import FORMATS, INTEGER_FORMATS
from enforcer.languages.schema.read.references import Base, Draft
from enforcer.languages.schema.read.subschema import ANYTHING, INTEGER, NO_VALUE, QUOTE, Subschema, Target
from enforcer.languages.schema.read.values import Number, exact, freeze

DEEPEST_SCHEMA: Final = 128
MOST_SUBSCHEMAS: Final = 200_000

TYPES: Final = {"null": NULL, "boolean": BOOLEAN, "number": NUMBER, "string": STRING, "array": ARRAY, "object": OBJECT}
TYPES["integer"] = NUMBER | INTEGER
DEFINITIONS: Final = frozenset({"$defs", "definitions", "defs"})
ANNOTATIONS: Final = frozenset(
    {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment", "nullable"}
    | {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
    | {"contentEncoding", "contentMediaType", "contentSchema", "discriminator", "example"}
)
# In the schema of a type: the checks that no mask can make, a `Decimal`, and a bound that was read from the clock.
UNENFORCED, DECIMAL, CLOCK = "x-unenforced", "x-decimal", "x-clock"
ASKING_NOTHING: Final = ANNOTATIONS | DEFINITIONS | {UNENFORCED, DECIMAL, CLOCK, "x-format"}
_NUMBER_TYPES: Final = (int, float, Decimal)
_SKIP: Final = object()  # from a reader: the keyword asks nothing


@final
class Scope:
    """Where a subschema stands."""

    def __init__(self, base: Base, draft: Draft, depth: int) -> None:
        self.base, self.draft, self.depth = base, draft, depth


@final
class Document:
    def __init__(self, op: Operation, schema: Any, registry: Mapping[str, Any], source: Source | None = None) -> None:
        self._op = op  # a document is read within it, and only its subschemas are kept
        self._schema, self._registry = schema, registry
        self._source = source
        self.quoted: Source | None = None  # the source, if some string is to quote it
        self.unsourced: Subschema | None = None  # the first string that is to quote, if there is no source
        self.unknown: dict[str, Subschema] = {}  # each key that is no keyword, and where it first stands
        self._read: dict[int, Subschema] = {}
        self._targets: dict[tuple[Base, str], Subschema] = {}
        self._dynamic: list[tuple[Subschema, str, str]] = []
        self._referring: list[Subschema] = []
        self.subschemas: list[tuple[Subschema, dict[str, Any], Scope]] = []
        self.translations: dict[Subschema, Translation] = {}  # those that were not read to the letter
        self.or_null: dict[Subschema, Subschema] = {}  # those that `nullable` made unions, with what else they allow
        try:
            draft = references.draft_of(schema, references.DRAFT_2020)
            self.root = self._subschema(schema, None, (), Scope(Base(schema, draft, registry), draft, 0))
        except ValueError as error:
            raise ConstraintError(f"{'#/$schema' if isinstance(schema, dict) else '#'}: {error}") from None
        for part, raw, scope in self.subschemas:  # grows as it goes
            self._fill(part, raw, scope)
        self._check_cycles()
        self._check_dynamic_references()
        if self.translations:
            self._list_translated()
            schemas = [entry[0] for entry in self.subschemas]
            check_respelled(schemas)
            require_flagged(schemas, self.translations, self.or_null)

    def _subschema(self, raw: Any, parent: Subschema | None, path: tuple[Any, ...], scope: Scope) -> Subschema:
        if not isinstance(raw, dict):
            if isinstance(raw, bool):
                return ANYTHING if raw else NO_VALUE
            message = f"a schema must be an object or a boolean, not {_describe(raw)}"
            if isinstance(raw, str | list):
                message += '; a type is written as in {"type": "string"}'
            raise ValueError(message) if parent is None else ConstraintError(f"{parent.pointer(*path)}: {message}")
        found = self._read.get(id(raw))
        if found is None:
            found = self._read[id(raw)] = Subschema({}, (None if parent is None else parent.place, path))
            self.subschemas.append((found, raw, scope))
        return found

    def _fill(self, schema: Subschema, raw: dict[str, Any], scope: Scope) -> None:
        base, draft, depth = scope.base, scope.draft, scope.depth
        keywords, name = schema.keywords, ""
        try:
            if depth > DEEPEST_SCHEMA:
                raise ValueError(f"the schema nests deeper than the limit of {DEEPEST_SCHEMA}")
            if len(self.subschemas) > MOST_SUBSCHEMAS:
                raise ValueError(f"the schema has more subschemas than the limit of {MOST_SUBSCHEMAS:,}")
            if draft.id_keyword in raw and depth and isinstance(raw[draft.id_keyword], str):
                name = draft.id_keyword
                draft = references.draft_of(raw, draft)
                base = Base(raw, draft, base)
            inner = Scope(base, draft, depth + 1)
            members = raw
            if draft.lone_ref and "$ref" in raw:
                if "nullable" in raw:
                    _in_dialect()
                members = {"$ref": raw["$ref"]}
            for name, value in members.items():
                if name == "type" and isinstance(value, str) and value in TYPES:  # the commonest by far
                    keywords[name] = TYPES[value]
                elif (read := _READERS_WITH_DIALECTS.get(name)) is not None:
                    value = read(self, value, schema, name, inner)
                    if value is not _SKIP:
                        keywords[name] = value
                        if name in draft.foreign:
                            schema.foreign += (name,)
                elif name not in ASKING_NOTHING:
                    self.unknown.setdefault(name, schema)
        except ValueError as error:
            if self._fill_translated(schema, raw, scope):
                return
            if isinstance(error, ConstraintError) and "#" in str(error).partition(" ")[0]:
                raise
            raise ConstraintError(f"{schema.pointer(name) if name else schema.pointer()}: {error}") from None
        if len(keywords) == 1 and keywords.get("type"):  # spares the search for a value later
            schema.obvious = True
        if len(raw) > 1 and ("exclusiveMinimum" in raw or "exclusiveMaximum" in raw or "additionalItems" in raw):
            _respell(keywords, raw)

    def _fill_translated(self, schema: Subschema, raw: dict[str, Any], scope: Scope) -> bool:
        """Read a schema again in its dialect, if it has one. So a standard schema pays nothing for dialects."""
        if schema in self.translations:
            return False
        try:
            translation = self.translations[schema] = Translation(raw)
        except DialectError as error:
            raise ConstraintError(f"{schema.pointer(error.keyword)}: {error}") from None
        if not translation.notes and DIALECT_KEYWORDS.isdisjoint(raw):
            return False
        if scope.draft.lone_ref and "$ref" in translation.keywords and raw.get("$ref") is None:
            raise ConstraintError(f"{schema.pointer('ref')}: write `$ref`, which switches off the keywords beside it")
        schema.keywords, schema.foreign = {}, ()
        self._fill(schema, translation.keywords, scope)
        if translation.is_nullable and not _REFUSING_NULL.isdisjoint(schema.keywords):
            others = self.or_null[schema] = Subschema(schema.keywords, schema.place)
            others.foreign = schema.foreign
            schema.keywords, schema.foreign = {"anyOf": [others, Subschema({"type": NULL})]}, ()
        elif translation.is_nullable and "type" in schema.keywords:
            schema.keywords["type"] |= NULL
        else:
            return True
        translation.notes["nullable"] = "null is allowed, whatever the keywords beside it say"
        translation.applied.add("nullable")
        return True

    def _list_translated(self) -> None:
        """List the subschemas as translated. Of a union that `nullable` made, the first option has the keywords."""
        listed = []
        for schema, raw, scope in self.subschemas:
            raw = self.translations[schema].keywords if schema in self.translations else raw
            if schema in self.or_null:
                listed.append((self.or_null[schema], {key: raw[key] for key in raw if key in READERS}, scope))
                self.translations[self.or_null[schema]] = self.translations[schema]
                raw = {key: raw[key] for key in raw if key not in READERS}
            listed.append((schema, raw, scope))
        self.subschemas = listed

    def _reference(self, value: Any, schema: Subschema, name: str, scope: Scope) -> Subschema:
        _expect(value, str, "a string")
        self._referring.append(schema)
        if name != "$ref":
            self._dynamic.append((schema, name, value))
        key = (scope.base, name + value)
        if key not in self._targets:
            target, base, draft = scope.base.lookup(name, value, scope.draft)
            if not isinstance(target, (dict, bool)) and not isinstance(target := as_subschema(target), (dict, bool)):
                raise ValueError(f"{value!r} points to {_describe(target)}, not to a schema")
            document, _, fragment = value.partition("#")
            if base is not scope.base:
                base.name = document
            path = (Target(document or scope.base.name, fragment),)
            self._targets[key] = self._subschema(target, None, path, Scope(base, draft, 0))
        return self._targets[key]

    def _check_cycles(self) -> None:
        """Refuse a reference that comes back to the same value, and a chain of them that is too long."""
        heights: dict[Subschema, int] = {}  # 0 while it is being visited
        for start in self._referring:
            target = start.keywords.get("$ref")
            if len(start.keywords) == 1 and target and not target.in_place():  # the usual case
                continue
            stack = [(start, False)]
            while stack:
                schema, leaving = stack.pop()
                if leaving:
                    heights[schema] = 1 + max([heights[part] for part in schema.in_place()], default=0)
                    if heights[schema] > DEEPEST_SCHEMA:
                        reason = f"references chain deeper than the limit of {DEEPEST_SCHEMA}"
                        raise ConstraintError(f"{schema.pointer()}: {reason}")
                elif schema not in heights:
                    heights[schema] = 0
                    stack.append((schema, True))
                    stack += [(part, False) for part in schema.in_place()]
                elif not heights[schema]:
                    raise ConstraintError(f"{schema.pointer()}: it refers to itself without nesting the value")

    def _check_dynamic_references(self) -> None:
        """Refuse a dynamic reference whose target depends on the way there, since each is resolved once."""
        for schema, name, reference in self._dynamic:
            fragment = reference.partition("#")[2]
            anchor = ("$recursiveAnchor", True) if name == "$recursiveRef" else ("$dynamicAnchor", fragment)
            if _count([self._schema, *self._registry.values()], anchor) > 1:
                reason = "its anchor is defined more than once, so that its target depends on the path to it"
                raise ConstraintError(f"{schema.pointer(name)}: not supported, because {reason}")

    def _one(self, value: Any, schema: Subschema, name: str, scope: Scope) -> Subschema:
        return self._subschema(value, schema, (name,), scope)

    def _list(self, value: Any, schema: Subschema, name: str, scope: Scope) -> list[Subschema]:
        _expect(value, list, "an array of schemas")
        return [self._subschema(item, schema, (name, i), scope) for i, item in enumerate(value)]

    def _items(self, value: Any, schema: Subschema, name: str, scope: Scope) -> Any:
        return (self._list if isinstance(value, list) else self._one)(value, schema, name, scope)

    def _map(self, value: Any, schema: Subschema, name: str, scope: Scope) -> dict[str, Subschema]:
        members: dict[str, Any] = _expect(value, dict, "an object of schemas")
        return {key: self._subschema(item, schema, (name, key), scope) for key, item in members.items()}

    def _pattern(self, value: Any, schema: Subschema, name: str, scope: Scope) -> Any:
        search(self._op, _expect(value, str, "a string"), Reading.BOTH)
        return value

    def _format(self, value: Any, schema: Subschema, name: str, scope: Scope) -> Any:
        if value == "quote" and self._source:
            schema.keywords[QUOTE] = self.quoted = self._source
        elif value == "quote":
            self.unsourced = self.unsourced or schema
        return value if _expect(value, str, "a string") in FORMATS or value in INTEGER_FORMATS else _SKIP

    def _patterns(self, value: Any, schema: Subschema, name: str, scope: Scope) -> dict[str, Subschema]:
        found = self._map(value, schema, name, scope)
        for pattern in found:
            self._pattern(pattern, schema, name, scope)
        return found

    def _dependencies(self, value: Any, schema: Subschema, name: str, scope: Scope) -> dict[str, Subschema]:
        _expect(value, dict, "an object")
        found = {}
        for key, item in value.items():
            if name == "dependentRequired" or (name == "dependencies" and isinstance(item, list)):
                found[key] = Subschema({"required": _names(item)}, (schema.place, (name, key)))
            else:
                found[key] = self._subschema(item, schema, (name, key), scope)
        return found


def _in_dialect(*_: Any) -> None:
    """Raise, so that the schema is read again in its dialect."""
    raise ValueError("it belongs to a dialect")


def _count(documents: list[Any], member: tuple[str, Any]) -> int:
    found = 0
    while documents:
        data = documents.pop()
        if isinstance(data, dict):
            found += data.get(member[0]) == member[1]
            documents += data.values()
        elif isinstance(data, list):
            documents += data
    return found


def _describe(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else repr(value)[:60]


def _expect(value: Any, kind: Any, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"must be {wanted}, not {_describe(value)}")
    return value


def _type(value: Any) -> int:
    kinds = 0
    names = value if isinstance(value, list) else [value]
    for name in names:
        if not isinstance(name, str) or name not in TYPES:
            raise ValueError(f"{_describe(name)} is not a type; the types are {', '.join(TYPES)}")
        kinds |= TYPES[name]
    return kinds & ~INTEGER if "number" in names else kinds


def _enum(values: Any) -> dict[int, frozenset[Any]]:
    listed: list[Any] = _expect(values, list, "an array")
    if listed and all(isinstance(value, str) for value in listed):
        return {STRING: frozenset(listed)}
    by_kind: dict[int, list[Any]] = {}
    for kind, payload in map(freeze, values):
        by_kind.setdefault(kind, []).append(payload)
    return {kind: frozenset(payloads) for kind, payloads in by_kind.items()}


def _names(value: Any) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise ValueError(f"must be an array of strings, not {_describe(value)}")
    return value


def _number(value: Any) -> Number:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {_describe(value)}")
    return exact(_expect(value, _NUMBER_TYPES, "a number"))


def _size(value: Any) -> int:
    number = _number(value)
    if not isinstance(number, int) or number < 0:
        raise ValueError(f"must be a whole number from 0 up, not {_describe(value)}")
    return number


def _step(value: Any) -> Number:
    if _number(value) <= 0:
        raise ValueError(f"must be above 0, not {_describe(value)}")
    return _number(value)


def _plain(read: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda document, value, schema, name, scope: read(value)


_EXCLUSIVE: Final = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_REFUSING_NULL: Final = frozenset(
    {"$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const"}
)


def _respell(keywords: dict[str, Any], raw: dict[str, Any]) -> None:
    """Turn the spellings of draft 4 and OpenAPI, which change a neighbour's meaning, into today's."""
    for bound, exclusive in _EXCLUSIVE.items():
        if raw.get(exclusive) is True and bound in keywords:
            keywords[exclusive] = keywords.pop(bound)
    if not isinstance(keywords.get("items"), list):
        keywords.pop("additionalItems", None)


READERS: Final[dict[str, Callable[..., Any]]] = {
    **dict.fromkeys(("$ref", "$dynamicRef", "$recursiveRef"), Document._reference),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), Document._list),
    **dict.fromkeys(("not", "if", "then", "else", "contains", "propertyNames"), Document._one),
    **dict.fromkeys(("additionalProperties", "additionalItems"), Document._one),
    **dict.fromkeys(("unevaluatedProperties", "unevaluatedItems"), Document._one),
    **dict.fromkeys(("dependencies", "dependentRequired", "dependentSchemas"), Document._dependencies),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _plain(_size)),
    **dict.fromkeys(("minProperties", "maxProperties", "minContains", "maxContains"), _plain(_size)),
    **dict.fromkeys(_EXCLUSIVE, _plain(_number)),
    **dict.fromkeys(_EXCLUSIVE.values(), _plain(lambda value: _SKIP if isinstance(value, bool) else _number(value))),
    "items": Document._items,
    "properties": Document._map,
    "patternProperties": Document._patterns,
    "type": _plain(_type),
    "enum": _plain(_enum),
    "const": _plain(lambda value: _enum([value])),
    "required": _plain(_names),
    "multipleOf": _plain(_step),
    "pattern": Document._pattern,
    "format": Document._format,
    "uniqueItems": _plain(lambda value: _expect(value, bool, "true or false") or _SKIP),
}
KEYWORDS: Final = frozenset({*READERS, *PROPER_NAMES})  # those that constrain a value, in any spelling
_READERS_WITH_DIALECTS: Final = READERS | dict.fromkeys(DIALECT_KEYWORDS, _in_dialect)
