"""A prompt with `{name}` for a row's fields. Other braces, such as those of an example in JSON, are text."""

import re
from collections.abc import Callable
from typing import Any

from enforcer_cli._files import as_json, as_text

_NAME = r"\w(?:[\w .-]*\w)?"
_FIELD = re.compile(rf"\{{(\{{{_NAME}\}})\}}|\{{({_NAME})\}}")


def fields_of(text: str) -> list[str]:
    return [name for _, name in _FIELD.findall(text) if name]


class Template:
    def __init__(self, text: str, option: str = "--template", *, may_be_fixed: bool = False) -> None:
        self.fields = fields_of(text)
        if not self.fields and not may_be_fixed:
            raise ValueError(f"{option} names no field: write one in single braces, as in {{text}}")
        self._text, self._option = text, option

    def fill(self, row: Any, escape: Callable[[str], str] = str) -> str:
        """Put in a row's fields. It takes one pass, so that nothing in the row is ever read as a field."""
        fields = {"text": row} if isinstance(row, str) else row
        if not isinstance(fields, dict):
            raise ValueError(f"expected a text or an object, not {row!r:.60}")
        return _FIELD.sub(lambda match: match[1] or escape(_field(fields, match[2], self._option)), self._text)


def _field(fields: dict[str, Any], name: str, option: str) -> str:
    if name not in fields:
        raise ValueError(f"there is no field {name!r}, only {list(fields)}; {option} says which to use")
    if (value := fields[name]) is None:
        raise ValueError(f"the field {name!r} is null")
    return as_text(value, f"the field {name!r}") if isinstance(value, str) else as_json(value)
