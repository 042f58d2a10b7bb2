"""The follower, the batch and the reading of a request's fields."""

import random

import numpy as np
import pytest

import enforcer
from enforcer import Choice, ConstraintError, Grammar, JsonSchema, Regex
from enforcer.hosting import Answer, Batch, Follower, fill_masks, read_constraint
from support import BYTES, SINGLE_BYTES

END = BYTES.eos_token_ids[0]
A, B, C, X = b"abcx"


def following(pattern, vocabulary=BYTES, **options):
    return Follower(enforcer.compile(Regex(pattern), vocabulary), **options)


def tokens_in(row):
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def allowed(follower, words=BYTES.mask_words, **options):
    row = np.full(words, -1, np.int32)
    follower.fill_mask(row, **options)
    return tokens_in(row)


def test_accept_takes_all_or_none_and_count_allowed_takes_none():
    follower = following("abc")
    assert (follower.accept([A, X]), follower.count_allowed([A, B, X]), follower.length) == (False, 2, 0)
    assert follower.accept([A, B])
    assert (follower.length, allowed(follower), np.flatnonzero(follower.allowed()).tolist()) == (2, [C], [C])


def test_a_refused_token_stands_until_it_is_rolled_back():
    follower = following("ab?")
    follower.follow([A, X, B])
    assert (follower.refused, follower.length, follower.can_end, allowed(follower)) == (X, 3, False, [END])
    assert not follower.accept([END])
    follower.rollback(1)
    assert follower.refused == X
    follower.follow([B], start=1)
    assert (follower.refused, follower.answer().text) == (None, "ab")


def test_padding_is_outside_the_budget_and_can_be_rolled_back():
    follower = following("ab?", max_tokens=3)
    follower.follow([A, END, END, X, END])
    assert (follower.is_finished, follower.refused, allowed(follower)) == (True, None, [END])
    assert (follower.accept([X]), follower.answer().text) == (False, "a")
    follower.rollback(4)
    assert (follower.is_finished, allowed(follower)) == (False, [B, END])
    with pytest.raises(ValueError, match="cannot roll back 2"):
        follower.rollback(2)


def test_a_mask_after_drafts_keeps_none_of_them():
    follower = following("abc", filler=0)
    masks = [allowed(follower, drafts=drafts) for drafts in (np.array([A, B]), [A, B, C, END], [A, X], [])]
    assert (masks, follower.length) == ([[C], [END], [0], [A]], 0)


def test_a_stop_token_may_end_a_complete_output_and_is_never_text():
    follower = following("[ab]+", stop_tokens=[B, X, 10**6])
    assert (allowed(follower), follower.count_allowed([B])) == ([A], 0)
    assert allowed(follower, drafts=[A]) == [A, B, X, END]
    assert follower.accept([A, B, X, END])
    assert (follower.is_finished, follower.answer().text) == (True, "a")


def test_a_row_may_be_wider_or_narrower_than_the_vocabulary():
    assert allowed(following("[0a]"), words=20) == [ord("0"), A]
    assert allowed(following("[0a]"), words=2) == [ord("0")]
    with pytest.raises(ConstraintError, match="the model lacks"):
        allowed(following("a"), words=2)


def test_forks_go_their_own_ways():
    first = following("a[bc]")
    first.follow([A])
    second = first.fork()
    first.follow([B])
    second.follow([C])
    assert (first.answer().text, second.answer().text) == ("ab", "ac")


@pytest.mark.parametrize("method", ["fill_mask", "advance"])
@pytest.mark.parametrize(("filler", "fallback"), [(None, END), (0, 0)])
def test_a_failure_is_raised_or_else_reported_once_and_for_good(monkeypatch, method, filler, fallback):
    def fail(*arguments):
        raise MemoryError("no room")

    errors = []
    loud, quiet = following("a*"), following("a*", filler=filler, on_error=errors.append)
    with monkeypatch.context() as patch:
        patch.setattr(enforcer.Matcher, method, fail)
        with pytest.raises(MemoryError):
            allowed(loud, drafts=[A])
        assert allowed(quiet, drafts=[A]) == [fallback]
    quiet.fail(KeyError("a second fault"))
    assert list(map(type, errors)) == [MemoryError]
    assert (quiet.has_failed, allowed(quiet), quiet.accept([END])) == (True, [fallback], False)
    with pytest.raises(RuntimeError, match="before it satisfied"):
        quiet.answer()


@pytest.mark.parametrize("method", ["follow", "accept", "count_allowed", "fill_mask"])
def test_a_call_that_raises_half_way_keeps_none_of_its_tokens(method):
    follower, tokens = following("abc"), [A, "not a token"]
    with pytest.raises(TypeError):
        allowed(follower, drafts=tokens) if method == "fill_mask" else getattr(follower, method)(tokens)
    assert (follower.length, allowed(follower)) == (0, [A])


