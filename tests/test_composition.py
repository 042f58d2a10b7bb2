"""Concat, AnyOf, reasoning blocks, tool calls and forced bytes."""

import json
import re

import pytest

import enforcer
from support import AWKWARD, BYTES, SINGLE_BYTES, accepts, after, allowed, is_valid, tokens_needed, vocabulary_of, walk

MARKERS = ["<think>", "</think>", "<|channel>", "<channel|>", "[TOOL_CALLS]", "<|python_tag|>"]
PIECES = [
    b"<think>",
    b"</think>",
    b"</",
    b"think",
    b">\n\n{",
    b'>{"',
    b"<tool_call>",
    b"<channel|>1",
    b"[TOOL_CALLS]",
    b'{"name":',
]
PLAIN = vocabulary_of(SINGLE_BYTES + AWKWARD + PIECES)
SPECIAL = vocabulary_of(
    SINGLE_BYTES + AWKWARD + [None] * len(MARKERS),
    special_tokens={name: 256 + len(AWKWARD) + index for index, name in enumerate(MARKERS)},
)
ANSWER = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
SCHEMAS = {"add": ANSWER, "ask": {"properties": {"b": {"type": "string"}}, "required": ["b"]}, "stop": None}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": schema}} for name, schema in SCHEMAS.items()]


def test_parts_of_every_kind_join():
    word = enforcer.Grammar('start: "(" start ")" | "x"')
    constraint = enforcer.Concat("n=", {"type": "integer"}, enforcer.AnyOf("", word, enforcer.Regex("[0-9]?a*")), "!")
    texts = ["n=1!", "n=12(x)!", "n=12aa!", "n=!", "n=1(x)a!", "n=1"]
    assert [accepts(constraint, text) for text in texts] == [True] * 3 + [False] * 3
    for seed in range(10):
        assert accepts(constraint, walk(constraint, PLAIN, seed, max_tokens=8, check_masks=False))
        text = walk(constraint, PLAIN, seed, steps=10, check_masks=True)
        assert re.fullmatch(r"n=-?\d+(\(*x\)*|a*)!", text)


def test_a_special_token_is_never_its_spelling():
    constraint = enforcer.Concat("a", enforcer.SpecialToken("<think>"), enforcer.Regex(".*"))
    matcher = after(constraint, "a", SPECIAL)
    assert allowed(matcher, SPECIAL) == [SPECIAL.special_tokens["<think>"]]
    assert matcher.forced_bytes() == b""
    assert matcher.advance(SPECIAL.special_tokens["<think>"])
    assert set(allowed(matcher, SPECIAL)).isdisjoint(SPECIAL.special_tokens.values())
    with pytest.raises(enforcer.ConstraintError, match="part 1 of Concat: '<think>' is not a special token"):
        enforcer.compile(constraint, PLAIN)


@pytest.mark.parametrize(
    ("block", "good", "bad"),
    [
        (
            "optional",
            ["1", "<think>a</think>\n\n1", "<think></think> 1"],
            ["<think>1", "<think></think></think>1", " 1"],
        ),
        ("required", ["<think><think></</think>1"], ["1", "<think></think>\n 1"]),
        ("opened", ["a</think>1"], ["1"]),
    ],
)
def test_reasoning_blocks(block, good, bad):
    constraint = enforcer.Reasoning({"type": "integer"}, block=block)
    assert [text for text in good + bad if accepts(constraint, text)] == good
    assert [constraint.parse(text) for text in good] == [1] * len(good)


@pytest.mark.parametrize("vocabulary", [PLAIN, SPECIAL], ids=["plain", "special"])
@pytest.mark.parametrize("style", ["think", "gemma4", ("«", "»")])
@pytest.mark.parametrize("cap", [None, 0, 3])
def test_the_budget_leaves_room_for_the_answer(vocabulary, style, cap):
    constraint = enforcer.Reasoning(ANSWER, style=style, block="required", max_tokens=cap)
    for seed in range(8):
        text = walk(constraint, vocabulary, seed, max_tokens=tokens_needed(constraint, vocabulary) + 3 * seed)
        assert is_valid(ANSWER, json.dumps(constraint.parse(text)))


def test_masks_are_exact_around_a_marker_that_ends_inside_a_token():
    constraint = enforcer.Reasoning(ANSWER, block="opened")
    assert PLAIN.token_bytes(token := 256 + len(AWKWARD) + PIECES.index(b'>{"')) == b'>{"'
    assert token in allowed(after(constraint, "a</think", PLAIN), PLAIN)
    for seed in range(5):
        walk(constraint, PLAIN, seed, steps=20, check_masks=True)


@pytest.mark.parametrize("block", ["required", "opened"])
def test_the_cap_closes_the_block_after_a_whole_character(block):
    constraint, opening = enforcer.Reasoning(ANSWER, block=block, max_tokens=3), b"<think>" * (block == "required")
    assert after(constraint, opening + b"ab").forced_bytes() == b""
    assert after(constraint, opening + b"abc").forced_bytes() == b"</think>"
    assert after(constraint, opening + b"ab<").forced_bytes() == b"/think>"
    assert re.fullmatch(rb"[\x80-\xbf]</think>", after(constraint, opening + b"ab\xc3").forced_bytes())


