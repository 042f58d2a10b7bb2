"""`describe()`, and its place in a prompt."""

import copy
import datetime
import decimal
import re
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, create_model

import enforcer
import strategies
from enforcer import AnyOf, Choice, Concat, Grammar, JsonSchema, Reasoning, Regex, StructuralTag, ToolCalls
from enforcer.constraints.tags.describe import _DESCRIPTIONS
from enforcer.constraints.tags.rules import _FORMATS
from enforcer.hosting import described, in_model_style
from enforcer.languages.styles import TOOL_STYLES
from support import BYTES

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
YES_OR_NO = Choice(["yes", "no"])
DESCRIPTION = YES_OR_NO.describe()


def record(**fields):
    return {"type": "object", "properties": fields, "required": [*fields]}


def listed(constraint):
    """The lines of its outline."""
    return [line for line in constraint.describe().splitlines() if line.lstrip().startswith("- ")]


class Address(BaseModel):
    """Where someone
    lives."""

    city: str


class Person(BaseModel):
    """One person."""

    full_name: str = Field(description="As written", max_length=40)
    born: datetime.datetime | None
    role: Literal["owner", "guest"] = "guest"
    home: Address = Field(description="Not the office")
    work: Address
    friends: list["Person"]


def test_a_model_is_told_with_its_docstrings_and_each_object_once():
    assert JsonSchema(Person).describe().splitlines()[:9] == [
        "One person.",
        "Answer with a JSON object:",
        "- full_name (string, at most 40 characters): As written",
        "- born (date-time as YYYY-MM-DDThh:mm:ss or null)",
        '- role (one of "owner", "guest", optional, default "guest")',
        "- home (object): Not the office. Where someone lives.",
        "  - city (string)",
        "- work (object like home)",
        "- friends (list of [object like the outermost one])",
    ]


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({}, "any value"),
        ({"type": ["boolean", "null"]}, "true or false or null"),
        ({"type": "number", "exclusiveMinimum": 0, "maximum": 2.5}, "number, above 0, at most 2.5"),
        ({**WHOLE, "allOf": [{"minimum": 1}, {"minimum": 4, "multipleOf": 2}]}, "integer, at least 4, a multiple of 2"),
        ({**TEXT, "format": "email", "minLength": 1}, "string, email, at least 1 character"),
        ({"pattern": "^a+$"}, "string, matching /^a+$/"),
        ({**TEXT, "nullable": True}, "string or null"),
        ({**TEXT, "enum": ["é", 1, "b", "a"], "allOf": [{"enum": ["a", "é", 1]}]}, 'one of "é", "a"'),
        ({"const": {"a": [1.5]}}, 'exactly {"a": [1.5]}'),
        ({"items": WHOLE, "minItems": 1, "maxItems": 3}, "list of integers, 1 to 3 items"),
        ({"items": {"anyOf": [WHOLE, TEXT]}, "uniqueItems": True}, "list of [integer or string], no repeats"),
        ({**WHOLE, "oneOf": [{"maximum": 0}, TEXT, {"minimum": 9}]}, "integer, at most 0, or integer, at least 9"),
    ],
)
def test_a_fields_type(schema, said):
    assert listed(JsonSchema(record(a=schema))) == [f"- a ({said})"]


@pytest.mark.parametrize(
    ("schema", "lines"),
    [
        ({"prefixItems": [TEXT], "items": WHOLE}, ["- item 1 (string)", "- any further items are integers"]),
        ({"properties": {"a": False}, "required": ["b c"]}, ['- "b c" (any value)']),
        ({"patternProperties": {"^x": TEXT}}, ["- names that match /^x/ are mapped to strings"]),
        (record(a=TEXT, b=TEXT, c=WHOLE, d=TEXT), ["- a, b (string)", "- c (integer)", "- d (string)"]),
        (record(a={"additionalProperties": WHOLE}), ["- a (object that maps names to integers)"]),
        (
            record(a={"additionalProperties": record(b=TEXT)}),
            ["- a (object that maps names to objects)", "  - b (string)"],
        ),
        ({"allOf": [record(a=TEXT), record(b=WHOLE)]}, ["- a (string)", "- b (integer)"]),
        ({"anyOf": [record(a=TEXT), record(b=WHOLE)]}, ["- object", "  - a (string)", "- object", "  - b (integer)"]),
        (record(a={"anyOf": [record(b=TEXT), {"type": "null"}]}), ["- a (object or null)", "  - b (string)"]),
        (record(a={**TEXT, "title": "Given name"}), ["- a (string): Given name"]),
        (record(a={**TEXT, "description": 7}), ["- a (string)"]),
        (record(a={**TEXT, "description": "\ud800"}), [r"- a (string): \ud800"]),
        (record(a={"$ref": "urn:other"}), ["- a (integer): From afar"]),
    ],
)
def test_the_parts_of_a_value(schema, lines):
    assert listed(JsonSchema(schema, registry={"urn:other": {**WHOLE, "description": "From afar"}})) == lines


