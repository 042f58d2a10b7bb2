"""Schemas that are legal, and are not what was meant: with no keyword, in a wrapper, or misspelt."""

import json
import warnings

import pytest

import enforcer
from enforcer import ConstraintError, JsonSchema
from enforcer.hosting import read_constraint
from support import BYTES, accepts

STRING = {"type": "string"}
PERSON = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}
NO_SCHEMAS = [
    {"name": "string", "age": "integer"},
    {"title": "string", "description": "string"},
    {"title": "Dune", "id": 1},
    {"text": STRING, "city": STRING},
    {"name": STRING, "schema": STRING},
    {"name": "string", "format": "string"},
    {"order": 1, "items": [{"sku": "a"}]},
    {"$defs": {"Person": PERSON}},
    {"openapi": "3.0.0", "paths": {}},
    {"swagger": "2.0", "parameters": {}, "definitions": {"Person": PERSON}},
]
USES = [
    JsonSchema,
    lambda schema: JsonSchema(json.dumps(schema)),
    lambda schema: schema,
    enforcer.Reasoning,
    lambda schema: JsonSchema({"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}),
    lambda schema: enforcer.ToolCalls([{"name": "f", "parameters": schema}], style="hermes"),
]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("schema", NO_SCHEMAS)
def test_a_schema_with_no_keyword_is_refused(use, schema):
    with pytest.raises(ConstraintError, match="constrains nothing"):
        enforcer.compile(use(schema), BYTES)


@pytest.mark.parametrize("schema", [*NO_SCHEMAS, {"name": "person", "schema": PERSON}])
def test_a_request_is_read_by_the_specification_and_logged(schema, caplog):
    with warnings.catch_warnings(action="error"):
        constraint = read_constraint({"json": schema})
        assert accepts(constraint, "42")
    assert constraint == JsonSchema(schema, strict=False)
    assert "constrains nothing" in caplog.text


@pytest.mark.parametrize("schema", [{}, True, "{}", {"description": "Any value"}, {"properties": {}}, object])
def test_any_json_can_be_asked_for(schema):
    with warnings.catch_warnings(action="error"):
        assert accepts(JsonSchema(schema), "42")


@pytest.mark.parametrize("spell", [dict, json.dumps])
@pytest.mark.parametrize(
    "wrapper",
    [
        {"name": "person", "strict": True, "schema": PERSON},
        {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": PERSON}}},
        {"text": {"format": {"type": "json_schema", "name": "person", "schema": PERSON}}},
        {"type": "function", "function": {"name": "add", "parameters": PERSON}},
        {"name": "add", "input_schema": {"properties": PERSON["properties"], "required": ["age"]}},
    ],
)
def test_a_wrapper_is_unwrapped(spell, wrapper):
    constraint = JsonSchema(spell(wrapper))
    assert [accepts(constraint, text) for text in ('{"age": 3}', "{}", "42")] == [True, False, False]


def test_a_keyword_beside_a_schema_key_is_not_lost():
    assert not accepts(JsonSchema({"maxLength": 1, "schema": STRING}), '"ab"')


@pytest.mark.parametrize(
    ("key", "meant"), [("requried", "required"), ("maxlength", "maxLength"), ("tpye", "type"), ("enums", "enum")]
)
def test_a_misspelt_keyword_is_warned_of_at_the_users_line(key, meant, caplog):
    schema = {"type": "array", "items": {"minimum": 0, key: ["a"]}}
    with pytest.warns(UserWarning, match=f"#/items/{key}: .* `{meant}`") as caught:
        enforcer.compile(schema, BYTES)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        enforcer.compile(JsonSchema(schema, strict=False), BYTES)
    assert f"#/items/{key}" in caplog.text


def test_other_unknown_keys_and_the_names_of_properties_are_not():
    with warnings.catch_warnings(action="error"):
        schema = {"properties": {"requried": STRING}, "x-enum": 1, "_format": "date", "note": "a", "readonly": True}
        assert accepts(JsonSchema(schema), '{"requried": "a"}')