@pytest.mark.parametrize("vocabulary", [PLAIN, SPECIAL], ids=["plain", "special"])
@pytest.mark.parametrize("style", ["hermes", "llama3", "mistral"])
@pytest.mark.parametrize("choice", ["auto", "required", {"type": "function", "function": {"name": "ask"}}])
def test_walks_through_tool_calls_parse_and_validate(vocabulary, style, choice):
    constraint = enforcer.Reasoning(enforcer.ToolCalls(TOOLS, style=style, choice=choice), max_tokens=4)
    counts = []
    for seed in range(8):
        calls = constraint.parse(walk(constraint, vocabulary, seed, max_tokens=60 + 15 * seed))
        counts.append(len(calls))
        for name, arguments in calls:
            assert is_valid(SCHEMAS[name] or {"const": {}}, json.dumps(arguments))
            assert name == "ask" or isinstance(choice, str)
    assert choice == "auto" or min(counts) >= 1


@pytest.mark.parametrize(
    ("style", "text"),
    [
        (
            "hermes",
            'Sure.\n<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>\n'
            '<tool_call>\n{"name": "ask", "arguments": {"b": "</tool_call>"}}\n</tool_call>',
        ),
        ("llama3", '{"name": "add", "parameters": {"a": 1}}; {"name": "ask", "parameters": {"b": "</tool_call>"}}'),
        (
            "mistral",
            '[TOOL_CALLS] [{"name": "add", "arguments": {"a": 1}}, {"name":"ask","arguments":{"b":"</tool_call>"}}]',
        ),
    ],
)
def test_each_style_as_its_models_write_it(style, text):
    constraint = enforcer.ToolCalls(TOOLS, style=style)
    assert accepts(constraint, text)
    assert constraint.parse(text) == [("add", {"a": 1}), ("ask", {"b": "</tool_call>"})]
    assert accepts(constraint, "No call.")
    assert constraint.parse("No call.") == []
    assert not accepts(constraint, text.replace('"a": 1', '"b": ""'))
    assert not accepts(constraint, text[:-1])
    assert not accepts(enforcer.ToolCalls(TOOLS, style=style, parallel=False), text)


def test_free_text_cannot_leave_a_reasoning_block_open():
    assert not accepts(enforcer.Reasoning(enforcer.ToolCalls(TOOLS, style="hermes")), "<think>never closed")


def test_a_bad_tool_is_named():
    tools = [{"name": "f", "parameters": {"properties": {"a": {"type": "text"}}}}]
    with pytest.raises(enforcer.ConstraintError, match="tool 'f': #/properties/a/type"):
        enforcer.compile(enforcer.ToolCalls(tools, style="hermes"), BYTES)
    with pytest.raises(enforcer.ConstraintError, match="choice must be"):
        enforcer.ToolCalls(TOOLS, choice="gone")


def test_forced_bytes():
    schema = {"type": "object", "properties": {"kind": {"enum": ["cart", "carp"]}}, "required": ["kind"]}
    constraint = enforcer.JsonSchema(schema, whitespace="spaced")
    assert after(constraint, "").forced_bytes() == b'{"kind": "car'
    assert after(constraint, '{"kind": "cart').forced_bytes() == b'"}'
    assert after(enforcer.Choice(["a", "ab"]), "").forced_bytes() == b"a"


def test_forced_bytes_are_withheld_when_the_budget_cannot_spell_them():
    vocabulary, constraint = vocabulary_of([*SINGLE_BYTES, b"ab1", b"ab2"]), enforcer.Choice(["ab1", "ab2"])
    assert after(constraint, "", vocabulary, max_tokens=2).forced_bytes() == b""
    assert after(constraint, "", vocabulary, max_tokens=4).forced_bytes() == b"ab"


def test_an_answer_cannot_pass_for_a_marker_or_for_layout():
    constraint = enforcer.Reasoning(enforcer.Regex(".+"))
    assert [accepts(constraint, t) for t in ("<b>", "<think>a", "<think>a</think>", "<think></think> ")] == [1, 0, 0, 0]
    with pytest.raises(enforcer.ConstraintError, match="may itself open with '<think>'"):
        enforcer.compile(enforcer.Reasoning(enforcer.Choice(["<think>"])), BYTES)


def test_arguments_are_an_object_and_their_schema_is_never_dropped():
    parameters = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$ref": "#/definitions/a",
        "definitions": {"a": {}},
    }
    constraint = enforcer.ToolCalls([{"name": "f", "parameters": parameters}], style="llama3", choice="f")
    assert [accepts(constraint, f'{{"name":"f","parameters":{value}}}') for value in ("{}", "5")] == [True, False]
    for tool in ({"name": "f", "schema": {}}, {"name": "f", "parameters": False}):
        with pytest.raises(enforcer.ConstraintError, match="tool 'f'"):
            enforcer.ToolCalls([tool])


@pytest.mark.parametrize("block", ["", "<think>a</think>"])
def test_free_text_after_reasoning_may_name_its_marker(block):
    reply = enforcer.Reasoning(enforcer.ToolCalls([{"name": "a"}], style="hermes"))
    assert accepts(reply, f"{block}Strip `<think>` first.")
