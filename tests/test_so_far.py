"""The value of an output that is still being written."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer import Reasoning, Regex, ToolCalls
from enforcer.generation.answers import _has_grown
from enforcer.hosting import Follower
from support import BYTES, PREFIXED, SMALL
from test_witness import VALUES


def values_along(constraint, text):
    follower, values = Follower(enforcer.compile(constraint, BYTES)), [None]
    for byte in text.encode():
        assert follower.accept([byte])
        answer = follower.so_far()
        assert text.startswith(answer.text)
        values += [answer.value] * (answer.value not in (None, values[-1]))
    return values[1:]


def begins(part, whole):
    if isinstance(whole, dict):
        return list(part) == list(whole)[: len(part)] and begins(list(part.values()), list(whole.values()))
    if isinstance(whole, list):
        return not part or (part[:-1] == whole[: len(part) - 1] and begins(part[-1], whole[len(part) - 1]))
    return type(part) is type(whole) and str(whole).startswith(str(part))


@given(VALUES)
def test_each_value_so_far_begins_the_last(value):
    for is_ascii in (False, True):
        parts = values_along({}, json.dumps([value, "🦊"], ensure_ascii=is_ascii))
        assert all(begins(part, [value, "🦊"]) for part in parts)
        assert parts[-2:] == [[value, ""], [value, "🦊"]]


def test_a_text_grows_by_whole_characters():
    assert values_along(Regex(".*"), "é\ufffd🦊") == ["é", "é\ufffd", "é\ufffd🦊"]


def test_calls_grow_after_reasoning():
    call = '<tool_call>\n{"name": "f", "arguments": {"a": "%s"}}\n</tool_call>'
    constraint = Reasoning(ToolCalls([{"name": "f", "parameters": {"type": "object"}}], style="hermes"))
    parts = values_along(constraint, f"<think>[1]</think>So: {call % 'xy'}\n{call % 'z'}")
    first = [[("f", arguments)] for arguments in ({}, {"a": ""}, {"a": "x"}, {"a": "xy"})]
    assert parts == first + [[*first[-1], ("f", arguments)] for arguments in ({}, {"a": ""}, {"a": "z"})]


CALL = '<tool_call>\n{"name": "f", "arguments": {"a": %s}}\n</tool_call>'
CALLS = ToolCalls([{"name": "f", "parameters": {"type": "object"}}], style="hermes")


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        ({}, "%s"),
        (Reasoning({}), '<think>["{</think>\n\n%s'),
        (CALLS, "So [: " + "\n".join(CALL % one for one in ("{}", 1, 2, "%s", "[3]", 4))),
    ],
    ids=["json", "reasoning", "calls"],
)
@given(VALUES, st.sampled_from([None, 1]), st.sampled_from([SMALL, PREFIXED]), st.randoms(use_true_random=False))
def test_values_are_those_of_the_whole_text_and_stay_so(constraint, text, value, indent, vocabulary, chance):
    value = [value, {'"],\\': [value, -1.5e-7], "é": {"": None}}, True]
    tokens = vocabulary.spell((text % json.dumps(value, indent=indent, ensure_ascii=False)).encode())
    follower, answers = Follower(enforcer.compile(constraint, vocabulary)), []
    while follower.length < len(tokens):
        assert follower.accept(tokens[follower.length :][: chance.choice([1, 1, 1, 9])])
        answers.append(follower.so_far())
        assert answers[-1].text == vocabulary.decode(follower.tokens()).removesuffix("\ufffd") or "\ufffd" in str(value)
        if len(answers) % 37 == 0:
            follower.rollback(1)
        elif len(answers) % 41 == 0:
            follower = follower.fork()
    parse = follower.compiled.constraint.parse_partial
    assert [repr(answer.value) for answer in answers] == [repr(parse(answer.text)) for answer in answers]


def test_a_stream_shows_a_number_that_only_gains_a_point():
    assert _has_grown([{"a": [0, 1]}], [{"a": [0, 1.0]}])
    assert _has_grown({"a": 1}, {"a": 1, "b": ""})
    assert not _has_grown([{"a": [0, 1.0], "b": []}], [{"a": [0, 1.0], "b": []}])
