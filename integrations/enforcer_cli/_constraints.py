"""The options with which `generate` names its constraint."""

import argparse
import sys

import enforcer
from _enforcer_shared.single_bytes import compile_for_bytes
from enforcer import hosting
from enforcer_cli._errors import at
from enforcer_cli._files import name_of, read_text
from enforcer_cli._schemas import SCHEMA_HELP, add_schema_options, read_schema, schema_options
from enforcer_cli._table import printable


def add_constraint_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--schema", help=SCHEMA_HELP)
    add("--regex", metavar="PATTERN", help="a Python pattern that the whole output matches")
    add("--choice", action="append", metavar="TEXT", help="one possible output; repeat it for each")
    add("--grammar", metavar="FILE", help="GBNF if it is named *.gbnf or has a `::=` rule, and otherwise Lark's syntax")
    add_schema_options(parser)


def read_constraint(arguments: argparse.Namespace) -> enforcer.Constraint:
    """It is compiled here too, so that a mistake shows before the model loads."""
    options, limits = schema_options(arguments), arguments.limits
    if arguments.schema is not None:
        schema = enforcer.JsonSchema(read_schema(arguments.schema, options, limits), **options)
        _warn_of_unknown_keywords(compile_for_bytes(schema, limits).explain())
        return schema
    if options:
        raise ValueError(f"--{next(iter(options)).replace('_', '-')} applies only to --schema")
    with at("--choice" if arguments.choice else "--regex" if arguments.grammar is None else name_of(arguments.grammar)):
        text = None if arguments.grammar is None else read_text(arguments.grammar)
        if text is not None and arguments.grammar.lower().endswith(".gbnf"):
            return compile_for_bytes(enforcer.Grammar(text, syntax="gbnf"), limits).constraint
        fields = {"regex": arguments.regex, "choice": arguments.choice, "grammar": text}
        return compile_for_bytes(hosting.read_constraint(fields), limits).constraint


def _warn_of_unknown_keywords(rows: list[enforcer.Explanation]) -> None:
    """A misspelt keyword, or a file that is no schema, is legal and constrains nothing."""
    is_idle = all(row.status == "annotation" for row in rows)
    for row in rows:
        if row.detail.startswith("unknown keyword") and (is_idle or "did you mean" in row.detail):
            print(f"enforcer: warning: {printable(row.pointer)}: {row.detail}", file=sys.stderr)
