"""The default order of keys: one may come once the required keys before it in the schema have come."""

import itertools
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enforcer import JsonSchema, StructuralTag
from languages import is_in_required_order
from support import SMALL, accepts, is_satisfiable, is_valid, tokens_needed, walk

NAMES, UNDECLARED = ["a", "ab", "b", "c"], "x"


def record(names, required=(), **more):
    return {"properties": {name: {"type": "integer"} for name in names}, "required": list(required), **more}


def text_of(keys):
    return json.dumps(dict.fromkeys(keys, 1))


def orders_of(names):
    return [keys for size in range(len(names) + 1) for keys in itertools.permutations(names, size)]


_name = st.sampled_from(NAMES)
_names = st.lists(_name, unique=True, max_size=2)
# None of these holds a key back, whatever it requires.
_conditions = st.one_of(
    st.just({}),
    st.builds(lambda count: {"minProperties": count}, st.integers(1, 5)),
    st.builds(lambda count: {"maxProperties": count}, st.integers(1, 3)),
    st.builds(lambda key, needed: {"dependentRequired": {key: needed}}, _name, _names),
    st.builds(lambda key, needed: {"dependentSchemas": {key: {"required": needed}}}, _name, _names),
    st.builds(lambda key, needed: {"if": {"required": [key]}, "then": {"required": needed}}, _name, _names),
    st.builds(lambda key, needed: {"if": {"required": [key]}, "else": {"required": needed}}, _name, _names),
    st.builds(lambda a, b: {"oneOf": [{"required": a}, {"required": b}]}, _names, _names),
    st.builds(lambda a, b: {"anyOf": [record(a, a), record(b, b)]}, _names, _names),
    st.builds(lambda key: {"not": {"not": {"required": [key]}}}, _name),
)


@st.composite
def _objects(draw):
    """A schema, its keys in order, and its required ones."""
    declared, required, cut = draw(st.permutations(NAMES)), draw(_names), draw(st.integers(0, 4))
    whole = record(declared, required)
    merged = {"allOf": [record(declared[:cut]), record(declared[cut:]), {"required": required}]}
    reordered = {**record(NAMES, required), "propertyOrdering": declared}
    return (
        {"type": "object", **draw(st.sampled_from([whole, merged, reordered])), **draw(_conditions)},
        declared,
        required,
    )


@given(_objects())
def test_just_the_valid_objects_in_that_order_are_accepted(case):
    schema, declared, required = case
    constraint = JsonSchema(schema, extra_keys="allow")
    has_values = is_satisfiable(constraint)
    for keys in orders_of([*NAMES, UNDECLARED])[::3]:
        expected = is_in_required_order(keys, declared, required) and is_valid(schema, text_of(keys))
        assert (has_values and accepts(constraint, text_of(keys))) == expected, keys


@given(_objects(), st.booleans(), st.integers(0, 20), st.integers())
def test_every_output_finishes_within_its_budget_in_that_order(case, is_unique, slack, seed):
    item, declared, required = case
    schema = {"type": "array", "items": item, "minItems": 2, "uniqueItems": is_unique}
    if is_satisfiable(schema):
        text = walk(schema, SMALL, seed, max_tokens=tokens_needed(schema, SMALL) + slack)
        assert is_valid(schema, text)
        assert all(is_in_required_order(list(one), declared, required) for one in json.loads(text))


def test_an_option_of_a_union_orders_the_keys_that_are_its_own():
    options = [record(["why", "answer"], ["why", "answer"]), record(["error"], ["error"])]
    schema = record(["kind", "note"], ["kind"], anyOf=options)
    assert accepts(schema, text_of(["kind", "why", "answer", "note"]))
    assert not accepts(schema, text_of(["kind", "answer", "why"]))
    assert not accepts(schema, text_of(["why", "kind", "answer"]))


def test_items_that_differ_only_in_order_are_equal():
    for prefix in ({}, {"prefixItems": [record("ab")]}):
        schema = {"items": record("ab"), "uniqueItems": True, **prefix}
        assert accepts(schema, '[{"a":1,"b":2},{"b":1,"a":1}]')
        assert not accepts(schema, '[{"a":1,"b":2},{"b":2,"a":1}]')


def test_arguments_in_another_notation_have_the_same_order():
    schema = {"type": "object", **record("abc", "b")}
    constraint = StructuralTag(
        {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema, "style": "qwen_xml"}}
    )
    for keys in orders_of("abc"):
        text = "".join(f"<parameter={key}>1</parameter>" for key in keys)
        assert accepts(constraint, text) == ("b" in keys and is_in_required_order(keys, list("abc"), "b")), keys


FIRST, SECOND = record(["alpha"], ["alpha"]), record(["beta"], ["beta"])


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [FIRST], **SECOND},
        {**SECOND, "allOf": [FIRST]},
        {"$ref": "#/$defs/first", **SECOND, "$defs": {"first": FIRST}},
        {"oneOf": [FIRST], **SECOND},
        {**SECOND, "anyOf": [FIRST]},
        {**record(["alpha", "beta"], ["alpha", "beta"]), "propertyOrdering": ["beta", "alpha"]},
    ],
)
def test_the_description_lists_the_fields_in_an_order_that_can_be_written(schema):
    constraint = JsonSchema({"type": "object", **schema})
    keys = re.findall("alpha|beta", constraint.describe())
    assert accepts(constraint, text_of(keys))
    assert not accepts(constraint, text_of(keys[::-1]))
