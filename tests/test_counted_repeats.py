"""Counted repeats share their states and their scans, and their masks stay exact."""

import itertools
import json
import random
import re

import pytest
import regex
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import enforcer
from enforcer.engine.lexemes import text as text_lexeme
from enforcer.engine.regular import counts
from enforcer.engine.regular.search import matches
from enforcer.engine.regular.translate import full_match
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore, Store
from support import SINGLE_BYTES, after, allowed, is_satisfiable, least_budget, mask_by_trial, vocabulary_of, walk

# Tokens on both sides of the horizon, some of which run past the end of the pattern or stop inside a character.
RUNS = [(unit * 40)[:size] for unit in ("a", "ab", "a ", "ab ", "é") for size in (2, 3, 8, 15, 16, 17, 18, 23, 37)]
WORDS = list(dict.fromkeys(run + end for run in RUNS for end in ("", ".", ".!", '"', '",')))
TOKENS = [
    *SINGLE_BYTES,
    *(word.encode() for word in WORDS),
    b"a" * 17 + b"\xc3",
    b"\xa9" + b"a" * 18,
    b'["' + b"a" * 20,
]
LONG = vocabulary_of(TOKENS)


def bounds(sizes):
    return st.builds(
        lambda low, more: f"{{{low},{'' if more is None else low + more}}}",
        st.sampled_from([0, 0, 1, *sizes]),
        st.sampled_from([None, 0, 1, *sizes]),
    )


def in_a_row(bodies, sizes):
    repeats = st.builds("(?:{}){}".format, st.sampled_from(bodies), bounds(sizes))
    row = st.lists(repeats | st.sampled_from(["a", " ?", r"\."]), min_size=1, max_size=3).map("".join)
    return st.lists(row, min_size=1, max_size=2).map("|".join)


LARGE = [2, 6, 9, 16, 17, 18, 25, 45]
AMBIGUOUS = ["a", "[ab]", "[abé ]", "[ab]+ ?", "a|ab", "a|aa", "a{1,3} ?", "[ab]{2,18} ?", "a*b?", "[ab]+ ", "ab "]
SHORT_TEXTS = ["".join(letters) for size in range(7) for letters in itertools.product("ab", repeat=size)]


@settings(max_examples=200)
@given(in_a_row(["a", "[ab]", "a+b?", "a|ab", "a|aa", "a{1,2}b?", "a?b?", "a(?!b)", "(?<=a)[ab]"], [2, 3, 4]))
def test_joining_counts_keeps_the_language(pattern):
    op = Operation(ConstraintStore(enforcer.Limits(), Store()))
    term = full_match(op, pattern)
    assert [text for text in SHORT_TEXTS if matches(op, term, text)] == list(
        filter(re.compile(pattern).fullmatch, SHORT_TEXTS)
    )


@settings(max_examples=100)
@given(in_a_row(["a", "[abé ]", "ab", "ab ", "[ab] ", "a+ "], LARGE), st.sampled_from(["", *RUNS]))
def test_a_mask_has_the_words_that_partly_match(pattern, written):
    matcher = after(enforcer.Regex(pattern), written, LONG)
    assume(matcher is not None)
    found = [TOKENS[token].decode() for token in allowed(matcher, LONG) if 256 <= token < 256 + len(WORDS)]
    assert found == [word for word in WORDS if regex.fullmatch(pattern, written + word, partial=True)]


def in_array(pattern, **lengths):
    items = {"type": "string", "pattern": pattern, **lengths}
    return enforcer.JsonSchema({"type": "array", "items": items, "minItems": 1}, whitespace="compact")


PLACES = {
    "alone": enforcer.Regex,
    "followed": lambda pattern: enforcer.Concat(enforcer.Regex(pattern), enforcer.Regex(r'a{0,3}[."][!,]?')),
    "string": lambda pattern: in_array(f"^(?:{pattern})$"),
    "unanchored": in_array,
    "limited": lambda pattern: in_array(f"^(?:{pattern})$", maxLength=50),
    "key": lambda pattern: enforcer.JsonSchema(
        {
            "type": "object",
            "properties": {"a" * 18: {"const": 1}},
            "patternProperties": {f"^(?:{pattern})$": {"type": "integer"}},
            "additionalProperties": False,
        },
        whitespace="compact",
    ),
}
OPENINGS = {"string": '["', "unanchored": '["', "limited": '["', "key": '{"'}


@pytest.mark.parametrize("place", PLACES)
@settings(max_examples=25)
@given(pattern=in_a_row(AMBIGUOUS, LARGE), seed=st.integers(0, 1000))
def test_masks_are_what_single_bytes_allow(place, pattern, seed):
    constraint, chance, written = PLACES[place](pattern), random.Random(seed), OPENINGS.get(place, "").encode()
    assume(is_satisfiable(constraint) and after(constraint, written))
    for _ in range(5):
        tokens = allowed(after(constraint, written, LONG), LONG)
        assert tokens == mask_by_trial(after(constraint, written), LONG), written
        options = [token for token in tokens if 256 <= token < len(TOKENS)] or tokens
        written += LONG.token_bytes(chance.choice(options)) or b""


@settings(max_examples=40)
@given(in_a_row(["a", "[abé ]", "ab ", "a+ "], LARGE), st.integers(0, 3), st.integers(0, 1000))
def test_a_budget_is_kept_while_rounds_are_owed(pattern, spare, seed):
    constraint = in_array(f"^(?:{pattern})$")
    budget = least_budget(enforcer.compile(constraint, LONG)) + spare
    for text in json.loads(walk(constraint, LONG, seed, max_tokens=budget)):
        assert re.fullmatch(pattern, text)


@pytest.mark.parametrize("most", [44, 45])
def test_rounds_that_no_token_reaches_count_against_a_length(most):
    matcher = after(in_array("^(?:x{45}|y)$", maxLength=most), '["', LONG)
    assert (ord("x") in allowed(matcher, LONG)) == (most == 45)


def test_a_word_leaves_the_state_of_an_ambiguous_repeat_as_it_is():
    op = Operation(ConstraintStore(enforcer.Limits(), Store()))
    state = full_match(op, "([a-z]+ ?){1,200}").derive(op, ord("a"))
    assert state.derive(op, ord("b")) is state


@pytest.mark.parametrize("rounds", ["{1,200}", "{0,5000}", "{150,200}", "{150,}"])
def test_rounds_share_their_scans_of_the_vocabulary(rounds, monkeypatch):
    vocabulary, sizes, scan = vocabulary_of(TOKENS), [], text_lexeme.scan

    def noting(op, trie, *arguments, **options):
        sizes.append(len(trie.ids))
        return scan(op, trie, *arguments, **options)

    monkeypatch.setattr(text_lexeme, "scan", noting)
    matcher = enforcer.compile(enforcer.Regex(f"([a-z]+ ?){rounds}"), vocabulary).matcher()
    for byte in b"a " * 100:
        assert byte in allowed(matcher, vocabulary)
        matcher.advance(byte)
    assert 0 < sizes.count(max(sizes)) < counts.HORIZON
