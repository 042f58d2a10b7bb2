"""Generators' dialects, held against `jsonschema` on the schema that was meant; and schemas with no keyword."""

import json
import re

import jsonschema
import pytest

import enforcer
from enforcer.languages.schema.read.document import READERS
from support import BYTES, accepts

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
STRING, INTEGER, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
PET = {"type": "object", "properties": {"a": STRING}, "required": ["a"]}
TO_PET, DEFS = {"$ref": "#/definitions/Pet"}, {"definitions": {"Pet": PET}}
PET_OR_NULL = {"anyOf": [PET, NULL]}
VALUES = [None, True, 0, 1, 3, -2, 1.5, "", "a", "abc", [], [1], ["a"], [1, 1], [1, 2, 3], ["a", 1], [None], [[1]]]
VALUES += [{}, {"a": "x"}, {"a": 1}, {"a": None}, {"b": 1}, {"a": "x", "b": 1}, {"a": {}}, {"a": {"a": "x"}}]
VALUES += [{"any_of": 1}, {"any_of": "x"}, {"nullable": "x"}, {"nullable": None}]
UNSET = {"format_": "", "nullable": False, "enum": [], "max_items": "0", "min_items": "0", "properties": {}}

IN_DIALECTS = [
    ({"allOf": [TO_PET], "nullable": True, **DEFS}, PET_OR_NULL),
    ({"type": "object", "nullable": True, "oneOf": [TO_PET], **DEFS}, PET_OR_NULL),
    ({"anyOf": [STRING, INTEGER], "nullable": True}, {"type": ["string", "integer", "null"]}),
    ({**TO_PET, "nullable": True, **DEFS}, PET_OR_NULL),
    ({**DRAFT_7, **TO_PET, "nullable": True, "maxProperties": 0, **DEFS}, PET_OR_NULL),
    ({**DRAFT_7, **INTEGER, "nullable": True}, {"type": ["integer", "null"]}),
    ({**STRING, "enum": ["a"], "nullable": True}, {"enum": ["a", None]}),
    ({"const": 1, "nullable": "true"}, {"enum": [1, None]}),
    ({"allOf": [TO_PET], "nullable": False, **DEFS}, PET),
    (
        {"properties": {"a": {**TO_PET, "nullable": True}, "b": TO_PET}, **DEFS},
        {"properties": {"a": PET_OR_NULL, "b": PET}},
    ),
    ({"not": {"enum": [1], "nullable": True}}, {"not": {"enum": [1, None]}}),
    (
        {"type": "ARRAY", "items": {"type": "INTEGER"}, "minItems": "2"},
        {"type": "array", "items": INTEGER, "minItems": 2},
    ),
    ({"type": "ARRAY", "maxItems": "0"}, {"const": []}),
    ({"type": "INTEGER", "format": "enum", "enum": ["1", "3"]}, {"enum": [1, 3]}),
    ({"type": ["String", None]}, {"type": ["string", "null"]}),
    ({"anyOf": [STRING, {"type": None}]}, {"type": ["string", "null"]}),
    (
        {"type": "dict", "properties": {"a": {"type": "float"}}},
        {"type": "object", "properties": {"a": {"type": "number"}}},
    ),
    ({"type": "tuple", "items": {"type": "any"}}, {"type": "array"}),
    ({"type": "Optional[List[int]]"}, {"type": ["array", "null"], "items": INTEGER}),
    ({"type": "Optional[int | str]"}, {"type": ["integer", "string", "null"]}),
    ({"type": "str | None"}, {"type": ["string", "null"]}),
    ({"items": "integer[]"}, {"items": {"type": "array", "items": INTEGER}}),
    ({"type": "dict[str, str]"}, {"type": "object", "additionalProperties": STRING}),
    ({"type_": 5, "items": {"type_": 3, **UNSET}, **UNSET}, {"type": "array", "items": INTEGER}),
    ({"type": "object", "properties": [], "additionalProperties": False}, {"const": {}}),
    ({"properties": {"a": []}, "patternProperties": [], "dependencies": [], "additionalProperties": []}, {}),
    ({"items": {"$ref": "#/$defs/any"}, "maxItems": 1, "$defs": {"any": []}}, {"maxItems": 1}),
    ({"required": {"0": "a", "2": "b"}, "enum": None}, {"required": ["a", "b"]}),
    ({"required": "a"}, {"required": ["a"]}),
    ({**PET, **dict.fromkeys(["items", "enum", "$ref", "anyOf", "any_of", "format", "maxProperties"])}, PET),
    ({**DRAFT_7, "$ref": None, **PET}, PET),
    ({"type": None, "anyOf": [STRING], "minimum": None}, STRING),
    ({"const": None, "required": None}, NULL),
    ({"minimum": "0.5", "maximum": "3", "exclusiveMaximum": "true"}, {"minimum": 0.5, "exclusiveMaximum": 3}),
    (
        {"properties": {"a": {**STRING, "required": True}, "b": {"required": False}}},
        {"properties": {"a": STRING}, "required": ["a"]},
    ),
    (
        {"nullable": True, "enum": [{}, {"a": 1}], "properties": {"a": {"$ref": "#/$defs/a"}}}
        | {"$defs": {"a": {"enum": [1], "nullable": True, "required": True}}},
        {"enum": [None, {"a": 1}]},
    ),
    ({"any_of": [{**STRING, "min_length": 2}, INTEGER]}, {"anyOf": [{**STRING, "minLength": 2}, INTEGER]}),
    ({"one_of": [{**STRING, "max_length": 1}, {**STRING, "min_length": 1}]}, {"enum": ["", "abc"]}),
    ({"unique_items": True, "max_items": 2, "maxItems": 2}, {"uniqueItems": True, "maxItems": 2}),
    ({**PET, "additional_properties": False}, {**PET, "additionalProperties": False}),
    ({"ref": "#/defs/Pet", "defs": {"Pet": PET}}, PET),
    ({"properties": {"a": "string"}, "items": "int"}, {"properties": {"a": STRING}, "items": INTEGER}),
    ({"anyOf": ["string", "null"]}, {"type": ["string", "null"]}),
    ({"additionalProperties": "false"}, {"maxProperties": 0}),
]
# Each of these has a meaning by the specification, and keeps it.
TO_THE_LETTER = [
    {"properties": {"any_of": INTEGER, "nullable": STRING}},
    {"enum": [{"any_of": 1}, {"nullable": None}]},
    {"type": "object", "max_length": STRING, "ref": "elsewhere"},
    {**STRING, "x-nullable": True},
    {"items": {**STRING, "enum": []}},
    {**DRAFT_7, "items": [], "additionalItems": False},
    {**DRAFT_7, "properties": {"a": {"$ref": "#/definitions/s", "min_length": 5}}, "definitions": {"s": STRING}},
]


