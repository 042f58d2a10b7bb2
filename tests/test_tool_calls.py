"""What a run of calls may be: no call twice, the other openings of bare JSON, and a host's own style."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer import ToolCalls
from enforcer.hosting import in_model_style
from support import BYTES, SMALL, accepts, walk

SWITCH = {"name": "switch", "parameters": {"properties": {"on": {"type": "boolean"}, "note": {"const": "x"}}}}
SEARCH = {"name": "search", "parameters": {"properties": {"text": {"type": "string"}, "n": {"type": "number"}}}}
TOOLS = [SWITCH, SEARCH, {"name": "now", "parameters": {"type": "object", "properties": {}}}]


def mistral(*calls):
    return "[TOOL_CALLS][" + ", ".join(f'{{"name": "{name}", "arguments": {text}}}' for name, text in calls) + "]"


def test_calls_are_taken_if_and_only_if_none_repeats():
    constraint, repeating = (
        ToolCalls(TOOLS, style="mistral", choice="required", repeats=flag) for flag in (False, True)
    )
    arguments = ["{}", '{"on": true}', '{"on": false}', '{"on": true, "note": "x"}']
    calls = [("now", "{}"), ("search", "{}"), *(("switch", text) for text in arguments)]
    for chosen in itertools.product(calls, repeat=3):
        assert accepts(constraint, mistral(*chosen)) == (len(set(chosen)) == 3), chosen
        assert accepts(repeating, mistral(*chosen))


@pytest.mark.parametrize("again", ['{"text":"a","n":1}', '{"text": "\\u0061", "n": 1.0}', '{"n": 1, "text": "a"}'])
def test_a_call_is_the_same_however_it_is_spelt(again):
    constraint, first = ToolCalls(TOOLS, style="mistral", key_order="any"), ("search", '{"text": "a", "n": 1}')
    assert accepts(constraint, mistral(first, ("search", '{"text": "a", "n": 2}'), ("search", '{"text": "a"}')))
    assert accepts(constraint, mistral(("search", again)))
    assert not accepts(constraint, mistral(first, ("search", again)))


def test_no_key_is_made_up_to_differ():
    assert not accepts(ToolCalls(TOOLS, style="mistral"), mistral(("now", "{}"), ("now", '{"a": 1}')))


@pytest.mark.parametrize("style", ["hermes", "llama3", "mistral"])
@pytest.mark.parametrize("max_tokens", [None, 150])
def test_a_model_that_uses_up_the_calls_meets_no_dead_end(style, max_tokens):
    constraint = ToolCalls([SWITCH, TOOLS[2]], style=style, choice="required")
    for seed in range(4):
        text = walk(constraint, SMALL, seed, steps=200, max_tokens=max_tokens, check_masks=max_tokens is None)
        calls = [json.dumps(call) for call in constraint.parse(text)]
        assert calls and len(set(calls)) == len(calls)


@pytest.mark.parametrize(
    "opening", ['{"name":', '{\n  "name":', '{"type": "function", "name":', '{"type":"function","name":']
)
def test_each_opening_of_a_bare_call_is_checked_and_read(opening):
    constraint, text = ToolCalls(TOOLS, style="llama3"), f'Sure. {opening} "switch", "parameters": {{"on": true}}}}'
    assert accepts(constraint, text)
    assert not accepts(constraint, text.replace("switch", "other")) and not accepts(
        constraint, text.replace("true", "1")
    )
    assert constraint.parse(text) == [("switch", {"on": True})]
    stream = enforcer.TextStream(BYTES, tools="llama3")
    pieces = [piece for byte in text.encode() for piece in stream.push(byte)] + stream.finish()
    assert "".join(piece.text for piece in pieces if piece.channel == "content") == "Sure. "
    assert accepts(constraint, '{"type": "object"}')


def test_a_host_styles_only_the_calls_that_were_given_no_style():
    style, text = enforcer.ToolStyle("<c>", "NAME ARGUMENTS", ";"), '<c>"now" {}'
    nested = enforcer.Reasoning(enforcer.AnyOf("no", ToolCalls(TOOLS, choice="required")))
    assert accepts(in_model_style(nested, style), text) and not accepts(nested, text)
    assert in_model_style(ToolCalls(TOOLS), style) == ToolCalls(TOOLS, style=style)
    given = enforcer.Concat("a", ToolCalls(TOOLS, style="hermes"))
    assert in_model_style(given, style) is given


@given(
    taken=st.lists(st.sampled_from(["100", "1e-12", "5e-12", "0", "-2.5", "0.1"]), min_size=1, unique=True),
    data=st.data(),
)
def test_a_later_call_may_write_any_other_number_with_an_exponent(taken, data):
    mantissas = st.sampled_from(["1", "10", "0.10", "5", "50.0", "0", "0.0", "-25", "-2.50", "9.9", "1.5"])
    text = (
        f"{data.draw(mantissas)}{data.draw(st.sampled_from(['e', 'e-', 'E+', 'e-0']))}{data.draw(st.integers(0, 13))}"
    )
    calls = [("search", f'{{"n": {number}}}') for number in (*taken, text)]
    assert accepts(ToolCalls(TOOLS, style="mistral"), mistral(*calls)) == (float(text) not in map(float, taken))