def test_an_answer_is_parsed_with_its_markers_and_only_when_complete():
    names = {"<think>": 256, "</think>": 257}
    vocabulary = enforcer.Vocabulary([*SINGLE_BYTES, None, None, None], eos_token_ids=[258], special_tokens=names)
    follower = Follower(enforcer.compile(enforcer.Reasoning({"type": "array"}, style="think"), vocabulary))
    follower.follow([256, *b"hm", 257, *b"[1"])
    with pytest.raises(RuntimeError, match="before it satisfied"):
        follower.answer()
    follower.follow([*b"]", 258])
    assert follower.answer() == Answer(value=[1], text="<think>hm</think>[1]")


@pytest.mark.parametrize("seed", range(20))
def test_however_rows_move_a_batch_is_as_if_it_had_read_them_afresh(seed):
    chance, patterns, copies = random.Random(seed), ["(a|bc?)*", "[ab]{2,}c?"], 3
    batch = Batch([following(pattern, max_tokens=7) for pattern in patterns], copies=copies)
    outputs = np.empty((len(patterns) * copies, 0), np.int64)
    for _ in range(30):
        if chance.random() < 0.5:
            outputs = outputs[[row - row % copies + chance.randrange(copies) for row in range(len(outputs))]]
        kept = max(0, outputs.shape[1] - chance.choice([0, 0, 1, 4]))
        new = np.reshape(chance.choices([A, B, C, END], [8, 8, 1, 1], k=2 * len(outputs)), (-1, 2))
        outputs = np.hstack([outputs[:, :kept], new[:, : chance.choice([1, 2])]])
        batch.follow(outputs)
        for row, (follower, mask) in enumerate(zip(batch.followers, batch.masks(), strict=True)):
            fresh = following(patterns[row // copies], max_tokens=7)
            fresh.follow(outputs[row].tolist())
            assert (tokens_in(mask), follower.refused) == (allowed(fresh), fresh.refused)
            assert (follower.is_finished, follower.was_cut_short) == (fresh.is_finished, fresh.was_cut_short)


def test_many_rows_are_filled_as_each_alone_and_others_are_left():
    followers = [following("a"), None, following("ab"), following("a?", stop_tokens=[B]), following("a")]
    followers[-1].follow([B])
    drafts, rows = [[], [], [A], [], []], np.full((5, BYTES.mask_words), -1, np.int32)
    fill_masks(followers, rows, drafts=drafts)
    for follower, row, ahead in zip(followers, rows, drafts, strict=True):
        assert tokens_in(row) == allowed(follower, drafts=ahead) if follower else (row == -1).all()
    with pytest.raises(ValueError, match=r"shape \(5, words\)"):
        fill_masks(followers, rows[:4])


def test_a_batch_tells_a_next_step_from_a_new_generation():
    batch = Batch([following("[abc]+")], copies=2)
    batch.follow([[A], [B]])
    steps = [[[A, C], [B, C]], [[B, C], [B, END]], [[C], [C]]]
    others = [[[C, C], [B, C]], [[A, END], [B, END]], [[A, C]], [[A, C, C], [B, C, C]]]
    assert list(map(batch.is_next_step, steps + others)) == [True] * 3 + [False] * 4


def test_a_batch_of_no_rows_or_of_other_rows_is_refused():
    with pytest.raises(ValueError, match="at least one row"):
        Batch([])
    with pytest.raises(ValueError, match=r"the shape \(1, tokens\)"):
        Batch([following("a")]).follow([A])


@pytest.mark.parametrize(
    ("fields", "constraint"),
    [
        (
            {"json": {}, "json_object": False, "regex": None, "seed": 1},
            JsonSchema({}, whitespace="compact", strict=False),
        ),
        ({"json": '{"const": 1}'}, JsonSchema('{"const": 1}', whitespace="compact", strict=False)),
        ({"json_object": True}, JsonSchema({"type": "object"}, whitespace="compact")),
        ({"regex": ""}, Regex("")),
        ({"choice": ["a", "b"]}, Choice(["a", "b"])),
    ],
)
def test_the_one_field_that_is_set_is_read(fields, constraint):
    assert read_constraint(fields, whitespace="compact") == constraint


@pytest.mark.parametrize(
    ("fields", "found"), [({"json_object": False}, "no constraint"), ({"json": {}, "regex": "a"}, "json and regex")]
)
def test_no_field_or_two_are_refused(fields, found):
    with pytest.raises(ValueError, match=f"exactly one of .* found {found}"):
        read_constraint(fields)


@pytest.mark.parametrize(
    ("text", "syntax"),
    [
        ('root::="::="', "gbnf"),
        ('# a comment\r\n  an-arrow ::= "::="\r\nroot ::= an-arrow', "gbnf"),
        ('start: "::="', "lark"),
        ('// root ::= "a"\nstart: ARROW\nARROW: /::=/', "lark"),
    ],
)
def test_a_grammar_is_gbnf_if_a_line_opens_a_rule(text, syntax):
    grammar = read_constraint({"grammar": text})
    assert (grammar == Grammar(text, syntax="gbnf")) == (syntax == "gbnf")
    assert Follower(enforcer.compile(grammar, BYTES)).accept([*b"::=", END])
