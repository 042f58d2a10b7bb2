"""What the JSON looks like, and the keywords and references that random schemas do not reach."""

import datetime
import decimal
import ipaddress
import json
import re
import uuid

import pydantic
import pytest

import enforcer
from enforcer.languages.schema.read.formats import FORMATS
from support import BYTES, SMALL, accepts, is_valid, walk

PAIR = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
ONLY_A = {"patternProperties": {"^a": {}}, "additionalProperties": False}


@pytest.mark.parametrize(
    ("schema", "options", "good", "bad"),
    [
        (PAIR, {}, ['{"b":2,"a":1}', '{\n  "b" : 2\n}'], ['{"c":1}', " {}", "{} ", f"{{{' ' * 41}}}"]),
        (PAIR, {"key_order": "schema", "extra_keys": "allow"}, ['{"a":1,"b":2}'], ['{"b":2,"a":1}', '{"c":1,"a":1}']),
        (PAIR, {"key_order": "any"}, ['{"b":2,"a":1}'], ['{"b":2,"b":1}']),
        (PAIR, {"extra_keys": "allow"}, ['{"a":1,"c":[]}', '{"c":1,"a":1}'], [r'{"\u0061":"x"}']),
        ({**PAIR, "minProperties": 3}, {}, ['{"a":1,"b":2,"c":3}'], ['{"a":1,"b":2}']),
        ({**PAIR, "required": ["c"]}, {}, ['{"c":3}'], ['{"c":3,"d":4}']),
        (PAIR, {"whitespace": "compact"}, ['{"a":1,"b":2}'], ['{"a": 1}']),
        (PAIR, {"whitespace": "spaced"}, ['{"a": 1, "b": 2}'], ['{"a":1}', '{ "a": 1}']),
        ({}, {}, [r'{"a":1,"\u0062":2}'], [r'{"a":1,"\u0061":2}', r'{"\ud83e\udd8a":1,"🦊":2}', r'"\ud800"']),
        ({"type": "number"}, {}, ["1e300", "-0.0", "1E-07"], ["1e999", "1" * 25, "01", "NaN"]),
        ({"exclusiveMaximum": 2}, {}, ["1.999999999"], ["1.99999999999999999999"]),
        ({"uniqueItems": True}, {}, ['[1,true,{"a":1},{"a":2}]'], ["[1,1.0]", '[{"a":1,"b":2},{"b":2,"a":1}]']),
        (
            {"uniqueItems": True},
            {},
            ["[0.5,0.6394267984578837]"],
            ["[0.10000000000000001,0.1]", "[1,1.00000000000000001]"],
        ),
        ({"type": "integer", "maximum": 1e23}, {}, [str(10**22)], [str(10**23)]),
        ({"dependencies": {"a": {"properties": {"a": {}}}}, "unevaluatedProperties": False}, {}, ["{}"], ['{"a":1}']),
        ({"$schema": DRAFT_2019, "prefixItems": [{}], "unevaluatedItems": False}, {}, ["[]"], ["[1]"]),
        ({"type": "object", "not": {"propertyNames": {"not": {"const": "a"}}}}, {}, ['{"a":1}'], ['{"b":1}']),
        (
            {
                "type": "object",
                "maxProperties": 1,
                "allOf": [{"not": {"propertyNames": {"not": {"pattern": one}}}} for one in "ab"],
            },
            {},
            ['{"ab":1}', '{"bxa":1}'],
            ['{"a":1}', '{"a":1,"b":1}', "{}"],
        ),
        (
            {
                "type": "object",
                "maxProperties": 2,
                "allOf": [{"not": {"patternProperties": {one: {"type": "null"}}}} for one in "abc"],
            },
            {},
            ['{"ab":1,"c":1}', '{"b":1,"ac":1}', '{"a":1,"bc":1}'],
            ['{"ab":null,"c":1}', '{"a":1,"b":1}', '{"a":1,"b":1,"c":1}'],
        ),
        ({"oneOf": [{"const": i % 2999} for i in range(3000)]}, {}, ["1", "2998"], ["0"]),
        (
            {"oneOf": [{"properties": {"a": {"const": i}}, "required": ["a"]} for i in range(500)]},
            {},
            ['{"a":499}'],
            ["{}"],
        ),
        ({"pattern": r"^\d\S.$"}, {}, ['"1éé"'], ['"٣aa"', r'"1a\r"', r'"1aa\n"', r'"1\ufeffa"']),
        ({"not": {"pattern": r"^\d$"}}, {}, ['"a"'], ['"1"', '"٣"', r'"1\n"']),
        ({"pattern": r"^\p{Lu}[\P{L}-]\u{1F98A}(?<x>\cJ)[^]$"}, {}, [r'"É1🦊\n\n"'], [r'"é1🦊\n\n"']),
        ({"type": "string", "nullable": True}, {}, ["null", '""'], ["1"]),
        ({"type": "integer", "format": "int32"}, {}, ["2147483647", "-2147483648"], ["2147483648"]),
        ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, {}, ["2"], ["1"]),
        ({"$schema": DRAFT_4, "items": [{"type": "null"}], "additionalItems": False}, {}, ["[null]"], ["[null,1]"]),
        ({"$schema": DRAFT_4, "dependencies": {"a": ["b"]}}, {}, ['{"a":1,"b":1}'], ['{"a":1}']),
        ({"type": "object", "not": ONLY_A}, {}, ['{"a":1,"b":1}'], ['{"ab":1}', "{}"]),
        ({"$ref": "#n", "$defs": {"x": {"$anchor": "n", "const": 1}}}, {}, ["1"], ["2"]),
        ({"$id": "urn:a", "$ref": "urn:b", "$defs": {"x": {"$id": "urn:b", "const": 1}}}, {}, ["1"], ["2"]),
        ({"$ref": "urn:b#/$defs/x"}, {"registry": {"urn:b": {"$defs": {"x": {"const": 1}}}}}, ["1"], ["2"]),
        ({"format": "date"}, {}, ['"2024-02-29"', '"2000-02-29"'], ['"2023-02-29"', '"1900-02-29"', '"0000-01-01"']),
        ({"format": "date", "pattern": "-12-", "maxLength": 10}, {}, ['"2024-12-31"'], ['"2024-11-30"']),
        ({"format": "duration"}, {}, ['"P1Y2M3DT4H"', '"P2W"'], ['"P"', '"PT"', '"P1Y2W"']),
        ({"format": "hostname"}, {}, ['"a-b.example"'], ['"-a"', '"a..b"', json.dumps("a" * 64)]),
        ({"format": "iri"}, {}, ['"http://é.example/ü?q#f"'], ['"/é"', '"http://a b"']),
        ({"format": "uri-template"}, {}, ['"/a/{b,c*}{?d:3}"'], ['"/a/{b"']),
        ({"format": "relative-json-pointer"}, {}, ['"0#"', '"2/a~1b"'], ['"/a"', '"1/~"']),
    ],
)
def test_texts(schema, options, good, bad):
    constraint = enforcer.JsonSchema(schema, **options)
    assert [text for text in good + bad if accepts(constraint, text)] == good


