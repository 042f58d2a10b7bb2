"""Arguments that are given out while they are written, and inputs under a constraint, in every style of call."""

import itertools
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from chat_formats import FORMATS
from enforcer import ToolCalls, ToolStyle
from enforcer.hosting import CallStream, Follower, RawInputCalls
from enforcer.languages.schema.notation.reading import Reader
from strategies import examples
from test_learned_styles import BYTES, TOOLS, accepts, bookings, calls_in, each_format, said

STYLES = [*FORMATS, "hermes", "llama3", "mistral"]
ONE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
NOTE = "A long note, 好 and slow to write."


def formats_but(*names):
    kept = {name: form for name, form in FORMATS.items() if name not in names}
    return pytest.mark.parametrize("form", kept.values(), ids=kept)


def style_of(name):
    return ToolStyle.from_template(FORMATS[name].template) if name in FORMATS else name


def streamed(constraint, text):
    """Each call's name and joined arguments, from a stream that is given a character at a time."""
    stream = CallStream(constraint)
    pieces = [piece for character in text for piece in stream.push(character)] + stream.finish()
    runs = [list(run) for _, run in itertools.groupby(pieces, lambda piece: piece.number)]
    assert [run[0].number for run in runs] == list(range(len(runs)))
    calls = [(run[0].name, "".join(piece.arguments for piece in run)) for run in runs]
    assert calls == [(piece.name, piece.arguments) for piece in CallStream(constraint).finish(text)]
    return calls


def walk(constraint, seed, budget):
    """A random output. Punctuation is favoured, since it is what a reader could mistake."""
    follower, rng = Follower(enforcer.compile(constraint, BYTES), max_tokens=budget), random.Random(seed)
    while not follower.is_finished:
        allowed = follower.allowed().nonzero()[0].tolist()
        weights = [30 if chr(token) in "\"'\\<>/{}[](),:=\n1u" else 1 if token < 128 else 0.1 for token in allowed]
        follower.follow(rng.choices(allowed, weights))
    return follower.answer().text


@each_format
@examples(5)
@given(booking=bookings, has_second=st.booleans())
def test_pieces_join_to_the_arguments_that_a_template_wrote(form, booking, has_second):
    calls = [("hotel.book", booking), *[("hotel", {})] * (has_second and not form.is_single)]
    assert [(name, json.loads(text)) for name, text in streamed(calls_in(form), said(form, calls))] == calls


@pytest.mark.parametrize("name", STYLES)
def test_pieces_join_to_the_arguments_of_any_output(name):
    either = {"anyOf": [{"properties": {"a": {"type": kind}}, "required": ["a"]} for kind in ("string", "integer")]}
    mixed = {"properties": {"a": {}, "b": {"type": "string", "maxLength": 9}, "c": {"enum": ["1", "<"]}}}
    tools = [
        *TOOLS,
        {"name": "either", "parameters": either},
        {"name": "mixed", "parameters": {**mixed, "required": [*"abc"]}},
    ]
    constraint = ToolCalls(tools, style=style_of(name), choice="required")
    for seed in range(3):
        text = walk(constraint, seed, 250)
        assert [(name, json.loads(text)) for name, text in streamed(constraint, text)] == constraint.parse(text), text


@formats_but("the name last")
def test_a_string_is_given_out_before_it_is_closed(form):
    text = said(form, [("hotel.book", {"guests": 2, "note": NOTE})])
    (piece,) = CallStream(calls_in(form)).push(text[: text.index(" to write")])
    assert json.loads(piece.arguments + '"}') == {"guests": 2, "note": NOTE.removesuffix(" to write.")}


def test_a_surrogate_pair_is_given_out_whole():
    stream, seen = CallStream(ToolCalls([{"name": "say", "parameters": ONE_TEXT}], style="llama3")), []
    for character in '{"name": "say", "parameters": ' + json.dumps({"input": 'a\n🦀"'}):
        if stream.push(character):
            seen.append(stream.input_so_far(0))
    assert list(dict.fromkeys(seen)) == ["", "a", "a\n", "a\n🦀", 'a\n🦀"']


@pytest.mark.parametrize("name", STYLES)
def test_an_input_is_held_to_its_constraint_and_read_back(name):
    pattern = r"""go(["'}\n ,)\\]|</with>|</act>){3,12}"""
    tools = [{"name": "run", "parameters": ONE_TEXT}, *TOOLS]
    constraint = RawInputCalls(tools, {"run": enforcer.Regex(pattern)}, style=style_of(name), choice="run")
    for seed in range(3):
        text = walk(constraint, seed, 200)
        ((tool, arguments),) = streamed(constraint, text)
        assert constraint.parse(text) == [(tool, json.loads(arguments))]
        assert re.fullmatch(pattern, written := json.loads(arguments)["input"])
        assert written in text


# An input has one spelling, and those three templates have two for a string.
@formats_but("a printed dict", "python literals", "CDATA where it is needed")
def test_an_input_stands_where_the_template_puts_a_string(form):
    sums = enforcer.Grammar('start: "1" | "(" start "+" start ")"')
    tools = [{"name": "run", "parameters": ONE_TEXT}, *TOOLS]
    constraint = RawInputCalls(tools, {"run": sums}, style=ToolStyle.from_template(form.template), choice="required")
    for call in [("run", {"input": "(1+(1+1))"}), ("hotel.book", {"guests": 1, "note": "1"})]:
        assert accepts(constraint, text := said(form, [call]))
        assert constraint.parse(text) == [call]
    assert not accepts(constraint, said(form, [("run", {"input": "(1+(1+1)"})]))


@pytest.mark.parametrize("name", ["marked strings", "nested elements", "python literals"])
def test_the_reading_of_a_nested_argument_is_linear(name, monkeypatch):
    readings, read = [], Reader._readings
    monkeypatch.setattr(Reader, "_readings", lambda *arguments: readings.append(1) or read(*arguments))

    def work(count):
        readings.clear()
        calls = [("hotel.book", {"guests": 1, "places": [{"at": at, "tag": "a"} for at in range(count)]})]
        pieces = streamed(calls_in(FORMATS[name]), said(FORMATS[name], calls))
        assert [(tool, json.loads(text)) for tool, text in pieces] == calls
        return len(readings) / count

    assert work(120) < 1.5 * work(30)
