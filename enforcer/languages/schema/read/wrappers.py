"""Finds the schema in a `response_format` or a tool definition. Read as a schema, either would allow any JSON."""

from collections.abc import Mapping
from typing import Any

from enforcer.engine.errors import ConstraintError
from enforcer.languages.schema.read.document import KEYWORDS

# OpenAI's, Anthropic's, MCP's and Bedrock's, and Gemini's.
ARGUMENT_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
NO_ARGUMENTS = {"type": "object", "additionalProperties": False}

_SCHEMAS_OWN = KEYWORDS - {"type", "format", "required"}  # wrappers have those three too
# Swagger's root, and OpenAPI's components, paths and operations, have `parameters` too, and are no tools.
_API_KEYS = frozenset({"swagger", "paths", "schemas", "responses", "get", "put", "post", "patch", "delete"})
_WRAPPER_TYPES = (None, "json_schema", "json_object", "function")
_OUTER_KEYS = ("response_format", "json_schema", "function", "toolSpec", "tools", "text", "format")


def unwrap(value: Any) -> tuple[Any, bool]:
    """Return the schema in a wrapper, or else the value itself, and whether it is that of a tool's arguments."""
    if isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
        if len(value) > 1:
            raise ConstraintError(f"it holds a list of {len(value)} definitions, and only one can be used")
        return unwrap(value[0])
    if not _may_wrap(value):
        return value, False
    if "schema" in value:
        return value["schema"], False
    if any(key in value for key in ARGUMENT_KEYS) and not _is_of_an_api(value):
        return arguments_of(value) or NO_ARGUMENTS, True
    for key in _OUTER_KEYS:
        if isinstance(inner := value.get(key), Mapping | list) and inner:
            if isinstance(inner, Mapping) and key in _WRAPPER_TYPES and _may_wrap(inner):
                inner = {"type": key, **inner}  # by itself, it may be too bare to show what it is
            found = unwrap(inner)
            # `{"text": {"type": "string"}}` is no wrapper, but properties without their object.
            if found[0] is not inner or key not in ("text", "format"):
                return found
    match value.get("type"):
        case "json_object":
            return {"type": "object"}, False
        case "function":
            return NO_ARGUMENTS, True
        case "json_schema":
            raise ConstraintError("this `json_schema` response format has no `schema`")
    return value, False


def is_function(tool: Mapping[str, Any]) -> bool:
    """Tell whether a tool's definition is that of a function, whose arguments are JSON."""
    # Anthropic calls a function "custom". OpenAI's custom tools take free text, and have no schema.
    return tool.get("type") in (None, "function") or (tool["type"] == "custom" and "input_schema" in tool)


def unwrap_tool(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the object that holds a tool's name, which some APIs nest within its definition or the choice of it."""
    nested = (tool.get(key) for key in ("function", "toolSpec", "custom") if key != "custom" or not is_function(tool))
    return next((inner for inner in nested if isinstance(inner, Mapping)), tool)


def arguments_of(function: Mapping[str, Any]) -> Any:
    """Return the schema of an unwrapped tool's arguments, under whichever key it is, or None if it has none."""
    keys = [key for key in ARGUMENT_KEYS if key != "parameters" and function.get(key) is not None]
    if function.get("parameters") or not keys:
        return function.get("parameters")
    if len(keys) > 1:
        raise ConstraintError(f"it has both {keys[0]!r} and {keys[1]!r}")
    schema = function[keys[0]]
    return schema["json"] if isinstance(schema, Mapping) and schema.keys() == {"json"} else schema  # Bedrock's layer


def _may_wrap(value: Any) -> bool:
    if not isinstance(value, (dict, Mapping)):
        return False
    if value.get("type") not in _WRAPPER_TYPES and not is_function(value):
        return False
    if isinstance(value.get("name"), Mapping):  # the schema of a property
        return False
    # An OpenAPI parameter has a flag named `required` beside its `schema`.
    return _SCHEMAS_OWN.isdisjoint(value) and isinstance(value.get("required", False), bool)


def _is_of_an_api(value: Mapping[str, Any]) -> bool:
    return "name" not in value and not _API_KEYS.isdisjoint(value)
