"""The options with which `generate` names its constraint."""

import argparse
import re
import sys

import enforcer
from _enforcer_shared.single_bytes import compile_for_bytes
from enforcer import hosting
from enforcer_cli._errors import at
from enforcer_cli._files import name_of, read_text
from enforcer_cli._schemas import SCHEMA_HELP, add_schema_options, read_schema, schema_options
from enforcer_cli._table import printable

_ON_TOKENS = re.compile(".*(is not a token of this vocabulary|an end token is supported only)")


def add_constraint_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--schema", help=SCHEMA_HELP)
    add("--regex", metavar="PATTERN", help="a Python pattern that the whole output matches")
    add("--choice", action="append", metavar="TEXT", help="one possible output; repeat it for each")
    add("--grammar", metavar="FILE", help="a context-free grammar that the whole output follows")
    parser.add_argument(
        "--syntax",
        choices=["lark", "gbnf", "llguidance"],
        help="of --grammar; by default gbnf if it is named *.gbnf or has a `::=` rule, and otherwise lark",
    )
    parser.add_argument("--lexer", choices=["longest"], help="cut the text into terminals as Lark's own lexer does")
    add_schema_options(parser)


def read_constraint(arguments: argparse.Namespace) -> enforcer.Constraint:
    """It is compiled here too, so that a mistake shows before the model loads.

    What a file held is noted in `arguments.source`, by which a resumed run knows that it is the same.
    """
    options, limits = schema_options(arguments), arguments.limits
    if arguments.grammar is None and (arguments.syntax or arguments.lexer):
        raise ValueError(f"--{'syntax' if arguments.syntax else 'lexer'} applies only to --grammar")
    if arguments.schema is not None:
        arguments.source = read_schema(arguments.schema, options, limits)
        schema = enforcer.JsonSchema(arguments.source, **options)
        _warn_of_unknown_keywords(compile_for_bytes(schema, limits).explain())
        return schema
    if options:
        raise ValueError(f"--{next(iter(options)).replace('_', '-')} applies only to --schema")
    if arguments.grammar is not None:
        with at(name_of(arguments.grammar)):
            return _read_grammar(arguments)
    with at("--choice" if arguments.choice else "--regex"):
        fields = {"regex": arguments.regex, "choice": arguments.choice}
        return compile_for_bytes(hosting.read_constraint(fields), limits).constraint


def _read_grammar(arguments: argparse.Namespace) -> enforcer.Grammar:
    arguments.source = text = read_text(arguments.grammar)
    has_gbnf_rule = hosting.read_constraint({"grammar": text}) == enforcer.Grammar(text, syntax="gbnf")
    is_gbnf = has_gbnf_rule or arguments.grammar.lower().endswith(".gbnf")
    grammar = enforcer.Grammar(text, syntax=arguments.syntax or ("gbnf" if is_gbnf else "lark"), lexer=arguments.lexer)
    try:
        compile_for_bytes(grammar, arguments.limits)
    except enforcer.ConstraintError as error:
        if not _ON_TOKENS.match(str(error)):  # only the model's own tokenizer can judge that
            raise
    return grammar


def _warn_of_unknown_keywords(rows: list[enforcer.Explanation]) -> None:
    """A misspelt keyword, or a file that is no schema, is legal and constrains nothing."""
    is_idle = all(row.status == "annotation" for row in rows)
    for row in rows:
        if row.detail.startswith("unknown keyword") and (is_idle or "did you mean" in row.detail):
            print(f"enforcer: warning: {printable(row.pointer)}: {row.detail}", file=sys.stderr)
