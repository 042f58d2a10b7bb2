"""Reads the constraint in each of a request's fields, which SGLang hands over as text."""

import json
from typing import Any, Literal

import enforcer
from enforcer.hosting import read_constraint

Whitespace = Literal["flexible", "compact"]
_ANY_JSON = "$$ANY$$"


def json_constraint(text: str, whitespace: Whitespace) -> enforcer.Constraint:
    schema: object = "{}" if text == _ANY_JSON else text
    match _loaded(text):
        # SGLang's schema for a named tool does not say that a call is an object, so `[1]` would satisfy it.
        case {"type": "array", "items": {"required": ["name", "parameters"], "properties": _} as call} as calls:
            schema = text if "type" in call else {**calls, "items": {"type": "object", **call}}
    return read_constraint({"json": schema}, whitespace=whitespace)


def tag_constraint(text: str) -> enforcer.StructuralTag:
    """Read a structural tag. In SGLang the older form may have `at_least_one`, and a structure no schema."""
    match _loaded(text):
        case {"structures": [*structures], **rest} if all(isinstance(one, dict) for one in structures):
            structures = [{**one, "schema": {} if one.get("schema") is None else one["schema"]} for one in structures]
            if not rest.pop("at_least_one", False):
                return enforcer.StructuralTag({**rest, "structures": structures}, strict=False)
            tags = [
                {"content": {"type": "json_schema", "json_schema": one.pop("schema")}, "type": "tag", **one}
                for one in structures
            ]
            run = {"type": "triggered_tags", "triggers": rest.pop("triggers", None), "tags": tags, "at_least_one": True}
            return enforcer.StructuralTag({**rest, "format": run}, strict=False)
    return enforcer.StructuralTag(text, strict=False)


def _loaded(text: str) -> Any:
    """Parse JSON, or return None, so that the engine says where the fault is."""
    try:
        return json.loads(text)
    except ValueError:
        return None
