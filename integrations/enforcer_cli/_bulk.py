"""Runs a command over a file of rows, to standard output or to a file that can be resumed."""

import argparse
import hashlib
import json
import sys
from collections.abc import Callable, Iterable, Iterator

from tqdm import tqdm

from enforcer.generation import Model
from enforcer_cli._errors import FAILED, one_line
from enforcer_cli._files import name_of
from enforcer_cli._images import add_image_options
from enforcer_cli._model import positive
from enforcer_cli._results import Results
from enforcer_cli._rows import Row, Task

Fields = dict[str, str]  # of a result, each as JSON
# Gives a result for each task in turn, as soon as it has one. An `error` fails that row alone.
Work = Callable[[Model, list[Task]], Iterable[Fields]]

# These may differ when a run is resumed: where things are, how the model runs, and the room that a failed row lacked.
_FREE = {"prompts", "texts", "output", "schema", "grammar", "labels", "image", "no_image", "encoding"}
_FREE |= {"device", "draft", "search", "trace", "max_context", "max_tokens", "limits", "batch_size"}


def add_row_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--template", metavar="TEXT", help="what the model is given, with {name} for a field or {text} for a text")
    add("--system", metavar="TEXT", help="a system message")
    add("--output", metavar="FILE", help="write a file's results here, and do only the rows that it still lacks")
    add("--batch-size", type=positive, default=8, metavar="N", help="how many rows run together (default: 8)")
    add("--encoding", metavar="NAME", help="of the file of rows, such as cp1252 (default: UTF-8, UTF-16 or UTF-32)")
    add_image_options(parser)


def run_rows(path: str, rows: list[Row], load: Callable[[], Model], work: Work, arguments: argparse.Namespace) -> int:
    """Do each row that lacks a result, and return the status. The model is loaded only if a row needs it."""
    settings = _digest(arguments)
    results = None if arguments.output in (None, "-") else Results(arguments.output, rows, settings)
    missing, status = results.missing if results else rows, 0
    if results:
        results.tidy()
    if not missing:
        return status
    _check_images(model := load(), missing, arguments)
    done = zip(missing, work(model, [row.task for row in missing]), strict=True)
    for row, found in tqdm(done, unit="row", total=len(rows), initial=len(rows) - len(missing), disable=None):
        # Input and output are spliced in as text, since a round trip through floats would change long numbers.
        fields = {"line": str(row.line), "input": row.source}
        fields |= ({"images": json.dumps(row.images)} if row.images else {}) | found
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


def _check_images(model: Model, rows: list[Row], arguments: argparse.Namespace) -> None:
    """Stop before any work if images cannot be read, or if the model would answer without seeing them."""
    for row in rows:
        if row.images and model.cannot_see:
            raise ValueError(f"line {row.line} has an image, and {model.cannot_see}")
        is_unused = not row.images and isinstance(row.task.row, dict) and "image" in row.task.row
        if is_unused and row.task.row["image"] and not (model.cannot_see or arguments.no_image):
            raise ValueError(f"line {row.line} has an `image`: show it with --image '{{image}}', or give --no-image")


def in_batches(results: Callable[[list[Task]], list[Fields]], tasks: list[Task], size: int) -> Iterator[Fields]:
    """Give each task's result. A batch that fails is done again a row at a time, so that only the faulty one fails."""
    for start in range(0, len(tasks), size):
        batch, found = tasks[start : start + size], None
        try:
            found = results(batch)
        except Exception as error:  # a chat template, too, may refuse a prompt with an error of its own
            if len(batch) == 1:
                found = [failure(error)]
        yield from found or in_batches(results, batch, 1)


def failure(error: Exception) -> Fields:
    return {"error": json.dumps(one_line(error), ensure_ascii=False)}


def as_object(fields: Fields) -> str:
    return "{" + ", ".join(f'"{key}": {value}' for key, value in fields.items()) + "}"


def _digest(arguments: argparse.Namespace) -> str:
    given = {name: value for name, value in vars(arguments).items() if value is not None and value is not False}
    chosen = sorted((name, value) for name, value in given.items() if name not in _FREE)
    return hashlib.sha256(ascii(chosen).encode()).hexdigest()[:12]
