"""A JSONL file of inputs, read whole before the model loads, so that a bad line costs no work."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from enforcer_cli._errors import at
from enforcer_cli._files import json_fault, load_json, name_of, read_text


class Row(NamedTuple):
    line: int
    source: str  # the line's own JSON, to be repeated beside its result
    task: Any  # what the model is given


def read_rows(path: str, task_of: Callable[[Any], Any], plural: str) -> list[Row]:
    rows = []
    with at(name_of(path)):
        # Not `splitlines`: a JSON string may hold U+2028.
        for number, line in enumerate(read_text(path).split("\n"), 1):
            # Files that were joined keep their byte-order marks.
            if source := line.removeprefix("\ufeff").strip():
                with at(f"line {number}"):
                    rows.append(Row(number, source, task_of(_value(source))))
        if not rows:
            raise ValueError(f"it holds no {plural}")
    return rows


def read_argument(text: str, noun: str) -> str:
    """The one input that stands in for a file."""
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
