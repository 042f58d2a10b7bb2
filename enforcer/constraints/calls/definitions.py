"""Reads tools, and the choice among them, in the forms that clients and frameworks write."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.languages.schema.read.sources import schema_of_type
from enforcer.languages.schema.read.type_names import schema_named
from enforcer.languages.schema.read.wrappers import NO_ARGUMENTS, arguments_of, is_function, unwrap_tool

Tool = Mapping[str, Any] | Callable[..., Any]


def read_tools(tools: Iterable[Tool]) -> dict[str, Mapping[str, Any]]:
    """Return the schema of each tool's arguments, by its name."""
    found: dict[str, Mapping[str, Any]] = {}
    for index, tool in enumerate(tools):
        name = unwrap_tool(tool).get("name") if isinstance(tool, Mapping) else getattr(tool, "__name__", None)
        if not (is_function(tool) if isinstance(tool, Mapping) else callable(tool)):
            raise ConstraintError(f"tool {index} is not the definition of a function")
        if not isinstance(name, str) or not name or name in found:
            raise ConstraintError(f"tool {index} needs a name of its own, not {name!r}")
        try:
            schema = _schema_in(tool) if isinstance(tool, Mapping) else schema_of_type(tool, is_tool=True)
            if not isinstance(schema, Mapping) or not _may_be_object(schema.get("type")):
                raise ConstraintError("its parameters must be the schema of an object")
        except ConstraintError as error:
            raise ConstraintError(f"tool {name!r}: {error}") from None
        found[name] = schema or NO_ARGUMENTS
    if not found:
        raise ConstraintError("there are no tools")
    return found


def purpose_of(tool: Tool) -> str:
    """Return a tool's description or its docstring. That of a class is in its schema."""
    if not isinstance(tool, Mapping):
        return (tool.__doc__ or "") if inspect.isroutine(tool) else ""
    found = unwrap_tool(tool).get("description")
    return found if isinstance(found, str) else ""


def _may_be_object(name: Any) -> bool:
    if name in ("object", None):
        return True
    named = schema_named(name)
    return named is not None and named.get("type", "object") == "object"


def _schema_in(tool: Mapping[str, Any]) -> Any:
    function = unwrap_tool(tool)
    schema = arguments_of(function)
    if schema is None and (others := function.keys() & {"schema", "arguments"}):
        raise ConstraintError(f"its schema must be under 'parameters', not {min(others)!r}")
    return {} if schema in (None, []) else schema  # `[]` is PHP's empty map


class Chosen(NamedTuple):
    names: Collection[str]
    is_optional: bool
    is_single: bool = False


def read_choice(choice: str | Mapping[str, Any], names: Collection[str]) -> Chosen:
    """Read OpenAI's `tool_choice`, for chat or for responses, or a tool's name."""
    if choice in ("auto", "required"):
        return Chosen(names, choice == "auto")
    if isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        match choice.get("allowed_tools", choice):
            case {"mode": "auto" | "required" as mode, "tools": [_, *_] as listed}:
                return Chosen([_chosen_name(tool, names, "an allowed tool must be") for tool in listed], mode == "auto")
        raise ConstraintError("allowed_tools needs a 'mode' of 'auto' or 'required', and a list of some 'tools'")
    return Chosen([_chosen_name(choice, names, "choice must be 'auto', 'required' or")], False, is_single=True)


def _chosen_name(choice: object, names: Collection[str], demand: str) -> str:
    name = unwrap_tool(choice).get("name") if isinstance(choice, Mapping) else choice
    if not isinstance(name, str) or name not in names:
        raise ConstraintError(f"{demand} one of {[*names]}, not {choice!r}")
    return name
