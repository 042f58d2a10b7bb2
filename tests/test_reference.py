"""Every operation of a matcher, in random order, against the reference matcher."""

import functools
import random

import pytest
from hypothesis import HealthCheck, assume, given
from hypothesis import strategies as st

import enforcer
import languages
from languages import character_except, either, in_turn, literal, repeated
from outputs import AMPLE, exercise, start
from reference import Bytewise, start_of
from strategies import examples, json_constraints
from support import AWKWARD, BYTES, SINGLE_BYTES, is_satisfiable, is_valid, least_budget

MARKERS = ("<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]")
MARKER_PIECES = [
    *(marker.encode() for marker in MARKERS),
    *(b"</think", b"</think>\n{", b"a</", b"think>", b'>"', b">[", b" <think>", b"<tool_call", b'>\n{"', b"}</"),
    *(b'{"name":', b'{"name": "a', b"name", b"arguments", b"parameters", b"tool_call>", b"] ["),
]
TOKENS = SINGLE_BYTES + AWKWARD + MARKER_PIECES
COPIES = 19

pytestmark = pytest.mark.filterwarnings("ignore:.*Limits.memory:RuntimeWarning")


def new_vocabulary(kind):
    """Two end tokens, an id that is nothing, and for "special" a special token for each marker.

    "wide" has many ids for each text, since the engine keeps a large set of tokens in another form than a small one.
    """
    tokens = TOKENS * (COPIES if kind == "wide" else 1)
    special = {name: len(tokens) + 3 + index for index, name in enumerate(MARKERS if kind == "special" else ())}
    return enforcer.Vocabulary(
        tokens + [None] * (3 + len(special)),
        eos_token_ids=[len(tokens), len(tokens) + 1],
        special_tokens=special,
        dummy_prefix=kind == "prefixed",
    )


KINDS = ["plain", "prefixed", "special", "wide"]
LIMITS = {
    "roomy": [enforcer.Limits()],
    "tiny": [enforcer.Limits(memory=0), enforcer.Limits(memory=0), enforcer.Limits(memory=4000)],
}


@functools.cache
def vocabulary_for(kind, limits):
    """A vocabulary's shared tables grow to fit its roomiest constraint, so each limit has vocabularies of its own."""
    return new_vocabulary(kind)


def hold_against(place, constraint, judge, kind, caches, budget, seed):
    chance = random.Random(f"{seed} {budget}")
    limits = chance.choice(LIMITS[caches])
    compiled = enforcer.compile(constraint, vocabulary_for(kind, limits), limits=limits)
    if budget == "budget":
        max_tokens = least_budget(compiled) + chance.choice([0, 1, 2, 4, 8, 16, 40])
    else:
        max_tokens = chance.choice([None, None, None, AMPLE])
    stride = (COPIES if kind == "wide" else 1) * (1 if caches == "roomy" else 13)
    emptied = compiled.stats().times_emptied
    exercise(start(compiled, place, max_tokens, stride), chance, judge, rounds=8)
    if limits.memory == 0:
        assert compiled.stats().times_emptied > emptied


quickly = examples(20, suppress_health_check=list(HealthCheck))


def in_every_setting(test):
    test = pytest.mark.parametrize("budget", ["free", "budget"])(quickly(test))
    return pytest.mark.parametrize("caches", LIMITS)(test)


FAMILIES = {
    "regexes": lambda special: languages.regexes,
    "finite regexes": lambda special: languages.finite_regexes,
    "grammars": lambda special: languages.grammars,
    "strings": lambda special: languages.string_schemas,
    "finite schemas": lambda special: languages.finite_schemas,
    "distinct strings": lambda special: languages.distinct_strings,
    "Concat and AnyOf": languages.concatenations_and_unions,
    "Reasoning": languages.reasonings,
    "ToolCalls": languages.tool_calls,
}
kinds, seeds = st.sampled_from(KINDS), st.integers(0, 10**6)


def draw_from(family, kind, data):
    described = data.draw(FAMILIES[family](MARKERS if kind == "special" else ()))
    place = start_of(described.language)
    assert is_satisfiable(described.constraint, vocabulary_for(kind, enforcer.Limits())) == bool(place)
    assume(place)
    return place, described


@pytest.mark.parametrize("family", FAMILIES)
@in_every_setting
@given(kind=kinds, seed=seeds, data=st.data())
def test_against_a_language_written_without_the_engine(family, caches, budget, kind, seed, data):
    place, (constraint, _, judge, _) = draw_from(family, kind, data)
    hold_against(place, constraint, judge, kind, caches, budget, f"{seed} {constraint}")


@pytest.mark.parametrize("family", FAMILIES)
@quickly
@given(kind=kinds, seed=seeds, data=st.data())
def test_a_budget_spares_any_output_that_would_fit_byte_by_byte(family, kind, seed, data):
    place, (constraint, _, judge, has_unique_items) = draw_from(family, kind, data)
    assume(not has_unique_items)  # the cost of their later items is overestimated
    compiled = enforcer.compile(constraint, vocabulary_for(kind, enforcer.Limits()))
    free = start(compiled, place, None)
    free.finish(random.Random(f"{seed} {constraint}"), judge)
    assume(free.reference.is_finished)
    tokens = free.reference.tokens
    matcher = compiled.matcher(max_tokens=sum(len(compiled.vocabulary.token_bytes(token) or "?") for token in tokens))
    assert all(map(matcher.advance, tokens)), free.where


@in_every_setting
@given(options=json_constraints, kind=kinds, seed=seeds)
def test_any_schema_against_its_own_steps_over_single_bytes(caches, budget, options, kind, seed):
    constraint = enforcer.JsonSchema(**options)
    assume(is_satisfiable(constraint))
    place = Bytewise(enforcer.compile(constraint, BYTES).matcher())
    hold_against(place, constraint, lambda text: is_valid(options["schema"], text), kind, caches, budget, seed)


@in_every_setting
@given(union=languages.broad_unions, seed=seeds)
def test_branches_that_each_allow_most_of_a_wide_vocabulary(caches, budget, union, seed):
    hold_against(start_of(union.language), union.constraint, union.judge, "wide", caches, budget, seed)


def test_nothing_is_forced_where_many_branches_are_open():
    constraint = enforcer.AnyOf("x", *[enforcer.Regex(f".+{number}") for number in range(24)])
    branches = (in_turn(repeated(character_except("\n"), 1), literal(str(number))) for number in range(24))
    output = start(enforcer.compile(constraint, BYTES), start_of(either(literal("x"), *branches)), None)
    assert output.matcher.forced_bytes() == output.reference.forced_bytes() == b""


def test_forced_bytes_can_be_taken_under_any_budget():
    constraint = enforcer.JsonSchema({"uniqueItems": True, "enum": [[{"": ""}, True, ""]]})
    place = Bytewise(enforcer.compile(constraint, BYTES).matcher())
    compiled = enforcer.compile(constraint, vocabulary_for("plain", enforcer.Limits()))
    for max_tokens in range(least_budget(compiled), 25):
        for seed in range(3):
            output, chance = start(compiled, place, max_tokens), random.Random(seed)
            while not output.reference.is_finished:
                output.check_forced_bytes()
                output.write(chance)
