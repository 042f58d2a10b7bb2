"""The forms in which tools are given and chosen, the order of their arguments, and the number of calls."""

import functools
import itertools
import json
from typing import Literal

import pydantic
import pytest

import enforcer
from enforcer import ToolCalls
from support import BYTES, SMALL, accepts, is_valid, walk

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}, "unit": {"enum": ["C", "F"]}},
    "required": ["city", "days"],
}
NAMED = [{"name": name} for name in "abc"]


def weather(city: str, days: int, *, unit: Literal["C", "F"] = "C"):
    raise AssertionError("a tool is only described")


class Service:
    def weather(self, city: str, days: int, unit: Literal["C", "F"] = "C"):
        raise AssertionError("a tool is only described")


MODEL = pydantic.create_model("weather", city=(str, ...), days=(int, ...), unit=(Literal["C", "F"], "C"))
FORMS = {
    "chat": {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}},
    "responses": {"type": "function", "name": "weather", "parameters": SCHEMA, "strict": None},
    "anthropic": {"name": "weather", "input_schema": SCHEMA},
    "anthropic custom": {"type": "custom", "name": "weather", "input_schema": SCHEMA},
    "mcp": {"name": "weather", "inputSchema": SCHEMA, "outputSchema": {"type": "string"}},
    "function": weather,
    "method": Service().weather,
    "model": MODEL,
}


def written(*calls):
    return "\n".join(f'<tool_call>{{"name": "{name}", "arguments": {text}}}</tool_call>' for name, text in calls)


@pytest.mark.parametrize("tool", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("key_order", ["schema", "any"])
def test_every_form_takes_the_same_arguments(tool, key_order):
    constraint = ToolCalls([tool], style="hermes", choice="required", key_order=key_order)
    members = ['"city": "Rome"', '"days": 2', '"unit": "F"', '"unit": "K"', '"other": 1']
    for chosen in itertools.chain(*(itertools.product(members, repeat=count) for count in range(4))):
        text = "{" + ", ".join(chosen) + "}"
        is_right = len(json.loads(text)) == len(chosen) and "other" not in text and is_valid(SCHEMA, text)
        is_ordered = key_order == "any" or list(chosen) == sorted(chosen)
        assert accepts(constraint, written(("weather", text))) == (is_right and is_ordered), text
    for seed in range(3):
        for name, arguments in constraint.parse(walk(constraint, SMALL, seed, max_tokens=90)):
            assert name == "weather"
            assert is_valid(SCHEMA, json.dumps(arguments))


def test_a_function_may_have_no_arguments():
    def now():
        raise AssertionError("a tool is only described")

    assert [accepts(ToolCalls([now], style="hermes"), written(("now", text))) for text in ("{}", '{"a": 1}')] == [
        True,
        False,
    ]


def of_no_schema(service: Service):
    raise AssertionError("a tool is only described")


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ("weather", "tool 1 is not the definition of a function"),
        ({"type": "custom", "name": "free_text"}, "tool 1 is not the definition of a function"),
        (functools.partial(weather, "Rome"), "tool 1 needs a name"),
        (weather, "tool 1 needs a name of its own, not 'weather'"),
        (of_no_schema, "tool 'of_no_schema': pydantic cannot describe"),
        ({"name": "f", "input_schema": {}, "inputSchema": {}}, "tool 'f': it has both"),
        ({"name": "f", "arguments": SCHEMA}, "tool 'f': its schema must be under 'parameters'"),
    ],
    ids=range(7),
)
def test_a_tool_that_cannot_be_read_is_named(tool, message):
    with pytest.raises(enforcer.ConstraintError, match=message):
        ToolCalls([MODEL, tool])


@pytest.mark.parametrize("mode", ["auto", "required"])
def test_allowed_tools_in_both_of_openais_forms(mode):
    nested = {"mode": mode, "tools": [{"type": "function", "function": {"name": name}} for name in "ac"]}
    flat = {"mode": mode, "tools": [{"type": "function", "name": name} for name in "ac"]}
    texts = [written(("c", "{}"), ("a", "{}")), written(("b", "{}")), "No call."]
    for fields in ({"allowed_tools": nested}, flat):
        constraint = ToolCalls(NAMED, style="hermes", choice={"type": "allowed_tools", **fields})
        assert [accepts(constraint, text) for text in texts] == [True, False, mode == "auto"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"name": "d"}]}}, "an allowed tool must be"),
        ({"choice": {"type": "allowed_tools", "mode": "auto", "tools": []}}, "allowed_tools needs"),
        ({"choice": {"type": "allowed_tools", "tools": NAMED}}, "allowed_tools needs"),
        ({"max_calls": 0}, "max_calls must be"),
        ({"max_calls": True}, "max_calls must be"),
        ({"key_order": "sorted"}, "key_order must be"),
    ],
    ids=range(6),
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(enforcer.ConstraintError, match=message):
        ToolCalls(NAMED, **options)


@pytest.mark.parametrize("most", [1, 2, 3, 10**9])
def test_max_calls(most):
    constraint = ToolCalls(NAMED, style="hermes", choice="required", max_calls=most)
    taken = [count for count in range(5) if accepts(constraint, written(*[("a", "{}")] * count))]
    assert taken == list(range(1, min(most, 4) + 1))
    for seed in range(4):
        assert 1 <= len(constraint.parse(walk(constraint, BYTES, seed, max_tokens=250))) <= most


@pytest.mark.parametrize(
    "tool",
    [
        {"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}},
        {"name": "f", "parameters": {}, "input_schema": SCHEMA},
        {"type": "custom", "name": "f", "input_schema": SCHEMA},
    ],
)
def test_a_schema_and_a_call_find_the_same_arguments(tool):
    assert enforcer.JsonSchema.unwrap(tool) == (SCHEMA, True)
    assert enforcer.ToolCalls([tool]) == enforcer.ToolCalls([{"name": "f", "parameters": SCHEMA}])
