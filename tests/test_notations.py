"""Arguments in each notation: what a model may write reads back as a valid value, and a valid value may be written."""

import json
import random

import pytest
from hypothesis import HealthCheck, assume, given
from hypothesis import strategies as st

import enforcer
from enforcer.languages.notations import PYTHON
from enforcer.languages.styles import Learned
from enforcer.languages.tools.argument_styles import ARGUMENT_STYLES
from outputs import exercise, start
from reference import Bytewise
from strategies import examples, keys, schemas, values
from support import AWKWARD, BYTES, SINGLE_BYTES, accepts, is_satisfiable, is_valid, least_budget, vocabulary_of, walk

NOTATIONS = {**ARGUMENT_STYLES, "python": PYTHON}
PIECES = rb"""</ </parameter> >< "> ><| |> |>, |>} <|"|> ', ': '} '] a' a> a</ =a> =b>1 a:1 1</ ]<]minimax[>[ [<item>
    </cofl:value> <cofl:value </arg_value><arg_key> <|sep|> <|close|>argument<|sep|>
    }; >; parameter True None""".split()
VOCABULARY = vocabulary_of(SINGLE_BYTES + AWKWARD + PIECES)
NAMES = ('<|"|>', "<|open|>", "<|close|>", "<|sep|>", "｜DSML｜", "]<]minimax[>[", "<arg_key>", "</arg_value>")
WITH_SPECIAL = enforcer.Vocabulary(
    [*SINGLE_BYTES, *PIECES, *[None] * (1 + len(NAMES))],
    eos_token_ids=[256 + len(PIECES)],
    special_tokens={name: 257 + len(PIECES) + index for index, name in enumerate(NAMES)},
)
INTEGERS = {"type": "array", "items": {"type": "integer"}}
quickly = examples(12, suppress_health_check=list(HealthCheck))


def calls_to(schema, notation, **options):
    style = enforcer.ToolStyle("@", "BARE_NAME|ARGUMENTS;", "@", learned=Learned(NOTATIONS[notation]))
    return enforcer.ToolCalls([{"name": "f", "parameters": schema}], style=style, choice="required", **options)


def without_references(schema):
    """`#` would mean the arguments as a whole."""
    return json.loads(json.dumps(schema).replace('{"$ref": "#"}', "{}"))


inner = schemas.map(without_references)
arguments = st.fixed_dictionaries(
    {"type": st.just("object"), "properties": st.dictionaries(keys, inner, max_size=2)},
    optional={
        "required": st.lists(keys, max_size=2, unique=True),
        "additionalProperties": inner,
        "minProperties": st.integers(0, 3),
    },
)


def judge_of(constraint, schema, notation):
    if notation == "minimax_m3_xml" and any(word in str(schema) for word in ("contains", "uniqueItems")):
        schema = {}  # its items do not show their types, and are read one by one

    def judge(text):
        calls = [json.dumps(call.arguments, sort_keys=True) for call in constraint.parse(text)]
        return calls and all(is_valid(schema, call) for call in calls)

    return judge


@pytest.mark.parametrize("notation", NOTATIONS)
@quickly
@given(schema=arguments, seed=st.integers(0, 10**6), spare=st.sampled_from([None, 0, 3, 20, 80, 200]))
def test_masks_agree_with_single_bytes_and_every_output_is_valid(notation, schema, seed, spare):
    constraint = calls_to(schema, notation, key_order=["schema", "any"][seed % 2])
    assume(is_satisfiable(constraint))
    compiled = enforcer.compile(constraint, VOCABULARY)
    place = Bytewise(enforcer.compile(constraint, BYTES).matcher())
    output = start(compiled, place, None if spare is None else least_budget(compiled) + spare, stride=7)
    exercise(output, random.Random(seed), judge_of(constraint, schema, notation), rounds=12)


@pytest.mark.parametrize("notation", NOTATIONS)
@quickly
@given(schema=arguments, seed=st.integers(0, 10**6), spare=st.sampled_from([0, 10, 60, 300]))
def test_with_special_tokens_every_output_is_valid(notation, schema, seed, spare):
    constraint = calls_to(schema, notation)
    assume(is_satisfiable(constraint))
    budget = least_budget(enforcer.compile(constraint, WITH_SPECIAL)) + spare
    assert judge_of(constraint, schema, notation)(walk(constraint, WITH_SPECIAL, seed, max_tokens=budget))


# Each model's own way to write arguments, apart from the engine's description of it.


def _text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else _text(value)


def _cohere(value):
    if not isinstance(value, dict | list):
        return _text(value)
    pairs = [(f' name="{key}"', item) for key, item in value.items()] if isinstance(value, dict) else []
    kinds = {str: "raw", dict: "dict", list: "list"}
    return "".join(
        f'<cofl:value{name} type="{kinds.get(type(item), "json")}">{_cohere(item)}</cofl:value>'
        for name, item in pairs or [("", item) for item in value]
    )


def _minimax_m3(value):
    if not isinstance(value, dict | list):
        return _text(value)
    pairs = value.items() if isinstance(value, dict) else [("item", item) for item in value]
    return "".join(f"]<]minimax[>[<{key}>{_minimax_m3(item)}]<]minimax[>[</{key}>" for key, item in pairs)


def _each(write):
    return lambda members: "".join(write(key, value) for key, value in members.items())


