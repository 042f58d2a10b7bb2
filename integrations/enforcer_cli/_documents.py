"""Parses a file that holds schemas: JSON, JSON with comments, or YAML."""

import json
import re
from typing import Any

from enforcer_cli._files import load_json
from enforcer_cli._yaml import load_yaml

JSON_SUFFIXES, YAML_SUFFIXES = (".json", ".jsonc"), (".yaml", ".yml")


def load_document(text: str, name: str) -> Any:
    if not text.strip():
        raise ValueError("it is empty")
    name = name.lower()
    if name.endswith(YAML_SUFFIXES) or not (name.endswith(JSON_SUFFIXES) or re.match(r"\s*([{[]|/[/*])", text)):
        return load_yaml(text)
    try:
        return load_json(text)  # RapidJSON refuses the lone surrogates with which patterns name ranges
    except json.JSONDecodeError:
        from enforcer_cli._commented import load_commented

        return load_commented(text)
