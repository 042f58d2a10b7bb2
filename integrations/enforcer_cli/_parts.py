"""The schemas that a larger document holds, and how the user names one."""

import difflib
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from enforcer.hosting import ARGUMENT_KEYS, keys_in, pointer_to
from enforcer_cli._table import printable

Steps = tuple[str, ...]

SCHEMA_KEYWORDS = frozenset({"$ref", "properties", "required", "items", "enum", "const", "allOf", "anyOf", "oneOf"})
_MOST_LISTED = 40
_DEFINITIONS = ("$defs", "definitions", "defs", "schemas")
_TOOL_HOLDERS = ("tools", "functions", "functionDeclarations", "function_declarations", "function", "toolSpec")
_SCHEMA_KEYS = ("schema", "openAPIV3Schema", "payload", "responseSchema", "response_schema", "responseJsonSchema")


def fragment_of(steps: Steps) -> str:
    return "#" + quote(pointer_to("", *steps), safe="/$", errors="surrogatepass")


def follow(document: Any, pointer: str) -> tuple[Steps, Any] | None:
    """Find the place and the value that a pointer leads to. It may have a `$ref`'s percent escapes, or none."""
    steps: Steps = ()
    for written in pointer.split("/")[1:]:
        members = {str(index): item for index, item in enumerate(document)} if isinstance(document, list) else document
        spellings = ("/".join(keys_in("/" + one)) for one in (written, unquote(written)))
        step = next((one for one in spellings if isinstance(members, dict) and one in members), None)
        if step is None:
            return None
        steps, document = (*steps, step), members[step]
    return steps, document


class Parts:
    def __init__(self, document: Any, file: str) -> None:
        self._document, self._file = document, file
        self._found = sorted(_search(document, ()), key=lambda part: not part[0])  # those with names first

    def pick(self, selector: str) -> tuple[Steps, Any, bool]:
        """Find a part by a pointer or a name, and return its place, its value and whether it is a tool."""
        named = [steps for name, steps, _ in self._found if name == selector]
        if len(named) > 1:
            pointers = [pointer_to("", *steps) for steps in named]
            raise ValueError(f"{len(named)} parts are named {selector!r}{self._offer(pointers)}")
        found = None
        if named or "/" in selector:
            found = follow(self._document, pointer_to("", *named[0]) if named else "/" + selector.removeprefix("/"))
        if found is None:
            raise ValueError(f"it has no {selector!r}{self.offer(near=selector)}")
        return *found, any(is_tool for _, steps, is_tool in self._found if steps == found[0])

    def offer(self, near: str = "") -> str:
        """List the parts that could be picked, as the end of a message. It is empty if there are no parts."""
        counts = Counter(name for name, _, _ in self._found)
        selectors = [name if name and counts[name] == 1 else pointer_to("", *steps) for name, steps, _ in self._found]
        close = difflib.get_close_matches(near.rpartition("/")[2], selectors) if near else []
        return self._offer([*dict.fromkeys(close + selectors)])

    def _offer(self, selectors: list[str]) -> str:
        shown = [printable(shlex.quote(f"{self._file}#{one}")) for one in selectors[:_MOST_LISTED]]
        if len(shown) < 2:
            return f"; pick {shown[0]}" if shown else ""
        more = f" and {len(selectors) - len(shown)} more" if len(selectors) > len(shown) else ""
        return f"; pick one of {', '.join(shown)}{more}"


def _search(value: Any, steps: Steps) -> Iterator[tuple[str, Steps, bool]]:
    """Yield each part's name, which may be empty, its place, and whether it is a tool."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, (*steps, str(index)))
    elif isinstance(value, dict):
        name = value["name"] if isinstance(value.get("name"), str) and "in" not in value else ""  # not OpenAPI's
        if name and _is_tool(value, steps):
            yield name, steps, True
        elif name and "schema" in value:
            yield name, steps, False
        elif steps and steps[-1] in _SCHEMA_KEYS and _looks_like_schema(value):
            if value.keys() != {"$ref"} or not str(value["$ref"]).startswith("#"):  # or its target is listed
                yield "", steps, False
        elif len(steps) == 1 and steps[0] not in SCHEMA_KEYWORDS and _looks_like_schema(value):
            yield "" if steps[0].isdigit() else steps[0], steps, False
        else:
            for key, item in value.items():
                if key in _DEFINITIONS and isinstance(item, dict):
                    yield from ((own, (*steps, key, own), False) for own in item if isinstance(item[own], dict | bool))
                elif key not in ("example", "examples", "default", "const", "enum"):
                    yield from _search(item, (*steps, key))


def _is_tool(value: dict[str, Any], steps: Steps) -> bool:
    if any(isinstance(value.get(key), dict) for key in ARGUMENT_KEYS):
        return True
    is_held = any(step in _TOOL_HOLDERS for step in steps[-2:]) or (len(steps) == 1 and "description" in value)
    return value.get("type") == "function" or (is_held and "type" not in value)


def _looks_like_schema(value: dict[str, Any]) -> bool:
    kind = value.get("type")
    is_typed = isinstance(kind, str) and kind.lower() in ("object", "array", "string", "number", "integer", "boolean")
    return is_typed or not SCHEMA_KEYWORDS.isdisjoint(value.keys() - {"required", "items"})