_KIMI_TYPES = {str: "string", bool: "boolean", type(None): "null", list: "array", dict: "object"}
WRITERS = {
    "json": json.dumps,
    "python": repr,
    "gemma": _gemma,
    "cohere_xml": _cohere,
    "minimax_m3_xml": _minimax_m3,
    "qwen_xml": _each(lambda key, value: f"<parameter={key}>\n{_text(value)}\n</parameter>\n"),
    "minimax_xml": _each(lambda key, value: f'<parameter name="{key}">{_text(value)}</parameter>\n'),
    "glm_xml": _each(lambda key, value: f"<arg_key>{key}</arg_key>\n<arg_value>{_text(value)}</arg_value>"),
    "deepseek_xml": _each(
        lambda key, value: (
            f'<｜DSML｜parameter name="{key}" string="{_text(type(value) is str)}">{_text(value)}</｜DSML｜parameter>'
        )
    ),
    "kimi_k3_xml": _each(
        lambda key, value: (
            f'<|open|>argument key="{key}" type="{_KIMI_TYPES.get(type(value), "number")}"<|sep|>'
            f"{_text(value)}<|close|>argument<|sep|>"
        )
    ),
}


def schema_of(value):
    """Its types, and nothing more."""
    if isinstance(value, dict):
        return {"type": "object", "properties": {k: schema_of(v) for k, v in value.items()}, "required": [*value]}
    if isinstance(value, list):
        return {"type": "array", "prefixItems": [*map(schema_of, value)], "minItems": len(value), "items": False}
    return {"type": _KIMI_TYPES.get(type(value), "number")}


@pytest.mark.parametrize("notation", WRITERS)
@examples(30)
@given(members=st.dictionaries(keys, values | st.sampled_from(["1", "true", "[]", "a\nb", "it's <b>"]), max_size=3))
def test_a_value_is_taken_as_the_model_writes_it_and_read_back_in_its_type(notation, members):
    constraint, text = calls_to(schema_of(members), notation), f"@f|{WRITERS[notation](members)};"
    assert accepts(constraint, text)
    assert json.dumps(constraint.parse(text)) == json.dumps([["f", members]])
    assert accepts(constraint, text + text)
    for key in members:
        assert not accepts(constraint, f"@f|{WRITERS[notation]({k: v for k, v in members.items() if k != key})};")


@pytest.mark.parametrize("notation", WRITERS)
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "string", "minLength": 2, "maxLength": 3}, ["ab", "é🦊c"], ["", "a", "abcd"]),
        ({"type": "string", "format": "date"}, ["2024-02-29"], ["2023-02-29"]),
        ({"enum": ["a b", 2]}, ["a b", 2], ["a", 3]),
        ({"type": "integer", "maximum": 5}, [5, -7], [6, 1.5, "many"]),
        ({"type": "array", "items": {"type": "string"}, "uniqueItems": True}, [["a", "a,"], []], [["a", "b", "a"]]),
        ({"type": "array", "items": INTEGERS, "uniqueItems": True}, [[[1], [1, 2], [2]]], [[[1, 2], [1, 2]]]),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, [{"x": 1, "xy": 2}], [{"x": "a"}]),
    ],
)
def test_a_schema_is_enforced_whole(notation, schema, good, bad):
    constraint = calls_to({"properties": {"a": schema}}, notation)
    for value in good:
        text = f"@f|{WRITERS[notation]({'a': value})};"
        assert accepts(constraint, text)
        assert constraint.parse(text) == [("f", {"a": value})]
    assert not any(accepts(constraint, f"@f|{WRITERS[notation]({'a': value})};") for value in bad)


def test_a_key_that_the_schema_does_not_name_comes_once():
    constraint = calls_to({"properties": {"a": {"type": "null"}}, "additionalProperties": True}, "gemma")
    assert accepts(constraint, "@f|{a:null,ab:1,b:2};")
    assert not accepts(constraint, "@f|{ab:1,ab:2};")
    assert not accepts(constraint, "@f|{a:1};")


def test_raw_text_is_a_string_where_the_other_reading_is_invalid():
    constraint = calls_to({"properties": {"a": {"type": ["integer", "string"], "maximum": 5}}}, "glm_xml")
    read = [constraint.parse(f"@f|{WRITERS['glm_xml']({'a': text})};")[0].arguments["a"] for text in ("5", "6", "5 a")]
    assert read == [5, "6", "5 a"]


def test_a_value_that_holds_its_own_end_is_unsatisfiable():
    schema = {"properties": {"a": {"const": "x</parameter>"}}, "required": ["a"]}
    with pytest.raises(enforcer.ConstraintError, match=r"unsatisfiable.*may hold '</parameter>'"):
        enforcer.compile(calls_to(schema, "qwen_xml"), BYTES)


@pytest.mark.parametrize("is_unique", [False, True])
@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b"{'a': [", b"]}")])
def test_depth_is_masked_where_it_could_not_be_read_back(opening, closing, is_unique):
    constraint = calls_to(
        {"type": "object", "properties": {"a": {"type": "array", "uniqueItems": is_unique}}}, "python"
    )
    compiled, head = enforcer.compile(constraint, BYTES), b"@f|{'a': ["
    depth = next(count for count in range(60) if not all(map(compiled.matcher().advance, head + opening * (count + 1))))
    text = head + opening * depth + closing * depth + b"]};"
    assert depth * len(closing) >= 45
    assert accepts(constraint, text)
    assert len(constraint.parse(text.decode())) == 1
