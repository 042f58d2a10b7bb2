"""Show what becomes of each keyword of a schema, and where a text first goes wrong. Needs no model."""

import argparse
import functools
import os
import re
import sys
from collections.abc import Callable

import enforcer
from enforcer_cli._errors import at
from enforcer_cli._files import name_of, read_text
from enforcer_cli._mismatch import first_mismatch, matches
from enforcer_cli._rows import numbered_lines
from enforcer_cli._schemas import SCHEMA_HELP, add_schema_options, read_schema, schema_options
from enforcer_cli._table import table

_MISMATCH = 1
# Never JSON, so a missing file is the real fault.
_FILE_NAME = re.compile(r'[^"{}\[\]\n]*\.(json|jsonl|ndjson|txt)', re.IGNORECASE)
_LOOSER = {"key_order": "any", "extra_keys": "allow", "whitespace": "flexible"}

Compile = Callable[..., enforcer.CompiledConstraint]  # the schema, with some options changed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("schema", metavar="SCHEMA", help=SCHEMA_HELP)
    # With `nargs="?"`, argparse would take it to be absent when an option stands between it and SCHEMA.
    add("text", metavar="[TEXT]", help="a file, - for standard input, or else the text itself").required = False
    add("--lines", action="store_true", help="TEXT has a value on each line, as a *.jsonl or *.ndjson file has")
    add_schema_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.text == "-" and arguments.schema.partition("#")[0] == "-":
        raise ValueError("only one of SCHEMA and TEXT can come from standard input")
    if arguments.lines and arguments.text is None:
        raise ValueError("--lines applies only to a TEXT")
    options = schema_options(arguments)
    schema = read_schema(arguments.schema, options, arguments.limits)
    name, text = "the text", arguments.text
    if text is not None and (text == "-" or os.path.exists(text) or _FILE_NAME.fullmatch(text)):
        with at(name := name_of(text)):
            text = read_text(text)
    has_lines = arguments.lines or name.lower().endswith((".jsonl", ".ndjson"))
    if has_lines and not any(numbered_lines(text)):
        raise ValueError(f"{name}: it holds no values")

    @functools.cache
    def compiled(**changes: str) -> enforcer.CompiledConstraint:
        return schema.for_bytes(arguments.limits, **(options | changes))

    rows = schema.rows
    print(table(("keyword", "status", "detail"), rows) if rows else "The schema has no keywords: any JSON matches.")
    sys.stdout.flush()  # so that the verdict comes last where both streams go to one file
    if text is None:
        return 0
    return (_check_lines if has_lines else _check_whole)(compiled, name, text)


def _check_whole(compiled: Compile, name: str, text: str) -> int:
    if matches(compiled(), text):
        print(f"\nOK: {name} matches.")
        return 0
    lines = [line for _, line in numbered_lines(text)]
    is_json_lines = len(lines) > 1 and matches(compiled(**_LOOSER), lines[0])
    hint = "; for a value on each line, add --lines" if is_json_lines else _hint(compiled, text)
    print(f"enforcer: {name} goes wrong at {first_mismatch(compiled(), text)}{hint}", file=sys.stderr)
    return _MISMATCH


def _check_lines(compiled: Compile, name: str, text: str) -> int:
    total = wrong = 0
    for number, line in numbered_lines(text):
        total += 1
        if not matches(compiled(), line):
            wrong += 1
            mismatch = first_mismatch(compiled(), line, number)
            print(f"enforcer: {name} goes wrong at {mismatch}{_hint(compiled, line)}", file=sys.stderr)
    if wrong:
        print(f"enforcer: lines that do not match: {wrong} of {total}", file=sys.stderr)
        return _MISMATCH
    print(f"\nOK: every line of {name} matches, {total} in all.")
    return 0


def _hint(compiled: Compile, text: str) -> str:
    """Name the options under which a text would match, since the defaults leave some valid JSON out."""
    needed = dict(_LOOSER)
    if not matches(compiled(**needed), text):
        return ""
    for name in _LOOSER:
        if matches(compiled(**(fewer := {key: value for key, value in needed.items() if key != name})), text):
            needed = fewer
    return "; it matches with " + " ".join(f"--{name.replace('_', '-')} {value}" for name, value in needed.items())
