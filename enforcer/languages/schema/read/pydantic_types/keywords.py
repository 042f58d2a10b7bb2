"""The pieces that the schemas of types are made of."""

import re
from collections.abc import Callable, Mapping
from typing import Any

Schema = dict[str, Any]
# A core schema of pydantic's. The classes differ between its versions.
Core = Any

BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}


def matching(pattern: str) -> Schema:
    """The strings that the pattern matches whole."""
    return {"type": "string", "pattern": f"^(?:{pattern})$"}


def named(name: str, pattern: str) -> Schema:
    """Adds a pattern that stands in for a format. The name is what `describe` says."""
    return {**matching(pattern), "x-format": name}


def also(schema: Schema, pattern: str) -> Schema:
    """Adds a pattern for the whole string, beside any that the schema has."""
    return also_found(schema, f"^(?:{pattern})$")


def also_found(schema: Schema, pattern: str) -> Schema:
    """Adds a pattern that may be found anywhere in the string."""
    if schema.setdefault("pattern", pattern) != pattern:
        schema["allOf"] = [*schema.get("allOf", ()), {"pattern": pattern}]
    return schema


def tighten(schema: Schema, name: str, limit: Any) -> None:
    """Sets a limit, in pydantic's spelling or the specification's, unless there is a tighter one of that name."""
    tighter = max if name.startswith(("min", "g", "exclusiveMin")) else min
    schema[name] = limit if schema.get(name) is None else tighter(schema[name], limit)


def later(text: str) -> list[str]:
    """The beginnings of the texts of the same layout that sort after this one."""
    return [f"{re.escape(text[:i])}[{int(c) + 1}-9]" for i, c in enumerate(text) if c in "012345678"]


def within(limits: Mapping[str, Any], above: Callable[[Any, bool], str]) -> str:
    """Lookaheads for the bounds, given `above(bound, or_equal)`, the lookahead for what lies above one."""
    lower = [above(limits[name], name == "ge") for name in ("gt", "ge") if limits.get(name) is not None]
    upper = [above(limits[name], name == "lt") for name in ("lt", "le") if limits.get(name) is not None]
    return "".join(lower) + "".join(f"(?!{test})" for test in upper)