@pytest.mark.parametrize("digits", [{}, {"max_digits": 6, "decimal_places": 2}])
def test_a_decimal_is_a_number(digits):
    price = create_model("Price", total=(decimal.Decimal, Field(**digits)))
    assert listed(JsonSchema(price)) == ["- total (number)"]


def test_a_string_is_a_quote_only_with_a_source_which_is_not_repeated():
    class Claim(BaseModel):
        evidence: enforcer.Quoted

    assert listed(JsonSchema(Claim)) == ["- evidence (string)"]
    assert listed(JsonSchema(Claim, source="Ice is cold.")) == ["- evidence (quote)"]
    for constraint in (JsonSchema(Claim, source="Ice is cold."), enforcer.Quote("Ice is cold.")):
        assert "from the text" in constraint.describe()
        assert "Ice" not in constraint.describe()


def test_advice_is_given_only_where_it_applies():
    def advice(schema):
        return JsonSchema(schema).describe().splitlines()[2:]

    assert advice(record(a=TEXT)) == []
    assert ["null" in line for line in advice(record(a={"type": ["string", "null"]}))] == [True]
    assert ["Leave out" in line for line in advice({"properties": {"a": TEXT}})] == [True]


@pytest.mark.parametrize(
    ("constraint", "text"),
    [
        (YES_OR_NO, 'one of "yes", "no".'),
        (Regex("[a-z]+", flags=2), "text that matches the regular expression /[a-z]+/i."),
        (Grammar('start: a\n\na: "x"'), 'text that follows this grammar:\nstart: a\na: "x"'),
        (Reasoning(int, block="opened"), "your reasoning up to </think>, and then a JSON integer."),
        (
            Reasoning(record(a=TEXT)),
            "any reasoning between <think> and </think>, and then a JSON object:\n- a (string)",
        ),
        (
            Concat("n=", AnyOf(int, enforcer.SpecialToken("<none>"))),
            'these, one after another:\n- exactly "n="\n- one of these\n  - a JSON integer\n  - the token <none>',
        ),
        (
            StructuralTag(
                {"structures": [{"begin": "<f>", "schema": record(a=TEXT), "end": "</f>"}], "triggers": ["<"]}
            ),
            'free text, and any number of these:\n- "<f>", then a JSON object, then "</f>"\n  - a (string)',
        ),
        (
            StructuralTag(
                {"format": {"type": "plus", "content": {"type": "or", "elements": [{"value": "a"}, {"token": 7}]}}}
            ),
            'this, at least 1 time:\n- one of these\n  - exactly "a"\n  - token 7',
        ),
    ],
)
def test_other_constraints(constraint, text):
    assert constraint.describe() == f"Answer with {text}"


def test_every_format_of_a_structural_tag_has_a_description():
    assert _DESCRIPTIONS.keys() == _FORMATS.keys()


def test_tools_are_told_with_their_purposes_and_the_models_own_layout():
    def forecast(city: str):
        """Tomorrow's weather."""

    tools = [forecast, {"type": "function", "function": {"name": "now", "description": "The time."}}]
    assert ToolCalls(iter(tools), style="hermes").describe().splitlines() == [
        "Answer with plain text, or one or more calls to these tools:",
        "- forecast (object): Tomorrow's weather.",
        "  - city (string)",
        "- now (object): The time.",
        'Write a call as <tool_call> {"name": "NAME", "arguments": ARGUMENTS} </tool_call>',
    ]
    assert in_model_style(ToolCalls(tools, choice="now"), TOOL_STYLES["mistral"]).describe().splitlines() == [
        "Answer with a call to this tool:",
        "- now (object): The time.",
        'Write a call as [TOOL_CALLS] [{"name": "NAME", "arguments": ARGUMENTS}]',
    ]


