"""The guard that closes a string or an array that repeats itself."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from chat_formats import FORMATS
from enforcer import JsonSchema, Reasoning, Regex, ToolCalls, ToolStyle
from enforcer.hosting import Follower, Witness
from enforcer.hosting.loops import _repeated, quiet_bytes
from support import BYTES, SMALL, is_valid
from test_learned_styles import said

TEXT = {"type": "string"}


def record(first):
    return {"type": "object", "properties": {"a": first, "b": TEXT}, "required": ["a", "b"]}


def parrot(constraint, vocabulary, opening, unit, ending, budget=400, end_loops=True):
    """A model that wants the opening and then the unit for ever. Once it cannot, it wants the ending."""
    follower = Follower(enforcer.compile(constraint, vocabulary), max_tokens=budget, end_loops=end_loops)
    witness, wanted, ending = Witness(follower), (opening + unit * 500).encode(), ending.encode()
    ids = {vocabulary.token_bytes(token): token for token in range(len(vocabulary))}
    while not follower.is_finished:
        logits = np.zeros(len(vocabulary), np.float32)
        for rank, text in ((1, ending), (20, wanted)):
            for size in range(1, min(len(text), 12) + 1):
                if text[:size] in ids:
                    logits[ids[text[:size]]] = rank + size
        token = int(np.where(follower.allowed(), logits, -np.inf).argmax())
        witness.see(token, logits.copy)
        follower.follow([token])
        text = vocabulary.token_bytes(token) or b""
        wanted, ending = (wanted[len(text) :], ending) if wanted.startswith(text) else (b"", ending.removeprefix(text))
    return witness.report(follower.answer())


@pytest.fixture(params=["small", "llama3"])
def vocabulary(request):
    return SMALL if request.param == "small" else request.getfixturevalue("llama3")


@pytest.mark.parametrize("unit", ["and then it rained ", "ha", "!", 'he said \\"no\\", ', "1, ", "é🦊 "])
def test_a_string_is_closed_and_the_next_field_is_the_models_own(vocabulary, unit):
    answer = parrot(record(TEXT), vocabulary, '{"a": "So ', unit, '", "b": "fine"}')
    assert (answer.value["b"], answer.overrides) == ("fine", {"/a": "loop"})
    assert 48 <= len(answer.text.encode()) < 100


def test_without_the_guard_the_budget_makes_up_the_next_field():
    answer = parrot(record(TEXT), SMALL, '{"a": "', "and so on ", '","b":"fine"}', budget=90, end_loops=False)
    assert (answer.value["b"], answer.overrides["/a"], answer.overrides["/b"]) == ("", "budget", "budget")


@pytest.mark.parametrize(
    ("item", "gap"),
    [
        ('"red, or blue"', ", "),
        ("12", ","),
        ('{"tags": ["a", "b"], "n": 1}', ",\n  "),
        ('"a", "b"', ", "),
        ("[1]", ", "),
    ],
)
def test_an_array_is_closed_after_a_whole_item(vocabulary, item, gap):
    answer = parrot(record({"type": "array"}), vocabulary, '{"a": [', item + gap, '], "b": "fine"}')
    items = json.loads(f"[{item}]")
    assert answer.value["a"] == (items * 30)[: len(answer.value["a"])]
    assert (answer.value["b"], answer.overrides) == ("fine", {"/a": "loop"})


def test_it_waits_for_what_the_schema_needs():
    answer = parrot(record({"type": "array", "minItems": 40}), SMALL, '{"a": [', "1, ", '], "b": ""}')
    assert answer.value["a"] == [1] * 40
    answer = parrot(record({**TEXT, "minLength": 90}), SMALL, '{"a": "', "xyz", '", "b": ""}')
    assert answer.value["a"] == "xyz" * 30


def test_it_finds_a_loop_in_a_call_after_reasoning():
    constraint = Reasoning(ToolCalls([{"name": "f", "parameters": record(TEXT)}], style="hermes", choice="f"))
    opening = '<think>"' + "hm, 1, " * 12 + '</think><tool_call>\n{"name": "f", "arguments": {"a": "'
    answer = parrot(constraint, SMALL, opening, "xyz ", '", "b": "fine"}}\n</tool_call>')
    assert answer.text.startswith(opening)
    assert (answer.value[0].arguments["b"], answer.overrides) == ("fine", {"/0/arguments/a": "loop"})


@pytest.mark.parametrize("form", [form for form in FORMATS.values() if not form.is_single])
def test_a_few_equal_calls_are_left_alone(form):
    schema = {"properties": {"die": {"type": "string", "maxLength": 1}, "kind": {"enum": ["fair", 2]}}}
    constraint = ToolCalls([{"name": "roll", "parameters": schema}], style=ToolStyle.from_template(form.template))
    follower = Follower(enforcer.compile(constraint, BYTES), end_loops=True)
    for byte in said(form, [("roll", {"die": "6", "kind": 2})] * 10).encode():
        assert follower.allowed()[byte]
        follower.follow([byte])
    assert len(follower.answer().value) == 10


def test_a_list_of_many_equal_calls_is_closed():
    constraint = ToolCalls([{"name": "f"}], style="mistral")
    answer = parrot(constraint, SMALL, "[TOOL_CALLS][", '{"name": "f", "arguments": {}}, ', "]", budget=900)
    assert 16 <= len(answer.value) <= 18


@pytest.mark.parametrize("unit", ["la ", "1, ", '"a", '])
def test_free_text_is_left_alone(unit):
    answer = parrot(Regex(".*"), SMALL, "[", unit, "", budget=80)
    assert ("[" + unit * 99).startswith(answer.text)
    assert answer.overrides == {"": "budget"}


@given(
    st.sampled_from([{}, {**TEXT, "pattern": "b$"}, {"type": "array", "items": {"maxLength": 70}, "minItems": 20}]),
    st.sampled_from(['"', "[", '["', "[[", '[{"a":']),
    st.text('ab1,"]}\\ ', min_size=1, max_size=4),
    st.integers(60, 120),
)
def test_the_output_is_valid_whatever_repeats(first, opening, unit, budget):
    answer = parrot(JsonSchema(record(first)), SMALL, '{"a":' + opening, unit, '"],"b":""}', budget)
    assert is_valid(record(first), answer.text)


@given(st.lists(st.tuples(st.text("ab, ", min_size=1, max_size=40), st.integers(1, 30)), max_size=4))
def test_no_loop_shows_while_the_guard_rests(runs):
    text, quiet = "".join(unit * copies for unit, copies in runs).encode()[:600], 0
    for length in range(len(text) + 1):
        recent = text[:length]
        quiet = quiet - 1 if quiet > 1 else quiet_bytes(recent)
        assert not (quiet and (_repeated(recent) or _repeated(recent.rstrip())))


def test_a_mask_is_the_same_however_the_output_was_reached():
    numbers = list(range(1500))
    text, compiled = json.dumps([*numbers, *[numbers[:100]] * 4]).encode(), enforcer.compile({}, BYTES)
    wanderer, closed = Follower(compiled, end_loops=True), []
    places = [place + 1 for place, byte in enumerate(text[:-1]) if byte == ord("]")]
    for length in [50, *places, places[2], places[0], 4000, places[3], 0, places[2]]:
        direct, start = Follower(compiled, end_loops=True), min(length, wanderer.length)
        direct.follow(text[:length])
        wanderer.follow(text[start:length], start=start)
        assert np.array_equal(wanderer.allowed(), direct.allowed())
        closed += [length] if length in places and not direct.allowed()[ord(",")] else []
    assert set(closed) == set(places[2:])
