"""Finds the schema in a `response_format` or a tool definition. Read as a schema, either would allow any JSON."""

from typing import Any

SCHEMA_KEYWORDS = frozenset({"$ref", "properties", "required", "items", "enum", "const", "allOf", "anyOf", "oneOf"})
ARGUMENT_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
# Swagger's root, and OpenAPI's components, paths and operations, have `parameters` too, and are no tools.
_API_KEYS = frozenset({"swagger", "paths", "schemas", "responses", "get", "put", "post", "patch", "delete"})
_WRAPPER_TYPES = (None, "json_schema", "json_object", "function")
_OUTER_KEYS = ("response_format", "json_schema", "function", "tools", "text", "format")


class SeveralError(ValueError):
    """It is for the user to choose."""


def unwrap(value: Any) -> tuple[Any, bool]:
    """With whether the schema is of a tool's arguments, which are an object even if it does not say so."""
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        if len(value) > 1:
            raise SeveralError(f"it holds a list of {len(value)} definitions")
        return unwrap(value[0])
    if not isinstance(value, dict) or not SCHEMA_KEYWORDS.isdisjoint(_keywords(value)):
        return value, False
    if value.get("type") not in _WRAPPER_TYPES and not (value["type"] == "custom" and "input_schema" in value):
        return value, False
    if "schema" in value:
        return value["schema"], False
    if (given := [value[key] for key in ARGUMENT_KEYS if key in value]) and not _is_of_an_api(value):
        return _arguments(next(filter(None, given), None)), True
    for key in _OUTER_KEYS:
        if isinstance(inner := value.get(key), dict | list) and inner:
            if isinstance(inner, dict) and key in _WRAPPER_TYPES and not SCHEMA_KEYWORDS & inner.keys():
                inner = {"type": key, **inner}  # by itself, it may be too bare to show what it is
            return unwrap(inner)
    match value.get("type"):
        case "json_object":
            return {"type": "object"}, False
        case "function":
            return _arguments(None), True
        case "json_schema":
            raise ValueError("this `json_schema` response format has no `schema`")
    return value, False


def _is_of_an_api(value: dict[str, Any]) -> bool:
    return "name" not in value and not _API_KEYS.isdisjoint(value)


def _keywords(value: dict[str, Any]) -> set[str]:
    """An OpenAPI parameter has a flag named `required` beside its `schema`."""
    return value.keys() - {"required"} if isinstance(value.get("required"), bool) else {*value}


def _arguments(schema: Any) -> Any:
    """As `ToolCalls` reads a tool's parameters."""
    if isinstance(schema, dict) and schema.keys() == {"json"}:  # Bedrock's
        schema = schema["json"]
    return schema or {"type": "object", "additionalProperties": False}
