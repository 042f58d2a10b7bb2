"""Reads a file of rows whole before the model loads, so that a bad one costs no work."""

import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from enforcer.generation import images_of
from enforcer_cli._cells import header_of, names_any, read_cells, title_length
from enforcer_cli._errors import at
from enforcer_cli._files import as_json, json_fault, load_json, name_of, read_text

ROWS_HELP = "a CSV, TSV, JSONL or JSON file of rows, or - for standard input"


class Task(NamedTuple):
    row: Any
    prompt: str | list[dict[str, Any]]
    constraint: Any = None


class Row(NamedTuple):
    line: int
    source: str  # the row as JSON, to be repeated beside its result
    task: Task

    @property
    def images(self) -> list[str]:
        """A hash of each image, by which a resumed run knows that it is the same."""
        prompt = self.task.prompt
        return [] if isinstance(prompt, str) else [image.digest[:16] for image in images_of(prompt)]


def read_rows(path: str, task_of: Callable[[Any], Task], fields: Sequence[str], encoding: str | None) -> list[Row]:
    """Read JSON Lines, a JSON array or a table. `fields` are those that the command looks for in a row."""
    rows = []
    with at(name_of(path)):
        text = read_text(path, encoding, advice=", or give its --encoding, such as cp1252")
        if _is_table(path.lower(), text, fields):
            unit, values = "line", _table(text, fields)
        elif (items := _items(text, fields)) is not None:
            unit, values = "item", [*enumerate(items, 1)]
        else:
            unit, values = "", [*numbered_lines(text)]
        for number, value in values:
            with at(f"{unit or 'line'} {number}"):
                source = as_json(value) if unit else value.strip()
                rows.append(Row(number, source, task_of(value if unit else _value(source))))
        if not rows:
            raise ValueError("it holds no rows")
    return rows


def _is_table(name: str, text: str, fields: Sequence[str]) -> bool:
    """Go by the name. Excel calls tab-separated text `.txt`, and a pipe has no name, so there go by the header."""
    if name.endswith((".csv", ".tsv")):
        return True
    if name.endswith((".json", ".jsonl", ".ndjson")) or text.lstrip().startswith(("{", "[")):
        return False
    # To CSV, the escaped quote of a JSON string would end a cell, and the words after it could look like names.
    is_string = re.match(r'\s*"(?:[^"\\\n]|\\.)*\\"', text) is not None
    return not is_string and names_any(text, fields)


def _table(text: str, fields: Sequence[str]) -> list[tuple[int, Any]]:
    if title := title_length(text, fields):
        print(f"enforcer: warning: lines 1 to {title} were taken for a title, and skipped", file=sys.stderr)
        text = "\n" * title + text.split("\n", title)[title]
    if (header := header_of(text)) and not names_any(text, fields):
        wanted, found = " or ".join(map(repr, fields)), repr([*header])
        advice = "remove any title above the names, or say with --template which columns to use"
        raise ValueError(f"the first row must name a column {wanted}, and has {found:.200}: {advice}")
    return [*read_cells(text)]


def _items(text: str, fields: Sequence[str]) -> list[Any] | None:
    """Return the items of a file that is one array, unless that is one row: a chat."""
    if not text.lstrip().startswith("["):
        return None
    try:
        items: list[Any] = load_json(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # a chat on each line
            return None
        raise ValueError(f"line {error.lineno}: column {error.colno}: {json_fault(error)}") from None
    keys = {key for item in items if isinstance(item, dict) for key in item}
    return None if "role" in keys and keys.isdisjoint(fields) and "\n" not in text.strip() else items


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
        advice = "each line must be one JSON value, unless the file is named *.csv or *.tsv"
        raise ValueError(f"column {error.colno}: {json_fault(error)}; {advice}") from None
