"""Makes an instance of a type from an output."""

import enum
import functools
import json
from decimal import Decimal
from typing import Any

import pydantic
from pydantic_core import SchemaValidator, core_schema

from enforcer.languages.schema.read.pydantic_types.keywords import Core

_NOT_SCHEMAS = ("metadata", "serialization", "default", "expected", "config", "members")


def instance(source: Any, text: str) -> Any:
    """Validate JSON as pydantic does, but also read a `Literal` of a plain Enum's member from the member's value."""
    adapter = pydantic.TypeAdapter(source)
    core = _reading_members(adapter.core_schema)
    if core is adapter.core_schema:
        return adapter.validate_json(text)
    try:  # a model's finished validator would be used in place of the changed one
        validator = SchemaValidator(core, _use_prebuilt=False)
    except TypeError:  # an older pydantic, without that option
        validator = SchemaValidator(core)
    return validator.validate_json(text)


def exact_decimal(number: str, *, may_be_string: bool) -> str:
    """The JSON from which pydantic reads a `Decimal` with these very digits. It reads a number as a double first."""
    if may_be_string:
        return json.dumps(number)
    return json.dumps(Decimal(number).as_tuple()) if _reads_tuples() else number


@functools.cache
def _reads_tuples() -> bool:
    try:
        return pydantic.TypeAdapter(Decimal).validate_json("[0, [1], 0]") == 1
    except pydantic.ValidationError:
        return False


def _is_plain_member(value: Any) -> bool:
    return isinstance(value, enum.Enum) and value != value.value


def _member(members: list[enum.Enum], value: Any) -> Any:
    alike = (one for one in members if one.value == value and isinstance(one.value, bool) == isinstance(value, bool))
    return next(alike, value)


def _reading_members(node: Core) -> Core:
    """A copy of a node that reads such a `Literal` from its value, or the node itself if it has none."""
    if type(node) in (list, tuple):
        items = [*map(_reading_members, node)]
        return node if all(new is old for new, old in zip(items, node, strict=True)) else type(node)(items)
    if type(node) is not dict:
        return node
    kind = node["type"] if isinstance(node.get("type"), str) else None  # None for a map of fields or of choices
    if kind == "literal" and (members := [*filter(_is_plain_member, node["expected"])]):
        literal = core_schema.literal_schema(node["expected"])
        read = functools.partial(_member, members)
        return core_schema.no_info_before_validator_function(read, literal, ref=node.get("ref"))
    parts = ((key, _reading_members(part)) for key, part in node.items() if not kind or key not in _NOT_SCHEMAS)
    changed = {key: part for key, part in parts if part is not node[key]}
    if kind == "tagged-union" and "choices" in changed:
        choices = changed["choices"]
        changed["choices"] = {tag.value: choices[tag] for tag in filter(_is_plain_member, choices)} | choices
    return {**node, **changed} if changed else node
