"""Work that is skipped, or shared between constraints, changes no result."""

import gc
import itertools
import json
import re

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import enforcer
from enforcer.languages.schema.read.subschema import Subschema
from support import (
    AWKWARD,
    BYTES,
    SINGLE_BYTES,
    SMALL,
    after,
    allowed,
    is_satisfiable,
    is_valid,
    mask_by_trial,
    tokens_needed,
    vocabulary_of,
    walk,
)

# Deep subtrees of one class, with a stray character somewhere in a few of them.
RUNS = ["".join(letters) for size in (2, 3, 4) for letters in itertools.product("ab1", repeat=size)]
STRAYS = [" ", "\n", "é", "\xa0", "\u2028", "\u3000", '"', '",', '\\"', "\\n", "\\"]
WORDS = [*RUNS, *(head + stray + tail for head in ("", "é", "b", "ba") for stray in STRAYS for tail in ("", "a", "é"))]
CUT_OFF = [b"\xc3\xa9\xc3", b"b\xe2\x80", b"b\xe2", b"\xa9a"]
DEEP = vocabulary_of(list(dict.fromkeys([*SINGLE_BYTES, *AWKWARD, *(word.encode() for word in WORDS), *CUT_OFF])))

repeats = st.builds(
    str.__add__,
    st.sampled_from(["[ab]", "[ab1]", ".", r"\S", r"\w", "[^1]", r"[\s\S]", "[a-zé]"]),
    st.sampled_from(["*", "+", "?", "{2}", "{3}", "{1,3}", "{2,}", "{0,9}"]),
)
sequences = st.lists(repeats | st.sampled_from(["a", "1", " ", "(?=a)", "(?!b)"]), min_size=1, max_size=3).map("".join)
run_patterns = st.lists(sequences, min_size=1, max_size=2).map("|".join)


@settings(max_examples=100)
@given(run_patterns.filter(lambda pattern: "(?" not in pattern), st.sampled_from(["", "a", "b1"]))
def test_a_regex_allows_the_words_that_partly_match(pattern, written):
    matcher = after(enforcer.Regex(pattern), written, DEEP)
    assume(matcher is not None)
    tokens = set(allowed(matcher, DEEP))
    for token in range(256, len(DEEP) - 1):
        text = DEEP.token_bytes(token).decode(errors="replace")
        if text in WORDS:
            assert (token in tokens) == bool(regex.fullmatch(pattern, written + text, partial=True)), text


@settings(max_examples=100)
@given(
    run_patterns,
    st.sampled_from(["{}", "^(?:{})", "^(?:{})$", "(?:{})$"]),
    st.sampled_from([{}, {}, {"minLength": 3}, {"maxLength": 4}, {"minLength": 2, "maxLength": 7}]),
    st.integers(0, 1000),
)
def test_masks_under_a_pattern_of_runs_are_exact(pattern, anchors, lengths, seed):
    schema = {
        "type": "array",
        "minItems": 1,
        "items": {"type": "string", "pattern": anchors.format(pattern), **lengths},
    }
    assume(is_satisfiable(schema))
    assert allowed(after(schema, '["', DEEP), DEEP) == mask_by_trial(after(schema, '["'), DEEP)
    walk(schema, DEEP, seed, steps=4, check_masks=True)
    assert is_valid(schema, walk(schema, DEEP, seed, max_tokens=tokens_needed(schema, DEEP) + seed % 9))


@pytest.mark.parametrize("pattern", [r"ab\d", r"^\S+$", "^.{2,}$", "^[a-z]{3}$"])
def test_real_masks_under_a_pattern_of_runs_are_exact(pattern, llama3):
    schema = {"type": "array", "items": {"type": "string", "pattern": pattern}}
    matcher = enforcer.compile(schema, llama3).matcher()
    opening = next(token for token in range(len(llama3)) if llama3.token_bytes(token) == b'["')
    assert matcher.advance(opening)
    assert allowed(matcher, llama3) == mask_by_trial(after(schema, '["'), llama3)


