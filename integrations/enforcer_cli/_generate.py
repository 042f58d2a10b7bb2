"""Generate text that satisfies a constraint, for one prompt or a file of them."""

import argparse
import functools
import json
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

import enforcer
from enforcer import generation
from enforcer.generation import Job, Model, Options
from enforcer.hosting import Answer
from enforcer_cli._bulk import Fields, add_row_options, failure, in_batches, run_rows
from enforcer_cli._constraints import add_constraint_options, read_constraint
from enforcer_cli._errors import one_line
from enforcer_cli._images import RowImages
from enforcer_cli._model import add_model_options, add_writing_options, load_model, positive, reasoning_style
from enforcer_cli._prompts import PROMPT_FIELDS, read_prompt
from enforcer_cli._rows import ROWS_HELP, Task, read_argument, read_rows
from enforcer_cli._template import Template
from enforcer_cli._trace import trace_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prompts = parser.add_mutually_exclusive_group(required=True)
    prompts.add_argument("prompt", metavar="PROMPT", nargs="?", help="the prompt, or - for standard input")
    prompts.add_argument("--prompts", metavar="FILE", help=ROWS_HELP)
    add_model_options(parser)
    add_writing_options(parser)
    add_constraint_options(parser)
    add_row_options(parser)
    add = parser.add_argument
    add("--raw", action="store_true", help="continue the prompt as it is, without the model's chat template")
    add("--details", action="store_true", help="add overrides, probabilities and quotes to each row of --prompts")
    add("--max-tokens", type=positive, metavar="N", help="the budget (default: 512, or 4096 with reasoning)")
    add("--temperature", type=float, default=0.0, metavar="T", help="0 takes the likeliest token (default: 0)")
    add("--seed", type=int, metavar="N", help="makes sampling repeatable")
    add("--trace", action="store_true", help="show on standard error where the constraint overruled the model")


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.temperature < math.inf:
        raise ValueError(f"--temperature must be a number from 0 up, not {arguments.temperature}")
    if arguments.seed is not None and not 0 <= arguments.seed < 2**32 - 1:  # llama.cpp reads 2**32 - 1 as no seed
        raise ValueError(f"--seed must be from 0 to {2**32 - 2}, not {arguments.seed}")
    if [arguments.prompt, arguments.prompts, arguments.schema, arguments.grammar, arguments.quoted].count("-") > 1:
        raise ValueError("only one of the constraint and the prompts can come from standard input")
    if (arguments.output is not None or arguments.details) and arguments.prompts is None:
        raise ValueError(f"--{'details' if arguments.details else 'output'} applies only to --prompts")
    if (arguments.system is not None or arguments.image) and arguments.raw:
        raise ValueError(
            f"--{'image' if arguments.image else 'system'} needs the chat template, which --raw leaves out"
        )
    constraint_of = read_constraint(arguments)
    images, given = RowImages(arguments.image, arguments.prompts), arguments.template
    template = None if given is None else Template(given, may_be_fixed=bool(images.fields))

    def task_of(row: Any) -> Task:
        return Task(row, read_prompt(row, template, arguments.system, images), constraint_of(row))

    if arguments.prompts is not None:
        fields = [*(template.fields if template else PROMPT_FIELDS), *images.fields]
        rows = read_rows(arguments.prompts, task_of, fields, arguments.encoding)
        work = functools.partial(_work, arguments)
        return run_rows(arguments.prompts, rows, lambda: _load(arguments), work, arguments)

    task = task_of(read_argument(arguments.prompt, "prompt"))
    model = _load(arguments)
    try:
        (reply,) = _replies(model, [task], arguments)
        if reply.error:
            raise reply.error
    except Exception as error:  # a chat template, too, may refuse a prompt with an error of its own
        raise RuntimeError(one_line(error)) from error
    print(reply.text)
    if (place := generation.overridden(reply, "loop")) is not None:
        print(f"enforcer: warning: the output is valid, but was stopped from repeating itself{place}", file=sys.stderr)
    if message := _cut_short(reply):
        raise RuntimeError(message)
    return 0


def _load(arguments: argparse.Namespace) -> Model:
    model = load_model(arguments, temperature=arguments.temperature, seed=arguments.seed)
    generation.check_drafts(model, arguments.draft)
    generation.check_search(model, arguments.search)
    if arguments.system is not None and not model.has_chat_template:
        raise ValueError("the model has no chat template, so it takes no system message")
    return model


def _work(arguments: argparse.Namespace, model: Model, tasks: list[Task]) -> Iterator[Fields]:
    def results(batch: list[Task]) -> list[Fields]:
        pairs = zip(batch, _replies(model, batch, arguments), strict=True)
        return [failure(reply.error) if reply.error else _result(task, reply, arguments) for task, reply in pairs]

    return in_batches(results, tasks, min(arguments.batch_size, model.max_rows))


def _result(task: Task, reply: Answer[Any], arguments: argparse.Namespace) -> Fields:
    is_json = isinstance(task.constraint, enforcer.JsonSchema)
    output = re.sub(r"[\r\n]\s*", "", reply.text) if is_json else json.dumps(reply.text, ensure_ascii=False)
    names = [name for name in ("overrides", "wanted", "reasoning") if getattr(reply, name)]
    names += ["overrides", "probabilities", "quotes"] if arguments.details else []
    report = {name: json.dumps(getattr(reply, name), ensure_ascii=False) for name in names}
    if message := _cut_short(reply):  # under another name, so that nobody takes it for a result
        return {"error": json.dumps(message, ensure_ascii=False), "cut_short": output, **report}
    return {"output": output, **report}


def _cut_short(reply: Answer[Any]) -> str | None:
    place = generation.overridden(reply, "budget")
    message = f"the output was cut short{place} to fit --max-tokens or the context, so it is not the model's own"
    return None if place is None else message


def _replies(model: Model, tasks: list[Task], arguments: argparse.Namespace) -> list[Answer[Any]]:
    jobs = [_job(model, task, arguments) for task in tasks]
    outputs = [job.output() for job in jobs]
    for _ in generation.write(model, outputs, draft=arguments.draft):
        pass
    for output in outputs if arguments.trace else ():
        tqdm.write(trace_of(output), sys.stderr)
    return [job.without_reasoning(output.answer()) for job, output in zip(jobs, outputs, strict=True)]


def _job(model: Model, task: Task, arguments: argparse.Namespace) -> Job:
    prompt = task.prompt
    if isinstance(prompt, str) and model.has_chat_template and not arguments.raw:
        prompt = [{"role": "user", "content": prompt}]
    elif isinstance(prompt, str) and arguments.template is not None:  # the template is the caller's own, and no row is
        prompt = Template(arguments.template).fill(task.row, model.control_tokens.escaped)
    given = vars(arguments) | {"details": arguments.details or arguments.trace, "reasoning": reasoning_style(arguments)}
    return Job(model, prompt, task.constraint, Options.split(given)[0])
