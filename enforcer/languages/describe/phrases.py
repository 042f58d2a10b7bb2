"""Phrases for values, lists and bounds."""

import json
from collections.abc import Sequence
from typing import Any

_LONGEST_VALUE = 120
LONGEST_PATTERN = 120  # a longer one tells a model nothing, and half of one would mislead it


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: max(most - 1, 0)].rstrip() + "…"


def literal(value: Any) -> str:
    """A value as JSON, clipped if it is long."""
    return clipped(json.dumps(value, ensure_ascii=False, default=float), _LONGEST_VALUE)


def name_of(key: str) -> str:
    """A key without quotes, unless that would leave unclear where it ends."""
    spelled = literal(key)
    return key if key and spelled[1:-1] == key and set(key).isdisjoint(" ,:()") else spelled


def one_of(values: Sequence[Any], room: int) -> str:
    """A phrase that lists as many values as fit in about `room` characters."""
    shown = []
    for value in values:
        shown.append(literal(value))
        if (room := room - len(shown[-1]) - 2) < 0:
            break
    more = f", … and {len(values) - len(shown):,} more" if len(shown) < len(values) else ""
    return ("exactly " if len(values) == 1 else "one of ") + ", ".join(shown) + more


def amount(least: int | None, most: int | None, unit: str) -> str:
    """A phrase for a range of counts, which is empty if any count will do."""
    units = unit if (least if most is None else most) == 1 else f"{unit}s"
    if most is None:
        return f"at least {least} {units}" if least else ""
    if least == most:
        return f"{most} {units}"
    return f"{least} to {most} {units}" if least else f"at most {most} {units}"


def qualified(noun: str, *details: str) -> str:
    return ", ".join(dict.fromkeys(filter(None, (noun, *details))))
