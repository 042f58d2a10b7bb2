"""Vocabularies, matchers and masks as a caller sees them."""

import copy
import dataclasses
import doctest
import json
import re

import numpy as np
import pydantic
import pytest
from typing_extensions import TypedDict

import enforcer
import real_tokenizers
from support import BYTES, SINGLE_BYTES, accepts, accepts_tokens, after, allowed, is_valid, vocabulary_of, walk

RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 6}, "tags": {"items": {"pattern": "^é"}}},
    "required": ["name"],
    "additionalProperties": {"type": "integer", "minimum": 10},
}


@pytest.mark.parametrize(
    "module", ["constraints.compiler", "constraints.texts", "constraints.json_schema", "constraints.vocabulary"]
)
def test_docstring_examples(module):
    result = doctest.testmod(__import__(f"enforcer.{module}", fromlist=["_"]))
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("name", [pytest.param("llama3", marks=pytest.mark.slow), "mistral"])
def test_real_masks_equal_those_from_trying_each_token_byte_by_byte(name, request):
    text = walk(RECORD, request.getfixturevalue(name), seed=1, steps=6, check_masks=True)
    assert is_valid(RECORD, text)


def test_a_refused_token_changes_nothing():
    matcher = after(enforcer.Choice(["ab"]), "a")
    assert not any(matcher.advance(token) for token in (ord("a"), 256, 257, -1, 10**12))
    assert allowed(matcher, BYTES) == [ord("b")]


def test_forks_are_independent_and_rollback_undoes_the_end():
    matcher = after(enforcer.JsonSchema({}), '{"a":1,')
    for twin in (matcher.fork(), copy.deepcopy(matcher)):
        assert all(map(twin.advance, [*b'"b":2}', 256]))
        assert twin.is_finished
        twin.rollback(7)
        assert allowed(twin, BYTES) == allowed(matcher, BYTES)
    assert [matcher.advance(byte) for byte in b'"a"'] == [True, True, False]
    with pytest.raises(ValueError, match="cannot roll back 10 tokens: 9 have been taken"):
        matcher.rollback(10)


def test_every_end_token_is_allowed_and_no_other_special_one():
    vocabulary = enforcer.Vocabulary([b"a", b"<s>", b"a", b"a"], eos_token_ids=[2, 3], special_tokens={"<s>": 1})
    matcher = enforcer.compile(enforcer.Regex(".+"), vocabulary).matcher()
    assert allowed(matcher, vocabulary) == [0]
    assert matcher.advance(0)
    assert allowed(matcher, vocabulary) == [0, 2, 3]
    assert matcher.advance(3)
    assert allowed(matcher, vocabulary) == [2, 3]


def test_a_wide_row_is_cleared_and_a_bad_one_refused():
    matcher = enforcer.compile(True, BYTES).matcher()
    row = np.full(BYTES.mask_words + 3, -1, np.int32)
    matcher.fill_mask(row)
    assert not row[BYTES.mask_words :].any()
    with pytest.raises(ValueError, match="needs 9"):
        matcher.fill_mask(row[:8])
    frozen = np.frombuffer(bytes(80), np.int32)
    others = [row.astype(dtype) for dtype in (np.int64, np.uint32, np.float32, row.dtype.newbyteorder())]
    for bad in (*others, np.zeros(40, np.int32)[::2], row[::-1], np.zeros((20, 20), np.int32), frozen, [0] * 20, None):
        with pytest.raises(TypeError, match="int32"):
            matcher.fill_mask(bad)


def test_the_dummy_prefix_is_not_text(mistral_tokenizer, mistral):
    yes, space = mistral_tokenizer.convert_tokens_to_ids(["▁yes", "▁"])
    assert accepts_tokens(enforcer.Choice(["yes"]), [yes], mistral)
    assert not accepts_tokens(enforcer.Choice([" yes"]), [yes], mistral)
    assert accepts_tokens(enforcer.Choice([" yes"]), [space, yes], mistral)
    continuing = enforcer.Vocabulary.from_tokenizer(mistral_tokenizer, dummy_prefix=False)
    assert not accepts_tokens(enforcer.Choice(["yes"]), [yes], continuing)
    assert mistral.decode([yes, yes]) == "yes yes"


def test_a_tokenizer_that_cannot_spell_the_constraint_says_so():
    vocabulary = enforcer.Vocabulary.from_tokenizer(real_tokenizers.from_hub("google-t5/t5-small"))
    for constraint in ({"type": "object"}, enforcer.Choice(["a", "{"]), enforcer.Regex(r"a\{")):
        with pytest.raises(enforcer.ConstraintError, match=r"cannot spell '\{'"):
            enforcer.compile(constraint, vocabulary)
    assert re.fullmatch(r"(?:a\{|b).{3}", walk(enforcer.Regex(r"(?:a\{|b).{3}"), vocabulary, 0))
    assert isinstance(json.loads(walk({"type": "string", "minLength": 3}, vocabulary, 0)), str)


def test_missing_bytes_lead_to_no_dead_end():
    vocabulary = vocabulary_of([token for token in SINGLE_BYTES if token not in (b"x", b"\x80")] + ["é".encode()])
    matcher = enforcer.compile(enforcer.Regex("ax|b|é|À"), vocabulary).matcher()
    assert [vocabulary.token_bytes(token) for token in allowed(matcher, vocabulary)] == [b"b", "é".encode()]


class Model(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=4)
    children: list["Model"]


@dataclasses.dataclass
class Data:
    size: int


class Typed(TypedDict):
    flag: bool


@pytest.mark.parametrize(("source", "kind"), [(Model, Model), (Data, Data), (Typed, dict), (list[int], list)])
def test_types_are_schemas_and_parse_back(source, kind):
    constraint = enforcer.JsonSchema(source)
    assert isinstance(constraint.parse(walk(constraint, BYTES, 3, max_tokens=90)), kind)


def test_types_with_one_schema_keep_their_own_parse():
    assert enforcer.compile(list[int], BYTES).constraint.parse("[1]") == [1]
    assert enforcer.compile(tuple[int, ...], BYTES).constraint.parse("[1]") == (1,)


def test_compile_is_cached_by_value_and_safe_from_later_changes():
    schema = {"enum": [1]}
    constraint = enforcer.JsonSchema(schema)
    assert enforcer.compile(constraint, BYTES) is enforcer.compile({"enum": [1]}, BYTES)
    schema["enum"].append(2)
    assert not accepts(constraint, "2")
    assert accepts(schema, "2")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: enforcer.Choice("yes"), "list of texts"),
        (lambda: enforcer.Choice(["a", 1]), "choice 1 is int"),
        (lambda: enforcer.Choice([]), "unsatisfiable"),
        (lambda: enforcer.Regex("a(b"), "missing \\), unterminated subpattern at position 1"),
        (lambda: enforcer.Regex(r"(a)\1"), "backreferences"),
        (lambda: enforcer.Regex("a(?=b)c"), "unsatisfiable"),
        (lambda: enforcer.JsonSchema('{"a": }'), "line 1, column 7"),
        (lambda: enforcer.JsonSchema({}, whitespace="none"), "whitespace must be"),
        (lambda: enforcer.Regex("a", flags="i"), "flags must be"),
        (lambda: enforcer.JsonSchema({}, registry=[1]), "registry must map"),
        (lambda: enforcer.JsonSchema(None), "a schema must be"),
        (lambda: enforcer.JsonSchema({"const": {1, 2}}), "not JSON"),
    ],
)
def test_bad_constraints_are_named(build, message):
    with pytest.raises(enforcer.ConstraintError, match=message):
        enforcer.compile(build(), BYTES)
