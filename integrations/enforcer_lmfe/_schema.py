"""Turn a `JsonSchemaParser` back into a schema, with the habits that its users count on written in."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from lmformatenforcer import JsonSchemaParser
from lmformatenforcer.external.jsonschemaobject import JsonSchemaObject
from lmformatenforcer.external.jsonschemaobjectutil import UnionIntFloat

import enforcer
from enforcer.hosting import keys_in
from enforcer_lmfe._config import array_limit, config_of, whitespace_style

# They say nothing of validity, and may hold values that are not JSON.
_ANNOTATIONS = {"default", "example", "examples", "discriminator"}
_MAPS = {"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
# A stricter subschema under one of these can make the whole schema looser.
_NEGATING = {"not", "if", "oneOf", "contains"}
_APPLICATORS = _NEGATING | {
    *("allOf", "anyOf", "then", "else", "additionalProperties", "unevaluatedProperties"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems"),
}

Schema = dict[str, Any]


def schema_constraint(parser: JsonSchemaParser) -> enforcer.Constraint:
    config = config_of(parser)
    schema = _plain(parser.context.model_class)
    exact, most_items = _negated(schema), array_limit(config)
    for subschema in list(_within(schema)):
        if config.force_json_field_order:
            _put_required_first(subschema)
        if id(subschema) not in exact:
            _bound_array(subschema, most_items)
            _anchor_pattern(subschema)
        elif subschema.get("items") is False:
            raise enforcer.ConstraintError(
                "JsonSchemaParser cannot tell `items: false` from `items: {}`, and under oneOf, not, if or contains "
                "a guess could let invalid output through: use maxItems"
            )
    return enforcer.JsonSchema(
        schema, key_order="required" if config.force_json_field_order else "any", whitespace=whitespace_style(config)
    )


def _plain(value: Any) -> Any:
    """A deep copy as JSON data. The parser keeps only a pydantic model of its schema."""
    if isinstance(value, JsonSchemaObject):
        given = getattr(value, "model_fields_set", None) or value.__fields_set__
        fields = JsonSchemaObject.get_fields().items()
        keywords = {field.alias or name: getattr(value, name) for name, field in fields if name in given}
        keywords.pop("extras", None)
        # The model reads both `items: {}` and `items: false` as None. After a tuple, the latter is the usual one.
        if keywords.get("items", True) is None and "prefixItems" in value.extras:
            keywords["items"] = False
        keywords = value.extras | {name: item for name, item in keywords.items() if item is not None}
        return {name: _plain(item) for name, item in keywords.items() if name not in _ANNOTATIONS}
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.value if isinstance(value, UnionIntFloat) else value


def _children(schema: Schema, keywords: set[str]) -> Iterator[Schema]:
    for name, value in schema.items():
        if name in keywords:
            if name in _MAPS and isinstance(value, dict):
                value = list(value.values())
            yield from (child for child in (value if isinstance(value, list) else [value]) if isinstance(child, dict))


def _within(schema: Schema) -> Iterator[Schema]:
    yield schema
    for child in _children(schema, _MAPS | _APPLICATORS):
        yield from _within(child)


def _negated(root: Schema) -> set[int]:
    """The ids of the subschemas that a value may have to fail."""
    found: set[int] = set()
    pending = [child for schema in _within(root) for child in _children(schema, _NEGATING)]
    while pending:
        schema = pending.pop()
        if id(schema) not in found:
            found.add(id(schema))
            pending += _children(schema, _MAPS | _APPLICATORS)
            pending += [
                _target(root, schema[name]) for name in schema.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}
            ]
    return found


def _target(root: Schema, reference: Any) -> Schema:
    """What a reference points to, or the whole schema if that takes more than a JSON Pointer to tell."""
    if not str(reference).startswith("#/") or any("$id" in schema for schema in _within(root) if schema is not root):
        return root
    found: Any = root
    for key in keys_in(unquote(reference)):
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else root


def _put_required_first(schema: Schema) -> None:
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, dict) and isinstance(required, list):
        first = [name for name in required if isinstance(name, str) and name in properties]
        schema["properties"] = dict.fromkeys(first) | properties


def _bound_array(schema: Schema, most: int) -> None:
    kinds, least = schema.get("type"), schema.get("minItems", 0)
    if "array" in (kinds if isinstance(kinds, list) else [kinds]) and not schema.keys() & {"enum", "const"}:
        if isinstance(least, int) and least < most:
            schema.setdefault("maxItems", most)


def _anchor_pattern(schema: Schema) -> None:
    # The parser matches the whole string. It refuses a pattern beside a length, so nobody counts on it there.
    pattern = schema.get("pattern")
    if not pattern or not isinstance(pattern, str) or schema.get("minLength") or schema.get("maxLength"):
        return
    # One anchor alone asks for a prefix or a suffix, and a second would cut the value down to it.
    if pattern.startswith("^") == pattern.endswith("$"):
        schema["pattern"] = f"^(?:{pattern})$"
