"""Give each label's probability for one text or a file of them."""

import argparse
import functools
import json
from collections.abc import Iterator
from typing import Any

from enforcer.generation import Classifier, Model, answers_of
from enforcer_cli._bulk import Fields, add_row_options, as_object, in_batches, run_rows
from enforcer_cli._errors import at, one_line
from enforcer_cli._files import json_fault, load_json, name_of, read_text
from enforcer_cli._images import RowImages
from enforcer_cli._model import add_model_options, load_model
from enforcer_cli._prompts import with_images
from enforcer_cli._rows import ROWS_HELP, Task, read_argument, read_rows
from enforcer_cli._template import Template
from enforcer_cli._yaml import load_yaml


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("text", metavar="TEXT", nargs="?", help="the text, or - for standard input")
    add("--texts", metavar="FILE", help=ROWS_HELP)
    add_model_options(parser)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--label", action="append", metavar="TEXT", help="one label; repeat it for each")
    add("--labels", metavar="FILE", help="a label on each line; or in JSON or YAML, a list or a map to descriptions")
    parser.add_argument("--question", metavar="TEXT", help="what the labels answer (default: what the text is about)")
    add_row_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.text is None and arguments.texts is None and not arguments.image:
        raise ValueError("one of TEXT, --texts and --image is required")
    if [arguments.text, arguments.texts, arguments.labels].count("-") > 1:
        raise ValueError("only one of the labels and the texts can come from standard input")
    if arguments.output is not None and arguments.texts is None:
        raise ValueError("--output applies only to --texts")
    with at("--label" if arguments.label else name_of(arguments.labels)):
        try:
            arguments.answers = answers_of(arguments.label or _read_labels(arguments.labels))
        except TypeError as error:
            raise ValueError(error) from None
    images, given = RowImages(arguments.image, arguments.texts), arguments.template
    template = Template("{text}" if given is None else given, may_be_fixed=bool(arguments.image))

    def task_of(row: Any) -> Task:
        has_text = "text" not in images.fields and (not isinstance(row, dict) or "text" in row)
        is_image_alone = arguments.image and given is None and not has_text
        return Task(row, with_images("" if is_image_alone else template.fill(row), images.parts(row)))

    if arguments.texts is not None:
        rows = read_rows(arguments.texts, task_of, [*template.fields, *images.fields], arguments.encoding)
        work = functools.partial(_work, arguments)
        return run_rows(arguments.texts, rows, lambda: load_model(arguments), work, arguments)
    task = task_of({} if arguments.text is None else read_argument(arguments.text, "text"))
    print(as_object(_results(_classifier(load_model(arguments), arguments), [task])[0]))
    return 0


def _read_labels(path: str) -> Any:
    text, name = read_text(path), path.lower()
    if name.endswith((".csv", ".tsv")):
        raise ValueError("a table is not read: give a label on each line of a .txt file, or JSON or YAML")
    if name.endswith((".yaml", ".yml")):
        return load_yaml(text)
    if name.endswith(".json") or text.lstrip().startswith(("[", "{")):
        try:
            return load_json(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}, column {error.colno}: {json_fault(error)}") from None
    return [label for line in text.split("\n") if (label := line.removeprefix("\ufeff").strip())]


def _classifier(model: Model, arguments: argparse.Namespace) -> Classifier:
    try:
        return Classifier(model, arguments.answers, arguments.question, arguments.system)
    except Exception as error:  # a chat template may refuse a system message with an error of its own
        raise RuntimeError(one_line(error)) from error


def _work(arguments: argparse.Namespace, model: Model, tasks: list[Task]) -> Iterator[Fields]:
    results = functools.partial(_results, _classifier(model, arguments))
    return in_batches(results, tasks, min(arguments.batch_size, model.max_rows))


def _results(classifier: Classifier, tasks: list[Task]) -> list[Fields]:
    rows = map(classifier.chances, classifier.batch_scores([classifier.prompt(task.prompt) for task in tasks]))
    results = ({"label": next(iter(chances)), "probabilities": chances} for chances in rows)
    return [{name: json.dumps(value, ensure_ascii=False) for name, value in one.items()} for one in results]