@pytest.mark.parametrize("leaf", [{}, {"type": "string"}, {"type": "integer", "minimum": 1}, {"maxLength": 0}], ids=str)
def test_a_shared_leaf_goes_on_as_its_own_schema_says(leaf):
    closed = {"type": "object", "properties": {"a": leaf}, "additionalProperties": False}
    followed = {"type": "object", "properties": {"a": leaf, "b": leaf}, "required": ["a", "b"]}
    for schema, opening in ((closed, ""), (followed, ""), ({"items": closed, "uniqueItems": True}, "[")):
        for whitespace, written in itertools.product(("compact", "spaced", "flexible"), ('{"a', '{"a":')):
            constraint = enforcer.JsonSchema(schema, whitespace=whitespace)
            expected = mask_by_trial(after(constraint, opening + written), SMALL)
            assert allowed(after(constraint, opening + written, SMALL), SMALL) == expected


def test_a_shared_leaf_is_blamed_where_it_stands():
    leaf = {"type": "string", "minLength": 2, "maxLength": 1}
    for key in "ab":
        with pytest.raises(enforcer.ConstraintError, match=re.escape(f"#/properties/{key}: unsatisfiable")):
            enforcer.compile({"type": "object", "properties": {key: leaf}, "required": [key]}, BYTES)


def test_a_matcher_goes_on_while_other_schemas_are_compiled():
    schema = {"type": "object", "additionalProperties": {"type": "array", "uniqueItems": True}}
    text = b'{"a": ["x", 1, {"b": 2}], "ab": [], "b": [[1], [2]]}'
    matcher = enforcer.compile(schema, SMALL).matcher()
    for count, byte in enumerate(text):
        enforcer.compile({"const": count, "title": "in between"}, SMALL)
        assert allowed(matcher, SMALL) == mask_by_trial(after(schema, text[:count]), SMALL)
        assert matcher.advance(byte)
    assert matcher.can_end


def test_a_dropped_schema_is_freed_without_the_collector():
    item = {"properties": {"only here": {"enum": ["x", "y"]}}}
    schema = {"properties": {"list": {"items": item, "uniqueItems": True}}}
    text = json.dumps({"list": [{"only here": "x", "more": 1}]})
    gc.collect()
    gc.disable()
    try:
        assert after(enforcer.JsonSchema(schema, extra_keys="allow"), text).can_end
        for count in range(10):
            enforcer.compile({"const": count, "title": "pushes the other out"}, BYTES)
        held = [found.keywords for found in gc.get_objects() if type(found) is Subschema]
    finally:
        gc.enable()
    assert not [keywords for keywords in held if "only here" in keywords.get("properties", ())]


MANY_WAYS = {"allOf": [{"anyOf": [{"minLength": i}, {"maxLength": 99 - i}]} for i in range(9)]}


@pytest.mark.parametrize(
    ("schema", "place"),
    [
        ({"properties": {"a": MANY_WAYS}}, "#/properties/a"),
        ({"additionalProperties": MANY_WAYS}, "#/additionalProperties"),
        ({"patternProperties": {"a": MANY_WAYS}}, "#/patternProperties/a"),
        ({"items": MANY_WAYS}, "#/items"),
    ],
    ids=range(4),
)
def test_explain_finds_dropped_branches_that_no_output_has_reached(schema, place):
    rows = enforcer.compile(schema, BYTES).explain()
    cut = [row.pointer for row in rows if "too many combinations" in row.detail]
    assert cut == [f"{place}/allOf/{index}/anyOf" for index in (7, 8)]


def test_explain_lists_every_keyword_even_if_its_search_runs_out_of_work():
    schema = {"type": "object", "properties": {f"key {i}": MANY_WAYS for i in range(8)}}
    whole = enforcer.compile(schema, BYTES).explain()
    short = enforcer.compile(schema, BYTES, limits=enforcer.Limits(work=150_000)).explain()
    assert [row.pointer for row in short] == [row.pointer for row in whole]
    found, found_in_time = (
        [row.pointer for row in rows if "too many combinations" in row.detail] for rows in (whole, short)
    )
    assert len(found) == 16
    assert 0 < len(found_in_time) < 16
    assert found_in_time == found[: len(found_in_time)]


def test_a_long_chain_of_returns_needs_no_recursion():
    assert after(enforcer.Concat(*[""] * 2000, "a"), "a").can_end
