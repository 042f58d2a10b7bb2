"""Runs a command over a file of rows, to standard output or to a file that can be resumed."""

import argparse
import hashlib
import json
import sys
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from enforcer_cli._errors import FAILED, one_line
from enforcer_cli._files import name_of
from enforcer_cli._results import Results
from enforcer_cli._rows import Row

# From a row's task to the fields of its result, each as JSON. An `error` or a RuntimeError fails that row alone.
Work = Callable[[Any], dict[str, str]]

# These may differ when a run is resumed: where things are, how the model runs, and the room that a failed row lacked.
_FREE = {"prompts", "texts", "output", "schema", "grammar", "labels"}
_FREE |= {"device", "draft", "trace", "max_context", "max_tokens", "limits"}


def add_row_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--template", metavar="TEXT", help="what the model is given, with {name} for a field or {text} for a text")
    add("--system", metavar="TEXT", help="a system message")
    add("--output", metavar="FILE", help="write a file's results here, and do only the rows that it still lacks")


def run_rows(path: str, rows: list[Row], start: Callable[[], Work], arguments: argparse.Namespace) -> int:
    """Do each row that lacks a result, and return the status. `start` loads the model, if any row needs it."""
    settings = _digest(arguments)
    results = None if arguments.output in (None, "-") else Results(arguments.output, rows, settings)
    missing, status = results.missing if results else rows, 0
    if results:
        results.tidy()
    if not missing:
        return status
    work = start()
    for row in tqdm(missing, unit="row", total=len(rows), initial=len(rows) - len(missing), disable=None):
        # Input and output are spliced in as text, since a round trip through floats would change long numbers.
        fields = {"line": str(row.line), "input": row.source}
        try:
            fields |= work(row.task)
        except RuntimeError as error:
            fields["error"] = json.dumps(one_line(error), ensure_ascii=False)
        if "error" in fields:
            tqdm.write(f"enforcer: error: {name_of(path)}: line {row.line}: {json.loads(fields['error'])}", sys.stderr)
            status = FAILED
        if results:
            results.add(row, as_object(fields | {"settings": f'"{settings}"'}))
        else:
            tqdm.write(as_object(fields), sys.stdout)
            sys.stdout.flush()  # so that an interrupted run keeps what it has done
    if results:
        results.tidy()
    return status


def as_object(fields: dict[str, str]) -> str:
    return "{" + ", ".join(f'"{key}": {value}' for key, value in fields.items()) + "}"


def _digest(arguments: argparse.Namespace) -> str:
    given = {name: value for name, value in vars(arguments).items() if value is not None and value is not False}
    chosen = sorted((name, value) for name, value in given.items() if name not in _FREE)
    return hashlib.sha256(ascii(chosen).encode()).hexdigest()[:12]
