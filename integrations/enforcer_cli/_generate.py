"""Generate text that satisfies a constraint, for one prompt or a file of them."""

import argparse
import json
import math
import re
import sys
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

import enforcer
from _enforcer_shared.outcomes import caution
from enforcer.hosting import Answer
from enforcer_cli._constraints import add_constraint_options, read_constraint
from enforcer_cli._errors import FAILED, at, needing, one_line
from enforcer_cli._files import name_of, read_text
from enforcer_cli._model import Model, Prompt, add_model_options, extra_for, positive
from enforcer_cli._prompts import Record, read_prompts
from enforcer_cli._trace import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prompts = parser.add_mutually_exclusive_group(required=True)
    prompts.add_argument("prompt", metavar="PROMPT", nargs="?", help="the prompt, or - for standard input")
    prompts.add_argument("--prompts", metavar="FILE", help="a JSONL file of prompts, or - for standard input")
    add_model_options(parser)
    add_constraint_options(parser)
    add = parser.add_argument
    add("--raw", action="store_true", help="continue the prompt as it is, without the model's chat template")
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
    if [arguments.prompt, arguments.prompts, arguments.schema, arguments.grammar].count("-") > 1:
        raise ValueError("only one of the constraint and the prompts can come from standard input")
    constraint = read_constraint(arguments)
    if arguments.prompts is not None:
        return _run_file(read_prompts(arguments.prompts), constraint, arguments)

    prompt = arguments.prompt
    if prompt == "-":
        with at(name_of(prompt)):
            prompt = read_text(prompt).removesuffix("\n")
    if not prompt:
        raise ValueError("the prompt is empty")
    reply = _reply(_load(arguments), prompt, constraint, arguments)
    print(reply.text)
    if message := caution(reply, "--max-tokens or the context"):
        print(f"enforcer: warning: {message}", file=sys.stderr)
    return 0


def _run_file(records: list[Record], constraint: enforcer.Constraint, arguments: argparse.Namespace) -> int:
    model, status = _load(arguments), 0
    for record in tqdm(records, unit="prompt", disable=None):
        # Input and output are spliced in as text, since a round trip through floats would change long numbers.
        fields = {"line": str(record.line), "input": record.source}
        try:
            reply = _reply(model, record.prompt, constraint, arguments)
        except RuntimeError as error:
            fields["error"], status = json.dumps(one_line(error), ensure_ascii=False), FAILED
            tqdm.write(f"enforcer: error: {name_of(arguments.prompts)}: line {record.line}: {error}", sys.stderr)
        else:
            is_json = isinstance(constraint, enforcer.JsonSchema)
            output = re.sub(r"[\r\n]\s*", "", reply.text) if is_json else json.dumps(reply.text, ensure_ascii=False)
            fields |= {"output": output, "was_cut_short": json.dumps(reply.was_cut_short)}
        tqdm.write("{" + ", ".join(f'"{key}": {value}' for key, value in fields.items()) + "}", sys.stdout)
        sys.stdout.flush()  # so that an interrupted run keeps what it has done
    return status


def _load(arguments: argparse.Namespace) -> Model:
    extra = extra_for(arguments.model)
    host: Callable[[str, str | None, int], Model]
    with needing(extra):
        if extra == "llama-cpp":
            from enforcer_cli._llama_cpp import LlamaCppHost

            host = LlamaCppHost
        else:
            from enforcer_cli._transformers import TransformersHost

            host = TransformersHost
    try:
        return host(arguments.model, arguments.device, arguments.max_context)
    except Exception as error:  # hosts raise anything, down to an AssertionError for a missing GPU
        raise RuntimeError(f"cannot load {arguments.model}: {one_line(error)}") from error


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