def chain(length, link):
    """Each definition is `link` of a reference to the next."""
    definitions = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return JsonSchema({"$ref": "#/$defs/0", "$defs": {**definitions, str(length): TEXT}})


@pytest.mark.parametrize(
    "constraint",
    [
        Choice(map(str, range(20_000))),
        Regex("a" * 10_000),
        Grammar('start: "a"\n' + ' | "b"\n' * 5000),
        JsonSchema(record(**{f"field{n}": {"enum": [*range(n)]} for n in range(1, 300)})),
        ToolCalls([{"name": f"tool{n}", "description": "Does things. " * 50} for n in range(500)]),
        chain(3000, lambda inner: record(a=inner, b=inner)),
        chain(3000, lambda inner: {"type": "array", "items": inner}),
        chain(40, lambda inner: {"anyOf": [{**inner, "minLength": n} for n in range(30)]}),
        JsonSchema({"type": "array", "items": {"$ref": "#"}}),
    ],
    ids=lambda constraint: type(constraint).__name__,
)
def test_a_huge_constraint_is_cut_short_and_says_so(constraint):
    text = constraint.describe()
    assert len(text) <= 4000
    assert "…" in text


def test_outer_fields_outlast_inner_ones_and_descriptions():
    inner = {**record(**{f"inner{n}": TEXT for n in range(30)}), "description": "Words. " * 300}
    constraint = JsonSchema(record(**{f"outer{n}": inner for n in range(20)}))
    for size in (600, 4000):
        text = constraint.describe(max_chars=size)
        assert len(text) <= size
        assert all(re.search(rf"\bouter{n}\b.* \(object", text) for n in range(20))
    assert "…" not in constraint.describe(max_chars=100_000)
    with pytest.raises(ValueError, match="max_chars must be"):
        constraint.describe(max_chars=0)


def test_depth_is_bounded_whatever_the_room():
    assert "…" in chain(3000, lambda inner: record(a=inner)).describe(max_chars=10**9)


@strategies.examples(150)
@given(strategies.schemas, st.sampled_from([1, 60, 4000]))
def test_any_schema_that_compiles_has_a_description(schema, size):
    try:
        enforcer.compile(constraint := JsonSchema(schema), BYTES)
    except enforcer.ConstraintError:
        return
    assert 0 < len(constraint.describe(max_chars=size)) <= size


SYSTEM, REPLY = {"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "no"}
PICTURE = {"type": "image", "url": "cat.png"}


def user(content):
    return {"role": "user", "content": content}


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Cold?", f"{DESCRIPTION}\n\nCold?"),
        ([SYSTEM, user("Hot?"), REPLY, user("Cold?")], [SYSTEM, user("Hot?"), REPLY, user(f"{DESCRIPTION}\n\nCold?")]),
        ([{**user("Cold?"), "name": "Ada"}, REPLY], [{**user(f"{DESCRIPTION}\n\nCold?"), "name": "Ada"}, REPLY]),
        (
            [user([PICTURE, {"type": "text", "text": "A cat?"}])],
            [user([PICTURE, {"type": "text", "text": f"{DESCRIPTION}\n\nA cat?"}])],
        ),
        ([user([PICTURE])], [user([PICTURE, {"type": "text", "text": DESCRIPTION}])]),
        ([user(None)], [user(DESCRIPTION)]),
        ([SYSTEM], [SYSTEM, user(DESCRIPTION)]),
        ([SYSTEM, REPLY], [SYSTEM, user(DESCRIPTION), REPLY]),
    ],
)
def test_the_description_opens_the_last_user_message_of_a_copy(prompt, expected):
    before = copy.deepcopy(prompt)
    assert described(prompt, YES_OR_NO) == expected
    assert prompt == before


@pytest.mark.parametrize(("prompt", "cause"), [(["Cold?"], "prompt must be"), ([SYSTEM, user(7)], "of message 1")])
def test_a_malformed_prompt_is_named(prompt, cause):
    with pytest.raises(TypeError, match=cause):
        described(prompt, YES_OR_NO)
