"""From a command's SCHEMA argument and its options to a constraint."""

import argparse
import json
from typing import Any

import enforcer
from _enforcer_shared.single_bytes import compile_for_bytes
from enforcer_cli._errors import at
from enforcer_cli._files import json_fault, load_json, name_of, read_text
from enforcer_cli._wrappers import unwrap
from enforcer_cli._yaml import load_yaml

SCHEMA_HELP = "a JSON or YAML file, - for standard input, or a JSON object itself"
_OPTIONS = {
    "key_order": (("schema", "any"), "the order of an object's keys"),
    "extra_keys": (("avoid", "allow"), "undeclared keys, where the schema is silent on them"),
    "whitespace": (("flexible", "compact", "spaced"), "whitespace between JSON's tokens"),
}


def add_schema_options(parser: argparse.ArgumentParser) -> None:
    for name, (choices, meaning) in _OPTIONS.items():
        parser.add_argument("--" + name.replace("_", "-"), choices=choices, help=f"{meaning} (default: {choices[0]})")


def schema_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in _OPTIONS if getattr(arguments, name)}


def read_schema(source: str, options: dict[str, Any], limits: enforcer.Limits) -> Any:
    """What `JsonSchema` takes, already known to compile with these options."""
    is_inline = source.lstrip().startswith("{")
    with at("the schema" if is_inline else name_of(source)):
        text = source if is_inline else read_text(source)
        if not text.strip():
            raise ValueError("it is empty")
        name = source.lower()
        is_json = name.endswith(".json") or (not name.endswith((".yaml", ".yml")) and text.lstrip()[0] in "{[")
        try:
            document = load_json(text) if is_json else load_yaml(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}, column {error.colno}: {json_fault(error)}") from None
        schema = unwrap(document)
        if not isinstance(schema, dict | bool):
            raise ValueError(f"a schema is an object or a boolean, not {schema!r:.60}")
        if is_json and schema is document:
            schema = text  # which may hold numbers with more digits than a float
        compile_for_bytes(enforcer.JsonSchema(schema, **options), limits)
    return schema
