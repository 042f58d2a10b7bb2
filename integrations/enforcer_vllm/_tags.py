"""The little that admission needs to know of a structural tag's parts."""

import json
from collections.abc import Iterator
from typing import Any

_SCHEMA_KEYS = ("json_schema", "schema")  # in a format tree, and in the older form's `structures`


def schemas_in(tag: str) -> list[Any]:
    return [part[key] for part in _parts(json.loads(tag)) for key in _SCHEMA_KEYS if key in part]


def has_free_text(tag: str) -> bool:
    """Whether the model may write prose under the tag, as it may with `tool_choice="auto"`."""
    return any(map(_is_free, _parts(json.loads(tag))))


def _is_free(part: dict[str, Any]) -> bool:
    if "triggers" in part or "trigger_tokens" in part:
        return not part.get("at_least_one")
    return part.get("type") in ("any_text", "any_tokens", "dispatch", "token_dispatch")


def _parts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = [inner for key, inner in value.items() if key not in _SCHEMA_KEYS]
    if isinstance(value, list):
        for inner in value:
            yield from _parts(inner)
