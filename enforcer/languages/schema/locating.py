"""Finds the values of a finished output that its schema made quotes or decimals, and the keys that it left out."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

from enforcer.engine.errors import ConstraintError
from enforcer.engine.kinds import ARRAY, NUMBER, OBJECT, STRING
from enforcer.engine.regular.charsets import ANY
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore, Store
from enforcer.languages.pointers import pointer_to
from enforcer.languages.schema.algebra.object_shapes import member_schemas, members_of
from enforcer.languages.schema.algebra.shapes import constant
from enforcer.languages.schema.build import nodes_for
from enforcer.languages.schema.nodes.node import Style
from enforcer.languages.schema.nodes.spelling import Alphabet
from enforcer.languages.schema.read.document import DECIMAL, Document
from enforcer.languages.schema.read.subschema import INTEGER, QUOTE, Subschema, kinds_of
from enforcer.languages.schema.read.values import EXACT_JSON, freeze

_KINDS: dict[type, int] = {str: STRING, list: ARRAY, dict: OBJECT, Decimal: NUMBER}
_ANY_STYLE, _ANY_ALPHABET = Style("any", "allow", "compact"), Alphabet(ANY, has_backslash=True)


def located_quotes(read: Callable[[Operation], Document], text: str) -> dict[str, tuple[int, int]]:
    finder = _Finder()
    document = read(Operation(finder.store))
    if document.quoted is None:
        return {}
    found = {}
    for pointer, value, schemas in finder.values(document.root, text, str):
        is_quote = any(QUOTE in schema.keywords for schema in finder.applied(value, schemas))
        if is_quote and (offsets := document.quoted.find(value)):
            found[pointer] = offsets
    return found


def located_decimals(read: Callable[[Operation], Document], text: str) -> Iterator[tuple[str, bool]]:
    """The pointer of each number with a point or an exponent that is a `Decimal` and can be no float.

    With it comes whether a string in its place could be of another type.
    """
    finder = _Finder()
    document = read(Operation(finder.store))
    decimals = {schema for schema, raw, _ in document.subschemas if DECIMAL in raw}

    def typed(value: Any, schemas: list[Subschema], kind: int) -> set[Subschema]:
        kinds = ((schema, schema.keywords.get("type", 0)) for schema in finder.applied(value, schemas))
        return {schema for schema, allowed in kinds if allowed & kind and not allowed & INTEGER}

    for pointer, value, schemas in finder.values(document.root, text, Decimal):
        if (numbers := typed(value, schemas, NUMBER)) and numbers <= decimals:
            yield pointer, not typed(str(value), schemas, STRING) <= decimals


def left_out_keys(read: Callable[[Operation], Document], text: str) -> dict[str, list[str]]:
    """By the pointer of each object that lacks some, the keys that its schemas declare."""
    finder, found = _Finder(), {}
    for pointer, value, schemas in finder.values(read(Operation(finder.store)).root, text, dict):
        declared = [schema.keywords.get("properties", {}) for schema in finder.applied(value, schemas)]
        keys = {key: None for each in declared for key, schema in each.items() if key not in value and kinds_of(schema)}
        if keys:
            found[pointer] = [*keys]
    return found


class _Finder:
    def __init__(self) -> None:
        self.store = ConstraintStore(Limits(), Store())

    def values(self, root: Subschema, text: str, wanted: type) -> Iterator[tuple[str, Any, list[Subschema]]]:
        """Each value of one type, in order, with its pointer and the schemas that its parent gives it."""
        stack: list[tuple[str, Any, list[Subschema]]] = [("", EXACT_JSON.decode(text), [root])]
        while stack:
            pointer, value, schemas = stack.pop()
            if isinstance(value, wanted):
                yield pointer, value, schemas
            if isinstance(value, list | dict) and schemas:
                for step, item, own in reversed([*self.children(value, self.applied(value, schemas))]):
                    stack.append((pointer_to(pointer, step), item, own))

    def applied(self, value: Any, schemas: list[Subschema]) -> list[Subschema]:
        """These schemas, which a value meets, and those that it meets by way of them."""
        kind = _KINDS.get(type(value), 0)
        found = list(dict.fromkeys(schemas)) if kind else []
        for schema in found:  # grows as it goes
            found += [part for part in dict.fromkeys(self._parts(value, kind, schema.keywords)) if part not in found]
        return found

    def _parts(self, value: Any, kind: int, keywords: dict[str, Any]) -> Iterator[Subschema]:
        for name, part in keywords.items():
            if name in ("$ref", "$dynamicRef", "$recursiveRef"):
                yield part
            elif name == "allOf":
                yield from part
            elif name in ("anyOf", "oneOf"):
                options = [option for option in part if kinds_of(option) & kind]
                yield from (option for option in options if len(options) == 1 or self._meets(value, option))
            elif name == "if":
                yield from filter(
                    None, (part, keywords.get("then")) if self._meets(value, part) else [keywords.get("else")]
                )
            elif name in ("dependencies", "dependentSchemas") and kind == OBJECT:
                yield from (needed for key, needed in part.items() if key in value)

    def children(self, value: Any, schemas: list[Subschema]) -> Iterator[tuple[str | int, Any, list[Subschema]]]:
        """Each member or item, with its schemas."""
        is_object = isinstance(value, dict)
        closing = "unevaluatedProperties" if is_object else "unevaluatedItems"
        others = [schema.keywords[closing] for schema in schemas if closing in schema.keywords]
        steps: Iterable[tuple[Any, Any]] = value.items() if is_object else enumerate(value)
        for step, item in steps:
            own: list[Subschema] = []
            for schema in schemas:
                if is_object:
                    own += member_schemas(Operation(self.store), members_of(schema), step)
                else:
                    own += self._for_item(step, item, schema.keywords)
            yield step, item, own or others

    def _for_item(self, index: int, item: Any, keywords: dict[str, Any]) -> Iterator[Subschema]:
        first, rest = keywords.get("prefixItems", []), keywords.get("items")
        if isinstance(rest, list):
            first, rest = rest, keywords.get("additionalItems")
        yield from filter(None, [first[index] if index < len(first) else rest])
        if "contains" in keywords and self._meets(item, keywords["contains"]):
            yield keywords["contains"]

    def _meets(self, value: Any, schema: Subschema) -> bool:
        try:
            with Operation(self.store) as op:
                return nodes_for(op, _ANY_STYLE, _ANY_ALPHABET).has_value(op, [constant(freeze(value)), schema])
        except ConstraintError:  # too large to judge; a string is still reported only if it is a span
            return True
