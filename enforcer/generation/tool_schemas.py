"""Puts the schemas of tools in a form of which a chat template shows every field.

Some templates print a schema as JSON. Others walk it, and know neither references nor unions.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from enforcer.languages.pointers import keys_in

Json = Mapping[str, Any]
Render = Callable[[Sequence[Json]], str]

_MOST_INLINED = 20_000  # subschemas in all tools, since references can double a schema at each level
_UNIONS = ("anyOf", "oneOf")
_MARK = re.compile(r"zq\d+z")
_PROBE_FIELDS = {
    "zq0z": {"$ref": "#/$defs/a"},
    "b": {"anyOf": [{"type": "object", "properties": {"zq2z": {"type": "string"}}}, {"type": "null"}]},
}
_PROBE_DEFINITIONS = {"a": {"type": "object", "properties": {"zq1z": {"type": "string"}}}}
_PROBE_SCHEMA = {"type": "object", "properties": _PROBE_FIELDS, "$defs": _PROBE_DEFINITIONS}
_PROBE = {"type": "function", "function": {"name": "act", "description": "Acts.", "parameters": _PROBE_SCHEMA}}


def show_schemas(tools: Sequence[Json], render: Render) -> Sequence[Json]:
    """The tools, with references and unions written inline if `render` would show nothing behind them.

    A tool of which it still hides a field or a listed value gets its whole schema in its description.
    """
    if _shown([_PROBE], render) in ({"zq0z", "zq1z", "zq2z"}, set()):  # it shows all, or has no place for tools
        return tools
    budget = iter(range(_MOST_INLINED))
    tools = [*map(_with_description, tools)]
    for attempt in ([_inline_tool(tool, budget) for tool in tools], tools):
        numbers = itertools.count()
        marked = [_mark_tool(tool, numbers) for tool in attempt]
        if (shown := _shown([tool for tool, _ in marked], render)) is not None:
            found = zip(attempt, tools, marked, strict=True)
            return [tool if marks <= shown else _spelt_out(tool, given) for tool, given, (_, marks) in found]
    return tools


def _shown(tools: Sequence[Json], render: Render) -> set[str] | None:
    """The marks that the template shows, or None if it refuses the tools."""
    with contextlib.suppress(Exception):  # a template is a program, and may refuse in any way
        return set(_MARK.findall(render(tools)))
    return None


def _function(tool: object) -> Json:
    function = tool.get("function", tool) if isinstance(tool, Mapping) else None
    return function if isinstance(function, Mapping) else {}


def _changed(tool: Json, **fields: object) -> Json:
    return {**tool, "function": {**_function(tool), **fields}} if "function" in tool else {**tool, **fields}


def _with_description(tool: Json) -> Json:
    """Some templates fail without one."""
    return _changed(tool, description=_function(tool).get("description") or "") if _function(tool) else tool


def _spelt_out(tool: Json, given: Json) -> Json:
    schema = json.dumps(_function(given)["parameters"], ensure_ascii=False, default=str)
    return _changed(tool, description=f"{_function(tool)['description']} Its JSON Schema: {schema}".lstrip())


def _with_parts(schema: Json, change: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy in which each subschema that describes a value is changed."""
    found = dict(schema)
    for key in ("properties", "patternProperties"):
        if isinstance(found.get(key), Mapping):
            found[key] = {name: change(part) for name, part in found[key].items()}
    for key in ("items", "prefixItems", "additionalProperties", "allOf", *_UNIONS):
        if key in found:
            found[key] = [*map(change, found[key])] if isinstance(found[key], list) else change(found[key])
    return found


def _inline_tool(tool: Json, budget: Iterator[int]) -> Json:
    root = _function(tool).get("parameters")

    def inlined(schema: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(schema, Mapping):
            return schema
        if next(budget, None) is None:
            raise ValueError("too large to show inline")
        own = _with_parts(schema, lambda part: inlined(part, within))
        parts = own.pop("allOf", [])
        if isinstance(reference := own.get("$ref"), str) and (target := _target(root, reference)) is not None:
            del own["$ref"]
            # The fields of a recursive schema are shown once.
            stub = {key: target[key] for key in ("type", "description") if key in target}
            parts = [*parts, stub if reference in within else inlined(target, (*within, reference))]
        for key in _UNIONS:
            if key in own and (union := _as_one(own[key])) is not None:
                del own[key]
                parts = [*parts, union]
        return _merged([*parts, own])

    # What is malformed is refused with its place when the constraint is compiled.
    with contextlib.suppress(AttributeError, RecursionError, TypeError, ValueError):
        if isinstance(root, Mapping):
            return _changed(tool, parameters=inlined(root, ("#",)))
    return tool


def _target(root: Any, reference: str) -> Json | None:
    """What a JSON Pointer names in the same schema."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    for key in keys_in(unquote(reference)):
        if isinstance(root, list):
            root = {str(index): item for index, item in enumerate(root)}
        root = root.get(key) if isinstance(root, Mapping) else None
    return root if isinstance(root, Mapping) else None


def _as_one(branches: Sequence[Json]) -> Json | None:
    """A union as one schema, if it only adds null or lists values or types."""
    others = [branch for branch in branches if branch.get("type") != "null"]
    nullable = {"nullable": True} if len(others) < len(branches) else {}
    if len(others) == 1:
        return {**others[0], **nullable}
    if not others or not all(isinstance(branch.get("type"), str) for branch in others):
        return None
    types = list(dict.fromkeys(branch["type"] for branch in others))
    found = {"type": types[0] if len(types) == 1 else types, **nullable}
    if all("enum" in branch for branch in others):
        return {**found, "enum": [value for branch in others for value in branch["enum"]]}
    return found if all(branch.keys() == {"type"} for branch in others) else None


def _merged(parts: Sequence[Json]) -> Json:
    """Join schemas that all hold. It is only to be read, so the last word on a keyword is enough."""
    found = {key: value for part in parts for key, value in part.items()}
    if "properties" in found:
        found["properties"] = {name: field for part in parts for name, field in part.get("properties", {}).items()}
    if isinstance(found.get("required"), list):
        found["required"] = list(dict.fromkeys(name for part in parts for name in part.get("required", ())))
    if found.get("nullable") and found.get("default") is None:
        found.pop("default", None)  # gpt-oss's template takes an enum's default for a text
    if "const" in found:
        found["enum"] = [found.pop("const")]
    return found


def _mark_tool(tool: Json, numbers: Iterator[int]) -> tuple[Json, set[str]]:
    """The tool with a mark on each field's name, listed text and reference, and those marks."""
    marks = set()

    def mark(word: Any) -> Any:
        if not isinstance(word, str):
            return word
        marks.add(new := f"zq{next(numbers)}z")
        return word + new

    def marked(schema: Any) -> Any:
        if not isinstance(schema, Mapping):
            return schema
        found = _with_parts(schema, marked)
        if isinstance(found.get("properties"), Mapping):
            found["properties"] = {mark(name): field for name, field in found["properties"].items()}
        if isinstance(found.get("enum"), list):
            found["enum"] = [*map(mark, found["enum"])]
        return found | {key: mark(found[key]) for key in ("const", "$ref") if key in found}

    schema = _function(tool).get("parameters")
    return _changed(tool, parameters=marked(schema)) if schema else tool, marks