def accepted(constraint, around="{}"):
    return [value for value in VALUES if accepts(constraint, around.replace("{}", json.dumps(value), 1))]


def valid(schema):
    return [*filter(jsonschema.validators.validator_for(schema)(schema).is_valid, VALUES)]


def loosely(schema):
    return enforcer.JsonSchema(schema, key_order="any", extra_keys="allow")


def explained(schema):
    return {pointer: (status, detail) for pointer, status, detail in enforcer.compile(schema, BYTES).explain()}


@pytest.mark.parametrize(("written", "meant"), IN_DIALECTS + [(schema, schema) for schema in TO_THE_LETTER])
def test_a_schema_is_read_as_it_was_meant(written, meant):
    assert accepted(loosely(written)) == valid(meant)
    assert {f"#/{key}" for key in written} <= explained(written).keys()


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"prefix_items": [STRING], "items": INTEGER}, "#/prefix_items: write `prefixItems`, since"),
        ({"pattern_properties": {"a": {}}, "additionalProperties": False}, "write `patternProperties`"),
        ({"contains": STRING, "min_contains": 0}, "#/min_contains: write `minContains`"),
        ({"not": {"items": {"min_length": 2}}}, "#/not/items/min_length: write `minLength`: with `not` around it"),
        ({"oneOf": [TO_PET], "definitions": {"Pet": {"max_items": 1}}}, "#/definitions/Pet/max_items: write"),
        ({"if": {"any_of": [STRING], "nullable": True}}, "#/if/any_of: write `anyOf`"),
        ({"all_of": [PET], "unevaluatedProperties": False}, "#/all_of: write `allOf`"),
        ({"minItems": 1, "min_items": 2}, "#/min_items: it differs from `minItems`"),
        ({"any_of": [{"min_items": "few"}]}, "#/any_of/0/min_items: must be a number, not 'few'"),
        ({"type": "STRING", "maxLength": "1.5"}, "#/maxLength: must be a whole number"),
        ({"type": "list[int]", "items": STRING}, "#/type: write 'array'"),
        ({"items": "text"}, """#/items: a schema must be an object or a boolean, not 'text'; a type is written as"""),
        ({"properties": {"a": ["string"]}}, "#/properties/a: a schema must be"),
        ({"properties": {"a": None}}, "#/properties/a: a schema must be"),
        ({**DRAFT_7, "ref": "#/defs/a", "defs": {"a": {}}}, "#/ref: write `$ref`"),
        ({"$ref": "#", "nullable": True}, "refers to itself"),
    ],
)
def test_what_is_not_read_is_refused(schema, message):
    with pytest.raises(enforcer.ConstraintError, match=re.escape(message)):
        enforcer.compile(schema, BYTES)


