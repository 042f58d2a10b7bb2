"""The little that the front end needs to know of a structural tag's parts."""

import json
from collections.abc import Iterator
from typing import Any

_SCHEMA_KEYS = ("json_schema", "schema")  # in a format tree, and in the older form's `structures`
_SEMICOLON = {"type": "regex", "pattern": r"[ \n]{0,4};[ \n]{0,4}"}
_SPACE = {"type": "regex", "pattern": r"[ \n]{0,8}"}


def schemas_in(tag: str) -> list[Any]:
    return [part[key] for part in _parts(json.loads(tag)) for key in _SCHEMA_KEYS if key in part]


def has_free_text(tag: str) -> bool:
    """Whether the model may write prose under the tag, as it may with `tool_choice="auto"`."""
    return any(map(_is_free, _parts(json.loads(tag))))


def without_prose(tag: str, calls: str) -> str:
    """Allow only separators after the first call, in the part of `tag` that is the tag of required `calls`."""
    before = json.loads(calls).get("format")
    after = json.loads(json.dumps(before))
    for part in list(_parts(after)):
        if part.get("type") == "triggered_tags" and part.get("at_least_one") and not part.get("stop_after_first"):
            call = {"type": "or", "elements": part["tags"]}
            between = _SEMICOLON if part["triggers"][0].startswith("{") else _SPACE  # Llama's calls are bare JSON
            more = {"type": "star", "content": {"type": "sequence", "elements": [between, call]}}
            part.clear()
            # Without the last space, a model's closing newline would commit it to another call.
            part.update(type="sequence", elements=[call, more, _SPACE])
    return tag.replace(json.dumps(before), json.dumps(after), 1)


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
