"""Show what becomes of each keyword of a schema, and where a text first goes wrong. Needs no model."""

import argparse
import os
import re
import sys
from typing import Any

import enforcer
from _enforcer_shared.single_bytes import compile_for_bytes
from enforcer_cli._errors import at
from enforcer_cli._files import name_of, read_text
from enforcer_cli._mismatch import first_mismatch
from enforcer_cli._schemas import SCHEMA_HELP, add_schema_options, read_schema, schema_options
from enforcer_cli._table import table

_MISMATCH = 1
_FILE_NAME = re.compile(r'[^"{}\[\]\n]*\.(json|txt)', re.IGNORECASE)  # never JSON, so a missing file is the real fault
_LOOSER = {"key_order": "any", "extra_keys": "allow", "whitespace": "flexible"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("schema", metavar="SCHEMA", help=SCHEMA_HELP)
    parser.add_argument("text", metavar="TEXT", nargs="?", help="a file, - for standard input, or else the text itself")
    add_schema_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.schema == arguments.text == "-":
        raise ValueError("only one of SCHEMA and TEXT can come from standard input")
    options = schema_options(arguments)
    schema = read_schema(arguments.schema, options, arguments.limits)
    name, text = "the text", arguments.text
    if text is not None and (text == "-" or os.path.exists(text) or _FILE_NAME.fullmatch(text)):
        with at(name := name_of(text)):
            text = read_text(text)

    compiled = compile_for_bytes(enforcer.JsonSchema(schema, **options), arguments.limits)
    rows = compiled.explain()
    print(table(("keyword", "status", "detail"), rows) if rows else "The schema has no keywords: any JSON matches.")
    if text is None:
        return 0
    if (mismatch := first_mismatch(compiled, text)) is None:
        print(f"\nOK: {name} matches.")
        return 0
    sys.stdout.flush()  # so that the verdict comes last where both streams go to one file
    hint = _hint(schema, options, text, arguments.limits)
    print(f"enforcer: {name} goes wrong at {mismatch}{hint}", file=sys.stderr)
    return _MISMATCH


def _hint(schema: object, options: dict[str, Any], text: str, limits: enforcer.Limits) -> str:
    """The defaults leave some valid JSON out, which looks like a fault in the text."""

    def matches(changes: dict[str, Any]) -> bool:
        constraint = enforcer.JsonSchema(schema, **(options | changes))
        return first_mismatch(compile_for_bytes(constraint, limits), text) is None

    needed = dict(_LOOSER)
    if not matches(needed):
        return ""
    for name in _LOOSER:
        if matches(fewer := {key: value for key, value in needed.items() if key != name}):
            needed = fewer
    return "; it matches with " + " ".join(f"--{name.replace('_', '-')} {value}" for name, value in needed.items())