def test_explain_says_how_each_dialect_was_read():
    properties = {"a": {"enum": [True], "nullable": True, "required": True}, "b": "bool", "c": {"max_items": "2"}}
    schema = {"type": "OBJECT", "properties": properties, "required": None, "propertyOrdering": ["c"]}
    rows = explained(schema)
    assert rows.pop("#/properties")[1].startswith('"bool" is read as {"type": "boolean"}; a key comes after the')
    assert rows == {
        "#/type": ("enforced", 'read as "object"'),
        "#/required": ("annotation", "null is read as no `required`"),
        "#/propertyOrdering": ("enforced", "read as the order of `properties`"),
        "#/properties/a/enum": ("enforced", ""),
        "#/properties/a/nullable": ("enforced", "null is allowed, whatever the keywords beside it say"),
        "#/properties/a/required": ("enforced", "read as a name in the object's `required`"),
        "#/properties/b/type": ("enforced", ""),
        "#/properties/c/max_items": ("enforced", 'read as `maxItems`; "2" is read as 2'),
    }
    assert accepts(schema, '{"c": [], "a": null, "b": true}')
    assert not accepts(enforcer.JsonSchema(schema, key_order="schema"), '{"a": null, "c": []}')


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"type": "ARRAY", "items": "int", "min_items": "2"}, {"type": "array", "items": INTEGER, "minItems": 2}),
        ({"any_of": [PET, "null"], "enum": None}, PET_OR_NULL),
        ({"properties": {"a": {**STRING, "required": True}}, "type": "dict"}, PET),
        (
            {"properties": {"a": {"enum": ["x", "y"], "nullable": True, "description": "A.", "default": "x"}}},
            {"properties": {"a": {"anyOf": [{"enum": ["x", "y"]}, NULL], "description": "A.", "default": "x"}}},
        ),
    ],
)
def test_describe_says_what_was_meant(written, meant):
    assert enforcer.JsonSchema(written).describe() == enforcer.JsonSchema(meant).describe()


def test_every_keyword_but_const_may_be_null():
    assert accepted(loosely(dict.fromkeys(READERS.keys() - {"const"}))) == VALUES


ARGUMENTS = {"type": "OBJECT", "properties": {"a": {"any_of": ["str", "int"], "nullable": True, "required": True}}}
ARGUMENTS_MEANT = {"type": "object", "properties": {"a": {"type": ["string", "integer", "null"]}}, "required": ["a"]}


@pytest.mark.parametrize(
    ("tool", "meant"),
    [
        ({"name": "f", "parameters": ARGUMENTS}, ARGUMENTS_MEANT),
        ({"name": "f", "parameters": {**ARGUMENTS, "type": "dict"}}, ARGUMENTS_MEANT),
        ({"name": "f", "parameters": None, "parameters_json_schema": ARGUMENTS}, ARGUMENTS_MEANT),
        ({"toolSpec": {"name": "f", "inputSchema": {"json": ARGUMENTS}}}, ARGUMENTS_MEANT),
        ({"name": "f", "parameters": []}, {"const": {}}),
    ],
)
def test_tools_have_the_same_dialects(tool, meant):
    found = accepted(
        enforcer.ToolCalls([tool], style="hermes", choice="f"),
        '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>',
    )
    assert found == valid({**meant, "additionalProperties": False})


def test_tags_have_the_same_dialects():
    tag = enforcer.StructuralTag(
        {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": ARGUMENTS}}
    )
    assert accepted(tag) == valid({**ARGUMENTS_MEANT, "additionalProperties": False})
