"""The options with which `generate` names its constraint."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import enforcer
from enforcer import hosting
from enforcer.hosting import compile_for_bytes
from enforcer_cli._errors import at
from enforcer_cli._files import name_of, read_text
from enforcer_cli._schemas import SCHEMA_HELP, add_schema_options, read_schema, schema_options
from enforcer_cli._table import printable
from enforcer_cli._template import Template, fields_of

_NO_SOURCE = "there is no `source` to quote"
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
    parser.add_argument(
        "--source",
        dest="quoted",
        metavar="FILE_OR_TEMPLATE",
        help='what "format": "quote" strings are spans of: a file, or {name} for a field (default: the prompt)',
    )


def read_constraint(arguments: argparse.Namespace) -> Callable[[Any], enforcer.Constraint]:
    """Return a function from a row to its constraint, compiled here so that a mistake shows before the model loads.

    What a file held is noted in `arguments.source`, by which a resumed run knows that it is the same.
    """
    options, limits = schema_options(arguments), arguments.limits
    if arguments.grammar is None and (arguments.syntax or arguments.lexer):
        raise ValueError(f"--{'syntax' if arguments.syntax else 'lexer'} applies only to --grammar")
    if arguments.schema is not None:
        return _read_schema(arguments)
    if options or arguments.quoted is not None:
        raise ValueError(f"--{next(iter(options), 'source').replace('_', '-')} applies only to --schema")
    if arguments.grammar is not None:
        with at(name_of(arguments.grammar)):
            return _for_all(_read_grammar(arguments))
    with at("--choice" if arguments.choice else "--regex"):
        fields = {"regex": arguments.regex, "choice": arguments.choice}
        return _for_all(compile_for_bytes(hosting.read_constraint(fields), limits).constraint)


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


def _read_schema(arguments: argparse.Namespace) -> Callable[[Any], enforcer.Constraint]:
    options, limits, quoted = schema_options(arguments), arguments.limits, arguments.quoted
    schema = read_schema(arguments.schema, options, limits)
    arguments.source, rows = schema.contents(), schema.rows
    has_quotes = any(row.detail == _NO_SOURCE for row in rows)
    for row in rows:  # a misspelt keyword is legal, and constrains nothing
        if "did you mean" in row.detail:
            print(f"enforcer: warning: {printable(row.pointer)}: {row.detail}", file=sys.stderr)
    if quoted is None:
        return _for_all(schema.constraint(**options))
    if not has_quotes:
        raise ValueError('--source applies only to a schema that has a string with "format": "quote"')
    if fields_of(quoted):
        template = Template(quoted, "--source")
        return lambda row: schema.constraint(source=template.fill(row), **options)
    if quoted != "-" and not os.path.exists(quoted):
        raise ValueError(f"--source: there is no file {quoted!r}; a row's field goes in braces, as in {{text}}")
    with at(name_of(quoted)):
        arguments.quoted = read_text(quoted)
    return _for_all(compile_for_bytes(schema.constraint(source=arguments.quoted, **options), limits).constraint)


def _for_all(constraint: enforcer.Constraint) -> Callable[[Any], enforcer.Constraint]:
    return lambda _: constraint
