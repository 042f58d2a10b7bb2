"""Finds the schema in a `response_format` or a tool definition. Read as a schema, either would allow any JSON."""

from typing import Any

_WRAPPER_TYPES = (None, "json_schema", "json_object", "function")
_SCHEMA_KEYWORDS = {"$ref", "properties", "required", "items", "enum", "const", "allOf", "anyOf", "oneOf"}
_OUTER_KEYS = ("response_format", "json_schema", "function", "tools", "text", "format")
_ARGUMENT_KEYS = ("parameters", "input_schema", "inputSchema")


def unwrap(value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        if len(value) > 1:
            raise ValueError(f"it holds a list of {len(value)} definitions: keep the one to use")
        return unwrap(value[0])
    if not isinstance(value, dict) or value.get("type") not in _WRAPPER_TYPES or _SCHEMA_KEYWORDS & value.keys():
        return value
    if "schema" in value:
        return value["schema"]
    for key in _ARGUMENT_KEYS:
        if key in value:
            return _arguments(value[key])
    for key in _OUTER_KEYS:
        if isinstance(inner := value.get(key), dict | list) and inner:
            if isinstance(inner, dict) and key in _WRAPPER_TYPES and not _SCHEMA_KEYWORDS & inner.keys():
                inner = {"type": key, **inner}  # by itself, it may be too bare to show what it is
            return unwrap(inner)
    match value.get("type"):
        case "json_object":
            return {"type": "object"}
        case "function":
            return _arguments(None)
        case "json_schema":
            raise ValueError("this `json_schema` response format has no `schema`")
    return value


def _arguments(schema: Any) -> Any:
    """As `ToolCalls` reads a tool's parameters."""
    if not schema:
        return {"type": "object", "additionalProperties": False}
    return {"type": "object", **schema} if isinstance(schema, dict) else schema
