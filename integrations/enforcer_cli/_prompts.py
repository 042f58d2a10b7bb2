"""A JSONL file of prompts, read whole before the model loads, so that a bad line costs no generation."""

import json
from typing import Any, NamedTuple

from enforcer_cli._errors import at
from enforcer_cli._files import json_fault, load_json, name_of, read_text
from enforcer_cli._model import Prompt

# Chat templates write any other role out as it is, or drop its message, and say nothing.
_ROLES = ("system", "developer", "user", "assistant", "tool")


class Record(NamedTuple):
    line: int
    source: str  # the line's own JSON, to be repeated beside its output
    prompt: Prompt


def read_prompts(path: str) -> list[Record]:
    records = []
    with at(name_of(path)):
        # Not `splitlines`: a JSON string may hold U+2028.
        for number, line in enumerate(read_text(path).split("\n"), 1):
            # Files that were joined keep their byte-order marks.
            if source := line.removeprefix("\ufeff").strip():
                with at(f"line {number}"):
                    records.append(Record(number, source, _prompt(_value(source))))
        if not records:
            raise ValueError("it holds no prompts")
    return records


def _value(source: str) -> Any:
    try:
        return load_json(source)
    except json.JSONDecodeError as error:
        raise ValueError(f"column {error.colno}: {json_fault(error)}; each line must be one JSON value") from None


def _prompt(value: Any) -> Prompt:
    if isinstance(value, dict):
        given = [value[key] for key in ("prompt", "messages") if key in value]
        given = [item for item in given if item is not None] or given[:1]  # a table's export has nulls
        if len(given) != 1:
            raise ValueError(f"expected one of `prompt` and `messages`, and found the keys {list(value)}")
        (value,) = given
    if not isinstance(value, str | list) or not value:
        raise ValueError(f"a prompt is a text or a list of messages, and not empty; found {value!r:.60}")
    for index, message in enumerate(value if isinstance(value, list) else ()):
        if not _is_message(message):
            hint = "each line must be one prompt, and a message"
            raise ValueError(f"item {index} is {message!r:.60}; {hint} needs a `role` and a `content` that are text")
        if message["role"] not in _ROLES:
            raise ValueError(f"item {index} has the role {message['role']!r}; the roles are {', '.join(_ROLES)}")
    return value


def _is_message(message: Any) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    content = message.get("content")
    return isinstance(content, str) or (content is None and bool(message.get("tool_calls")))
