"""The promises, on random constraints, against independent oracles."""

import itertools
import json
import re

from hypothesis import assume, given
from hypothesis import strategies as st

import enforcer
from strategies import exact_schemas, examples, json_constraints, patterns, schemas, texts, values
from support import PREFIXED, SMALL, accepts, is_satisfiable, is_valid, tokens_needed, walk

seeds = st.integers(0, 1000)
vocabularies = st.sampled_from([SMALL, SMALL, PREFIXED])


@examples(150)
@given(json_constraints, vocabularies, seeds)
def test_json_masks_equal_those_from_trying_each_token_byte_by_byte(options, vocabulary, seed):
    constraint = enforcer.JsonSchema(**options)
    assume(is_satisfiable(constraint))
    text = walk(constraint, vocabulary, seed, steps=25, check_masks=True)
    assert is_valid(options["schema"], text)


@examples(400)
@given(json_constraints, vocabularies, seeds)
def test_json_walks_end_valid(options, vocabulary, seed):
    constraint = enforcer.JsonSchema(**options)
    assume(is_satisfiable(constraint))
    for attempt in range(4):
        text = walk(constraint, vocabulary, seed + attempt)
        assert is_valid(options["schema"], text), text


@examples(300)
@given(json_constraints, vocabularies, seeds)
def test_json_walks_end_valid_within_any_budget_that_is_accepted(options, vocabulary, seed):
    constraint = enforcer.JsonSchema(**options)
    assume(is_satisfiable(constraint))
    needed = tokens_needed(constraint, vocabulary)
    for spare in (0, 2, 7, 40):
        text = walk(constraint, vocabulary, seed, max_tokens=needed + spare)
        assert is_valid(options["schema"], text), text


@examples(400)
@given(schemas, st.lists(values, min_size=8, max_size=8))
def test_no_invalid_value_is_accepted(schema, candidates):
    constraint = enforcer.JsonSchema(schema, key_order="any", extra_keys="allow")
    assume(is_satisfiable(constraint))
    for text in map(json.dumps, candidates):
        assert is_valid(schema, text) or not accepts(constraint, text), text


@examples(400)
@given(exact_schemas, st.lists(values, min_size=8, max_size=8))
def test_every_valid_value_is_accepted(schema, candidates):
    constraint = enforcer.JsonSchema(schema, key_order="any", extra_keys="allow")
    satisfiable = is_satisfiable(constraint)
    for text in map(json.dumps, candidates):
        assert (satisfiable and accepts(constraint, text)) == is_valid(schema, text), text


@examples(600)
@given(patterns, st.lists(texts, max_size=10))
def test_a_regex_accepts_what_re_does(pattern, samples):
    constraint = enforcer.Regex(pattern)
    satisfiable = is_satisfiable(constraint)
    short = ("".join(letters) for size in range(4) for letters in itertools.product("ab \n", repeat=size))
    for text in (*samples, *short):
        assert (satisfiable and accepts(constraint, text)) == bool(re.fullmatch(pattern, text)), text


@examples(200)
@given(patterns, vocabularies, seeds)
def test_regex_walks_match_and_their_masks_are_exact(pattern, vocabulary, seed):
    constraint = enforcer.Regex(pattern)
    assume(is_satisfiable(constraint))
    text = walk(constraint, vocabulary, seed, steps=8, check_masks=True)
    assert re.fullmatch(pattern, text)
    text = walk(constraint, vocabulary, seed, max_tokens=tokens_needed(constraint, vocabulary) + seed % 5)
    assert re.fullmatch(pattern, text)


@examples(200)
@given(patterns, st.booleans(), st.sampled_from([{}, {"maxLength": 3}, {"minLength": 2, "maxLength": 4}]), seeds)
def test_a_pattern_or_its_negation_holds_beside_lengths(pattern, negated, lengths, seed):
    schema = {"type": "string", **lengths, **({"not": {"pattern": pattern}} if negated else {"pattern": pattern})}
    assume(is_satisfiable(schema))
    text = walk(schema, SMALL, seed, steps=12, check_masks=True)
    assert is_valid(schema, text)
    assert is_valid(schema, walk(schema, SMALL, seed, max_tokens=tokens_needed(schema, SMALL) + seed % 9))


@given(st.lists(texts, min_size=1, max_size=5), vocabularies, seeds)
def test_a_choice_gives_one_of_its_texts(options, vocabulary, seed):
    assert walk(enforcer.Choice(options), vocabulary, seed, check_masks=True) in options
    assert all(accepts(enforcer.Choice(options), option) for option in options)


decimals = st.decimals(-1200, 1200, places=2).map(float) | st.integers(-1200, 1200)


@examples(200)
@given(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["integer", "number"])},
        optional={
            **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], decimals),
            "multipleOf": st.sampled_from([0.01, 0.25, 0.3, 7, 100]),
            "not": st.sampled_from([{"multipleOf": 2}, {"type": "integer"}, {"enum": [0, 1, 1.5, -7]}]),
        },
    ),
    st.lists(decimals, max_size=10),
    seeds,
)
def test_numbers_agree_with_exact_arithmetic(schema, samples, seed):
    satisfiable = is_satisfiable(schema)
    bounds = [value for value in schema.values() if isinstance(value, int | float)]
    for number in (*samples, *bounds, *(round(bound + step, 2) for bound in bounds for step in (-1, -0.01, 0.01, 1))):
        text = json.dumps(int(number) if number % 1 == 0 else number)
        assert (satisfiable and accepts(schema, text)) == is_valid(schema, text), text
    if satisfiable:
        assert is_valid(schema, walk(schema, SMALL, seed, steps=200))