PARSERS = {
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "date-time": datetime.datetime.fromisoformat,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "uuid": uuid.UUID,
    "regex": re.compile,
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats_are_valid_readable_and_not_their_own_negation(name):
    schema = {"type": "string", "format": name}
    for seed in range(15):
        text = walk(schema, SMALL, seed, max_tokens=50)
        assert is_valid(schema, text), text
        PARSERS.get(name, str)(json.loads(text))
        assert not accepts({"anyOf": [{"type": "null"}, {"not": schema}]}, text)


def test_a_pydantic_decimal():
    constraint = enforcer.JsonSchema(pydantic.condecimal(max_digits=5, decimal_places=2))
    assert accepts(constraint, '"123.45"')
    assert constraint.parse('"123.45"') == decimal.Decimal("123.45")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (False, "#: unsatisfiable"),
        ({"properties": {"a/b": {"type": "text"}}}, "#/properties/a~1b/type: 'text' is not a type"),
        ({"items": {"minLength": -1}}, "#/items/minLength: must be a whole number"),
        ({"anyOf": [{}, 3]}, "#/anyOf/1: a schema must be an object or a boolean"),
        ({"properties": {"a": {"pattern": "("}}}, "#/properties/a/pattern: bad pattern"),
        ({"pattern": r"(a)\1"}, "#/pattern: backreferences"),
        ({"pattern": r"\p{,}"}, "unknown Unicode property"),
        ({"type": "string", "not": {"format": "hostname"}}, "cannot fail a subschema by `format` alone"),
        ({"multipleOf": 0}, "#/multipleOf: must be above 0"),
        ({"$ref": "#/$defs/gone"}, "#/$ref: '#/$defs/gone' points to nothing"),
        ({"$ref": "other.json"}, "pass other documents in `registry`"),
        ({"allOf": [{"$ref": "#"}]}, "refers to itself"),
        ({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]}, "nests without end"),
        (
            {"type": "object", "properties": {"a": {"type": "integer", "minimum": 2, "maximum": 1}}, "required": ["a"]},
            "#/properties/a: unsatisfiable: no value meets `type`, `minimum` and `maximum` together",
        ),
        ({"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3}, "unsatisfiable"),
    ],
)
def test_errors_give_the_place_and_the_reason(schema, message):
    with pytest.raises(enforcer.ConstraintError, match=re.escape(message)):
        enforcer.compile(schema, BYTES)


def test_explain():
    schema = {"title": "T", "items": {"maxlength": 3, "minLength": 1, "format": "time"}, "format": "colour"}
    found = {pointer: rest for pointer, *rest in enforcer.compile(schema, BYTES).explain()}
    assert found == {
        "#/title": ["annotation", ""],
        "#/items": ["enforced", ""],
        "#/format": ["annotation", "unknown format 'colour'"],
        "#/items/maxlength": ["annotation", "unknown keyword; did you mean `maxLength`?"],
        "#/items/minLength": ["enforced", ""],
        "#/items/format": [
            "narrowed",
            "no leap second, lower-case letter or more than 12 decimals; printable ASCII is not escaped",
        ],
    }


def test_explain_says_where_combinations_were_dropped():
    schema = {"items": {"type": "object", "dependentRequired": {f"a{i}": [f"b{i}"] for i in range(12)}}}
    found = {pointer: status for pointer, status, _ in enforcer.compile(schema, BYTES).explain()}
    assert found["#/items/dependentRequired"] == "narrowed"
