"""The token budget, on real vocabularies."""

import json
import re

import pytest

import enforcer
from support import BYTES, PREFIXED, SMALL, after, allowed, is_valid, tokens_needed, walk

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2},
        "biography": {"type": "string", "minLength": 600},
        "born": {"type": "string", "format": "date"},
        "pets": {"type": "array", "items": {"enum": ["cat", "dog"]}, "minItems": 2, "uniqueItems": True},
    },
    "required": ["name", "born", "pets"],
}
SHORTEST = '{"name":"aa","born":"2000-01-01","pets":["cat","dog"]}'


@pytest.mark.parametrize("name", ["llama3", "mistral"])
def test_it_is_tight_and_always_finishes(name, request):
    tokenizer, vocabulary = request.getfixturevalue(f"{name}_tokenizer"), request.getfixturevalue(name)
    compiled = enforcer.compile(PERSON, vocabulary)
    with pytest.raises(enforcer.ConstraintError, match="max_tokens=5 is too small") as refusal:
        compiled.matcher(max_tokens=5)
    needed = int(re.search(r"needs (\d+) tokens", str(refusal.value))[1])
    assert needed <= len(tokenizer.encode(SHORTEST, add_special_tokens=False)) + 2
    with pytest.raises(enforcer.ConstraintError, match=f"needs {needed} tokens"):
        compiled.matcher(max_tokens=needed - 1)
    for spare in (0, 1, 5, 20):
        assert is_valid(PERSON, walk(PERSON, vocabulary, spare, max_tokens=needed + spare))


@pytest.mark.parametrize("max_tokens", [300, 100_000])
def test_masks_are_unchanged_while_it_does_not_bind(max_tokens, llama3_tokenizer, llama3):
    compiled = enforcer.compile(PERSON, llama3)
    free, limited = compiled.matcher(), compiled.matcher(max_tokens=max_tokens)
    for token in [*llama3_tokenizer.encode(SHORTEST, add_special_tokens=False), *llama3.eos_token_ids]:
        assert allowed(limited, llama3) == allowed(free, llama3)
        assert free.advance(token)
        assert limited.advance(token)
    assert not limited.was_cut_short


def test_an_optional_key_that_cannot_be_paid_for_is_not_offered():
    matcher = after(PERSON, '{"name":"aa","b', max_tokens=200)
    assert allowed(matcher, BYTES) == [ord("o")]
    assert matcher.was_cut_short
    assert not matcher.advance(ord("i"))
    matcher.rollback(3)
    assert not matcher.was_cut_short


def test_it_never_closes_inside_a_character_or_an_escape():
    matcher = after({"type": "string"}, '"ab', max_tokens=7)
    assert 0xC3 in allowed(matcher, BYTES)
    assert 0xE2 not in allowed(matcher, BYTES)
    assert matcher.advance(ord("\\"))
    assert bytes(allowed(matcher, BYTES)) == b'"/\\bfnrt'


def test_a_fork_keeps_its_own_count():
    matcher = after(enforcer.Regex("a*"), "a", max_tokens=3)
    twin = matcher.fork()
    assert twin.advance(ord("a"))
    assert allowed(twin, BYTES) == [256]
    assert allowed(matcher, BYTES) == [ord("a"), 256]


def test_many_unique_items_are_planned(llama3):
    schema = {"type": "array", "items": {"type": "string"}, "uniqueItems": True, "minItems": 30}
    assert is_valid(schema, walk(schema, llama3, 0, max_tokens=80))


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "minItems": 10**9},
        {"type": "array", "minItems": 10**9, "uniqueItems": True},
        {"type": "string", "minLength": 10**9, "pattern": "^[a-z]+$"},
        {"type": "object", "minProperties": 2**63, "patternProperties": {"b": {}}},
    ],
)
def test_an_output_that_is_too_long_to_plan_is_refused(schema):
    with pytest.raises(enforcer.ConstraintError, match="more than a megabyte"):
        enforcer.compile(schema, BYTES).matcher(max_tokens=10**6)


EMPTY = {"string": "", "integer": 0, "array": []}


def requiring(count):
    properties = {f"{'ab'[i % 2]}{i:04}": {"type": list(EMPTY)[i % 3]} for i in range(count)}
    return {"type": "object", "properties": {**properties, "optional": {}}, "required": list(properties)}


LONG_ENDINGS = {
    "in order": (requiring(70), "schema"),
    "in the required order": (requiring(70), "required"),
    "in any order": (requiring(70), "any"),
    "nested": ({"type": "array", "items": requiring(45), "minItems": 3}, "schema"),
    "items": ({"type": "array", "items": {"type": "string"}, "minItems": 300}, "schema"),
}


@pytest.mark.parametrize("vocabulary", [SMALL, PREFIXED], ids=["plain", "prefixed"])
@pytest.mark.parametrize(("schema", "key_order"), LONG_ENDINGS.values(), ids=LONG_ENDINGS)
def test_a_long_ending_is_finished_within_any_budget_that_is_accepted(schema, key_order, vocabulary):
    constraint = enforcer.JsonSchema(schema, key_order=key_order)
    needed = tokens_needed(constraint, vocabulary)
    for spare in (0, 300):
        assert is_valid(schema, walk(constraint, vocabulary, spare, max_tokens=needed + spare))


@pytest.mark.parametrize("spare", [0, 10**5], ids=["tight", "loose"])
def test_a_step_stores_no_more_when_more_is_required(spare):
    def bytes_for_ten_members(count):
        schema = requiring(count)
        value = {key: EMPTY[schema["properties"][key]["type"]] for key in schema["required"]}
        text = json.dumps(value, separators=(",", ":")).encode()
        compiled = enforcer.compile({**schema, "title": str(spare)}, BYTES)
        matcher = compiled.matcher(max_tokens=len(text) + 1 + spare)
        assert all(map(matcher.advance, text[:20]))
        before = compiled.stats().bytes
        assert all(map(matcher.advance, text[20:130]))
        return compiled.stats().bytes - before

    assert bytes_for_ten_members(1000) < 1.2 * bytes_for_ten_members(100)
