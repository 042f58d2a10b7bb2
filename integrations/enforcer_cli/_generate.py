"""Generate text that satisfies a constraint, for one prompt or a file of them."""

import argparse
import json
import math
import re
import sys
from typing import Any

from tqdm import tqdm

import enforcer
from _enforcer_shared.outcomes import caution
from enforcer.hosting import Answer
from enforcer_cli._bulk import Work, add_row_options, run_rows
from enforcer_cli._constraints import add_constraint_options, read_constraint
from enforcer_cli._errors import one_line
from enforcer_cli._loading import load_model
from enforcer_cli._model import Model, Prompt, add_model_options, positive
from enforcer_cli._prompts import read_prompt
from enforcer_cli._rows import read_argument, read_rows
from enforcer_cli._template import Template
from enforcer_cli._trace import describe

Task = tuple[Prompt, enforcer.Constraint]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prompts = parser.add_mutually_exclusive_group(required=True)
    prompts.add_argument("prompt", metavar="PROMPT", nargs="?", help="the prompt, or - for standard input")
    prompts.add_argument("--prompts", metavar="FILE", help="a JSONL file of prompts, or - for standard input")
    add_model_options(parser)
    add_constraint_options(parser)
    add_row_options(parser)
    add = parser.add_argument
    add("--raw", action="store_true", help="continue the prompt as it is, without the model's chat template")
    add("--describe", action="store_true", help="put an account of the constraint in the prompt")
    add("--details", action="store_true", help="add overrides, probabilities and quotes to each row of --prompts")
    add("--end-loops", action="store_true", help="close a string or an array that repeats itself")
    add("--max-tokens", type=positive, default=512, metavar="N", help="the output ends within N tokens (default: 512)")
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
    if arguments.system is not None and arguments.raw:
        raise ValueError("--system needs the chat template, which --raw leaves out")
    constraint_of = read_constraint(arguments)
    template = None if arguments.template is None else Template(arguments.template)

    def task_of(row: Any) -> Task:
        return read_prompt(row, template, arguments.system), constraint_of(row)

    if arguments.prompts is not None:
        rows = read_rows(arguments.prompts, task_of, "prompts")
        return run_rows(arguments.prompts, rows, lambda: _start(arguments), arguments)

    prompt, constraint = task_of(read_argument(arguments.prompt, "prompt"))
    reply = _reply(load_model(arguments), prompt, constraint, arguments)
    print(reply.text)
    if message := caution(reply, "--max-tokens or the context"):
        print(f"enforcer: warning: {message}", file=sys.stderr)
    return 0


def _start(arguments: argparse.Namespace) -> Work:
    model = load_model(arguments)
    if arguments.system is not None and not model.has_chat_template:
        raise ValueError("the model has no chat template, so it takes no system message")

    def work(task: Task) -> dict[str, str]:
        prompt, constraint = task
        reply = _reply(model, prompt, constraint, arguments)
        is_json = isinstance(constraint, enforcer.JsonSchema)
        output = re.sub(r"[\r\n]\s*", "", reply.text) if is_json else json.dumps(reply.text, ensure_ascii=False)
        names = ["was_cut_short", *(("overrides", "probabilities", "quotes") if arguments.details else ())]
        return {"output": output, **{name: json.dumps(getattr(reply, name), ensure_ascii=False) for name in names}}

    return work


def _reply(model: Model, prompt: Prompt, constraint: enforcer.Constraint, arguments: argparse.Namespace) -> Answer[Any]:
    if not model.has_chat_template and not isinstance(prompt, str):
        raise RuntimeError("the model has no chat template, so it takes a text and not messages")
    if model.has_chat_template and isinstance(prompt, str) and not arguments.raw:
        prompt = [{"role": "user", "content": prompt}]
    try:
        answer, trace = model.reply(prompt, constraint, arguments)
    except Exception as error:  # a chat template, too, may refuse a prompt with an error of its own
        raise RuntimeError(one_line(error)) from error
    if trace:
        tqdm.write(describe(trace, constraint, arguments.limits), sys.stderr)
    return answer
