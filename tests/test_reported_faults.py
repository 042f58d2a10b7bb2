"""Faults that users have reported against other engines. The cases in data/ are model-labelled."""

import json
from pathlib import Path

import pytest

import enforcer
from support import accepts_tokens, allowed

CASES = [json.loads(line) for line in (Path(__file__).parent / "data/reports.jsonl").read_text("utf-8").splitlines()]


@pytest.mark.parametrize("name", ["llama3", "mistral"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reported_case(case, name, request):
    tokenizer, vocabulary = request.getfixturevalue(f"{name}_tokenizer"), request.getfixturevalue(name)
    if "schema" in case:
        constraint = enforcer.JsonSchema(case["schema"], key_order=case.get("key_order", "schema"), extra_keys="allow")
    else:
        constraint = enforcer.Regex(case["regex"]) if "regex" in case else enforcer.Choice(case["choice"])
    for test in case["tests"]:
        tokens = tokenizer.encode(test["text"], add_special_tokens=False)
        assert accepts_tokens(constraint, tokens, vocabulary) == test["valid"], test["text"]


def test_a_comma_after_spaces_is_not_lost(llama3_tokenizer, llama3):
    schema = {"properties": {"why": {"type": "string"}, "next": {"type": "integer"}}, "required": ["why", "next"]}
    matcher = enforcer.compile(schema, llama3).matcher()
    for token in [*llama3_tokenizer.encode('{"why": "to', add_special_tokens=False), 5766, 264, 702, 220, 220, 1359]:
        assert token in allowed(matcher, llama3)
        assert matcher.advance(token)
    assert llama3.token_bytes(1359) == b',"'
    assert {llama3.token_bytes(token) for token in allowed(matcher, llama3)} == {b"n", b"ne", b"nex", b"next"}


def test_the_replacement_character_is_text(llama3_tokenizer, llama3):
    [token] = llama3_tokenizer.encode("\ufffd", add_special_tokens=False)
    matcher = enforcer.compile(enforcer.Regex(".{2}"), llama3).matcher()
    assert matcher.advance(token)
    assert not matcher.can_end
    assert token in allowed(matcher, llama3)
    assert matcher.advance(token)
    assert allowed(matcher, llama3) == list(llama3.eos_token_ids)


def test_an_emoji_split_across_tokens_is_one_character(llama3_tokenizer, llama3):
    tokens = llama3_tokenizer.encode("🦊", add_special_tokens=False)
    assert len(tokens) > 1
    matcher = enforcer.compile(enforcer.Regex(".?"), llama3).matcher()
    for token in tokens[:-1]:
        assert matcher.advance(token)
        assert not matcher.can_end
    assert matcher.advance(tokens[-1])
    assert allowed(matcher, llama3) == list(llama3.eos_token_ids)
