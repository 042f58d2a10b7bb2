"""Reads a JSONL file of inputs whole before the model loads, so that a bad line costs no work."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from enforcer_cli._errors import at
from enforcer_cli._files import as_json, json_fault, load_json, name_of, read_text


class Row(NamedTuple):
    line: int
    source: str  # the line's own JSON, to be repeated beside its result
    task: Any  # what the model is given


def read_rows(path: str, task_of: Callable[[Any], Any], plural: str) -> list[Row]:
    rows = []
    with at(name_of(path)):
        text = read_text(path)
        items = _items(text)
        for number, line in numbered_lines(text) if items is None else enumerate(map(as_json, items), 1):
            with at(f"{'line' if items is None else 'item'} {number}"):
                rows.append(Row(number, source := line.strip(), task_of(_value(source))))
        if not rows:
            raise ValueError(f"it holds no {plural}")
    return rows


def _items(text: str) -> list[Any] | None:
    """Return the items of a file that is one array over several lines. An array on one line is a row."""
    if not text.lstrip().startswith("[") or "\n" not in text.strip():
        return None
    try:
        items: list[Any] = load_json(text)
    except json.JSONDecodeError:
        return None
    return items


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers."""
    for number, line in enumerate(text.split("\n"), 1):  # not `splitlines`: a JSON string may hold U+2028
        if (line := line.removeprefix("\ufeff")).strip():  # files that were joined keep their byte-order marks
            yield number, line


def read_argument(text: str, noun: str) -> str:
    """Read the one input that stands in for a file."""
    if text == "-":
        with at(name_of(text)):
            text = read_text(text).removesuffix("\n")
    if not text:
        raise ValueError(f"the {noun} is empty")
    return text


def _value(source: str) -> Any:
    try:
        return load_json(source)
    except json.JSONDecodeError as error:
        raise ValueError(f"column {error.colno}: {json_fault(error)}; each line must be one JSON value") from None
