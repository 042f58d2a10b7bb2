"""Printable ASCII is written as itself where a string has a format or a pattern, and everywhere with `plain_ascii`."""

import json
import random
import re

import jsonschema
import pytest

import enforcer
from enforcer import JsonSchema
from reference import Rule
from spellings import follow_reference, json_strings, symbols, walk
from support import BYTES, SINGLE_BYTES, accepts, after, vocabulary_of

NEEDLESS = re.compile(r"(?<!\\)(?:\\\\)*\\(?:/|u00[2-6][0-9a-fA-F]|u007[0-9a-eA-E])")
TEXTS = ["a/", '"b', "\\", "\x1f", "\x7f~", "é ", "🦊", "p\n"]


@pytest.mark.parametrize("seed", range(6))
def test_a_pattern_has_the_references_masks(seed):
    rng = random.Random(seed)
    texts = rng.sample(TEXTS, 3)
    options = ["".join(c if c > "\x7f" else f"\\x{ord(c):02x}" for c in text) for text in texts]
    follow_reference(JsonSchema({"type": "string", "pattern": f"^(?:{'|'.join(options)})$"}), json_strings(texts), rng)


def test_a_key_has_the_references_masks():
    schema = {"type": "object", "propertyNames": {"pattern": "^[a/é]$"}, "minProperties": 1, "maxProperties": 1}
    constraint = JsonSchema({**schema, "additionalProperties": {"const": None}}, whitespace="compact")
    follow_reference(constraint, Rule([*symbols("{"), json_strings("a/é"), *symbols(":null}")]), random.Random(0))


@pytest.mark.parametrize(
    "constraint", [JsonSchema({"type": "string"}, plain_ascii=True), JsonSchema({"pattern": "|x"})]
)
def test_each_characters_escape(constraint):
    for code in range(0x90):
        assert accepts(constraint, f'"\\u{code:04x}"') == (not 0x20 <= code < 0x7F)
        assert accepts(constraint, json.dumps(chr(code)))
    assert not accepts(constraint, r'"\/"')


def test_no_escape_opens_where_none_can_close():
    assert after({"format": "date"}, '"20\\') is None
    assert after({"pattern": "^[a-zé]+$"}, '"a\\u00')
    assert after({"pattern": "^[a-zé]+$"}, '"a\\u006') is None


def test_other_strings_keep_every_escape():
    assert accepts({"type": "string", "maxLength": 2, "format": "colour"}, r'"\u0041\/"')
    assert accepts({"type": "object"}, r'{"\u0041":"\/"}')


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"type": "object", "minProperties": 3, "properties": {"a": {"type": "string"}}, "additionalProperties": True},
        {"type": "object", "patternProperties": {"^a": {"type": "string", "minLength": 2}}, "minProperties": 2},
        {"type": "array", "items": {"type": "string", "maxLength": 1}, "uniqueItems": True, "minItems": 3},
        {"type": "array", "items": {"type": "string"}, "uniqueItems": True, "minItems": 3},
        {"type": "string", "not": {"enum": ["", "a"]}},
    ],
    ids=json.dumps,
)
def test_the_option_holds_for_all_strings_and_keys(schema):
    vocabulary = vocabulary_of(SINGLE_BYTES + [b"\\u00", b"\\u006", b"\\u0061", b"\\/", b'"', b"\\"] * 30)
    rng = random.Random(0)
    for budget in (24, 26, 30, 50):
        text = walk(JsonSchema(schema, plain_ascii=True, whitespace="compact"), rng, budget, vocabulary)
        jsonschema.validate(json.loads(text), schema)
        assert not NEEDLESS.search(text)


def test_a_character_with_no_token_is_still_escaped():
    vocabulary = vocabulary_of([byte for byte in SINGLE_BYTES if byte != b"~"])
    constraint = JsonSchema({"type": "string", "pattern": "^~$"}, plain_ascii=True)
    assert walk(constraint, random.Random(0), None, vocabulary).lower() == r'"\u007e"'


def test_it_is_explained():
    def narrowed(constraint):
        return [row.pointer for row in enforcer.compile(constraint, BYTES).explain() if "not escaped" in row.detail]

    schema = {"anyOf": [{"type": "string"}, {"format": "uuid"}, {"pattern": "a"}, {"const": "a"}, {"enum": [1]}]}
    listed = ["#/anyOf/1/format", "#/anyOf/2/pattern", "#/anyOf/3/const"]
    assert narrowed(schema) == listed
    assert narrowed(JsonSchema(schema, plain_ascii=True)) == ["#/anyOf/0/type", *listed]
