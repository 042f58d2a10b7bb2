"""The schemas that a larger document holds, and how the user names one."""

import difflib
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

from enforcer_cli._table import printable
from enforcer_cli._wrappers import ARGUMENT_KEYS, SCHEMA_KEYWORDS

Steps = tuple[str, ...]

_MOST_LISTED = 40
_DEFINITIONS = ("$defs", "definitions", "defs", "schemas")
_TOOL_HOLDERS = ("tools", "functions", "functionDeclarations", "function_declarations", "function", "toolSpec")
_SCHEMA_KEYS = ("schema", "openAPIV3Schema", "payload", "responseSchema", "response_schema", "responseJsonSchema")


def pointer_of(steps: Steps) -> str:
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)


def fragment_of(steps: Steps) -> str:
    return "#" + quote(pointer_of(steps), safe="/$", errors="surrogatepass")


def follow(document: Any, pointer: str) -> tuple[Steps, Any] | None:
    """A pointer may be as in a `$ref`, or without its percent escapes."""
    steps: Steps = ()
    for written in pointer.split("/")[1:]:
        members = {str(index): item for index, item in enumerate(document)} if isinstance(document, list) else document
        spellings = (one.replace("~1", "/").replace("~0", "~") for one in (written, unquote(written)))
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
        """By a pointer or a name. With the part's place comes whether it is a tool."""
        named = [steps for name, steps, _ in self._found if name == selector]
        if len(named) > 1:
            raise ValueError(f"{len(named)} parts are named {selector!r}{self._offer([*map(pointer_of, named)])}")
        found = None
        if named or "/" in selector:
            found = follow(self._document, pointer_of(named[0]) if named else "/" + selector.removeprefix("/"))
        if found is None:
            raise ValueError(f"it has no {selector!r}{self.offer(near=selector)}")
        return *found, any(is_tool for _, steps, is_tool in self._found if steps == found[0])

    def offer(self, near: str = "") -> str:
        """The end of a message, or nothing if there are no parts."""
        counts = Counter(name for name, _, _ in self._found)
        selectors = [name if name and counts[name] == 1 else pointer_of(steps) for name, steps, _ in self._found]
        close = difflib.get_close_matches(near.rpartition("/")[2], selectors) if near else []
        return self._offer([*dict.fromkeys(close + selectors)])

    def _offer(self, selectors: list[str]) -> str:
        shown = [printable(shlex.quote(f"{self._file}#{one}")) for one in selectors[:_MOST_LISTED]]
        more = f" and {len(selectors) - len(shown)} more" * (len(selectors) > len(shown))
        return f"; pick {'one of ' * (len(shown) > 1)}{', '.join(shown)}{more}" if shown else ""


def _search(value: Any, steps: Steps) -> Iterator[tuple[str, Steps, bool]]:
    """Each part's name, which may be empty, its place, and whether it is a tool."""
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
