"""A prompt with `{name}` for a row's fields. Other braces, such as those of an example in JSON, are text."""

import json
import re
from decimal import Decimal
from typing import Any

_NAME = r"\w(?:[\w .-]*\w)?"
_FIELD = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


class Template:
    def __init__(self, text: str) -> None:
        if not any(name for _, name in _FIELD.findall(text)):
            raise ValueError("--template names no field: write one in single braces, as in {text}")
        self._text = text

    def fill(self, row: Any) -> str:
        """In one pass over the template, so that nothing in the row is ever read as a field."""
        fields = {"text": row} if isinstance(row, str) else row
        if not isinstance(fields, dict):
            raise ValueError(f"expected a text or an object, not {row!r:.60}")
        return _FIELD.sub(lambda match: match[1] or _field(fields, match[2]), self._text)


def _field(fields: dict[str, Any], name: str) -> str:
    if name not in fields:
        raise ValueError(f"there is no field {name!r}, only {list(fields)}; --template says which to use")
    if (value := fields[name]) is None:
        raise ValueError(f"the field {name!r} is null")
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    """`json.dumps` cannot write a `Decimal` as a number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_json(key)}: {_as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
