"""`uniqueItems`, with tokens that close one item and write another, and with items that can be used up."""

import json
import random

import pytest

import enforcer
from support import (
    AWKWARD,
    BYTES,
    SINGLE_BYTES,
    accepts,
    after,
    allowed,
    is_valid,
    mask_by_trial,
    tokens_needed,
    vocabulary_of,
    walk,
)

ACROSS = vocabulary_of(
    SINGLE_BYTES
    + AWKWARD
    + b'"","" ["","" ["a","a"] ["a"] "," "a","b" ",""," a","b"] 1,1,1 0,1] [1,1] ,2 ,1.0 1.0 .0 00, e0 1e0, -0'.split()
    + b'true,true ,false] {},{} [],[] ],[] },{} ],[1] 1]] "a":1} {"a":1},{"a":1} true} ]] ]} ],"b 01 02 11 12'.split()
)
FLAG = {"type": "boolean"}
DIGIT = {"type": "integer", "minimum": -1, "maximum": 2}
CLOSED = {"type": "object", "additionalProperties": False}
# A schema for the items, and texts of some. Many are equal to each other.
ITEMS = {
    "strings": (
        {"type": "string"},
        ['""', '"a"', r'"\u0061"', '"ab"', '"é"', r'"\u00e9"', '"🦊"', r'"\ud83e\udd8a"', r'"\""'],
    ),
    "long strings": ({"type": "string"}, [f'"{"ab" * 40}{end}"' for end in ("", "a", r"\u0061", r"\\", "b")]),
    "few strings": (
        {"type": "string", "pattern": "^[aé]{1,2}$"},
        ['"a"', '"é"', '"aa"', '"aé"', r'"a\u00e9"', '"éa"', '"éé"'],
    ),
    "short strings": ({"type": "string", "maxLength": 1}, ['""', '"a"', '"é"', r'"\n"', r'"\u000a"']),
    "listed": (
        {"enum": ["a", "ab", "é", 1, 10, 1e-7, True, None]},
        ['"a"', '"ab"', '"é"', r'"\u00e9"', "1", "1.0", "10", "1e-07", "0.0000001", "true", "null"],
    ),
    "integers": ({"type": "integer"}, ["0", "1", "10", "11", "-1", "9007199254740993", "9007199254740992"]),
    "few integers": ({"type": "integer", "minimum": -1, "maximum": 12}, [str(number) for number in range(-1, 13)]),
    "numbers": (
        {"type": "number"},
        ["0", "-0.0", "0e1", "1", "1.0", "1e0", "10e-1", "10", "1E1", "0.5", "1e22", "1" + "0" * 22],
    ),
    "steps": (
        {"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.25},
        ["0", "0.0", "0.25", "0.5", "0.50", "0.75", "1", "1.00"],
    ),
    "anything": (
        {},
        ["1", "true", '"a"', '["a"]', "[]", "{}", "[1]", "[1.0]", '{"a":1}', '{"a":1,"b":2}', '{"b":2,"a":1}'],
    ),
    "few objects": (
        {**CLOSED, "properties": {"a": FLAG, "b": {"const": 1}}},
        ["{}", '{"a":true}', '{"a":false}', '{"b":1}', '{"a":true,"b":1}', '{"b":1,"a":true}', '{"b":1.0,"a":false}'],
    ),
    "records": (
        {**CLOSED, "properties": {"a": DIGIT, "b": {"type": "string"}}, "required": ["a", "b"]},
        [f'{{"b":"{b}","a":{a}}}' for a in range(-1, 3) for b in ("", "a", "ab")] + ['{"a":1,"b":"a"}'],
    ),
    "pairs": (
        {"type": "array", "items": DIGIT, "minItems": 2, "maxItems": 2},
        [f"[{a},{b}]" for a in range(-1, 3) for b in range(-1, 3)],
    ),
    "sets": (
        {"type": "array", "items": FLAG, "uniqueItems": True},
        ["[]", "[true]", "[false]", "[true,false]", "[false,true]"],
    ),
    "sets of strings": (
        {"type": "array", "items": {"type": "string"}, "uniqueItems": True, "maxItems": 2},
        ["[]", '[""]', '["a"]', '["a",""]', '["a","b"]'],
    ),
    "free keys": (
        {"type": "object", "additionalProperties": FLAG, "minProperties": 1, "maxProperties": 1},
        ['{"":true}', '{"":false}', '{"a":true}', r'{"\u0061":true}', '{"a":false}'],
    ),
}
each_item = pytest.mark.parametrize(("item", "texts"), ITEMS.values(), ids=ITEMS)


def unique(item, **more):
    return {"type": "array", "items": item, "uniqueItems": True, **more}


def any_order(schema, **options):
    return enforcer.JsonSchema(schema, key_order="any", **options)


def distinct_start(schema, texts, chance):
    """Some items, with no two equal."""
    chosen = []
    for text in chance.sample(texts, len(texts)):
        if is_valid({"uniqueItems": True}, f"[{','.join([*chosen, text])}]"):
            chosen.append(text)
    return chosen[: schema.get("maxItems")]


@each_item
def test_it_accepts_just_the_arrays_without_a_repeat(item, texts):
    chance = random.Random(0)
    for _ in range(60):
        text = f"[{','.join(chance.choices(texts, k=chance.randint(2, 4)))}]"
        assert accepts(any_order(unique(item)), text) == is_valid(unique(item), text), text


@each_item
@pytest.mark.parametrize("counts", [{}, {"minItems": 3, "maxItems": 4}], ids=["uncounted", "counted"])
def test_masks_are_exact_and_never_empty_along_near_repeats(item, texts, counts):
    schema = {"type": "array", "items": unique(item, **counts)}
    constraint, chance = any_order(schema), random.Random(1)
    chosen = distinct_start(schema["items"], texts, chance)
    matcher, bytewise = after(constraint, "", ACROSS), after(constraint, "")
    for byte in f"[[{','.join([*chosen, chance.choice(chosen)])}".encode()[:170]:
        tokens = allowed(matcher, ACROSS)
        assert tokens
        assert tokens == mask_by_trial(bytewise, ACROSS)
        assert matcher.advance(byte) == bytewise.advance(byte) == (byte in tokens)
        if byte not in tokens:
            break


@each_item
@pytest.mark.parametrize("whitespace", ["flexible", "spaced"])
def test_walks_end_valid_within_any_budget_that_is_accepted(item, texts, whitespace):
    for seed, least in enumerate((0, 2, 4)):
        schema = unique(item, minItems=least)
        constraint = any_order(schema, whitespace=whitespace)
        needed = tokens_needed(constraint, ACROSS)
        for spare in (0, 12, 50):
            assert is_valid(schema, walk(constraint, ACROSS, seed, max_tokens=needed + spare))


@each_item
def test_a_budget_is_kept_along_near_repeats(item, texts):
    """Whichever token is taken last, the output can still be finished."""
    schema, chance = unique(item), random.Random(2)
    chosen = distinct_start(schema, texts, chance)[:4]
    text = f"[{','.join([*chosen, chosen[0]])}".encode()
    compiled = enforcer.compile(any_order(schema), BYTES)
    for limit in range(max(len(text) - 12, 3), len(text) + 12, 3):
        matcher, written = compiled.matcher(max_tokens=limit), b""
        while not matcher.is_finished:
            tokens, wanted = allowed(matcher, BYTES), text[len(written) : len(written) + 1]
            token = wanted[0] if wanted and wanted[0] in tokens else chance.choice(tokens)
            assert matcher.advance(token)
            written += BYTES.token_bytes(token) or b""
        assert len(written) < limit
        assert is_valid(schema, written.decode())


@pytest.mark.parametrize(
    ("item", "prefix", "expected"),
    [
        (DIGIT, "[0,1,-1,", b"2"),
        (FLAG, "[true,false", b"]"),
        (ITEMS["few strings"][0], '["a","aa","aé","', b"\\\xc3"),
        (ITEMS["few strings"][0], r'["a","aa","aé","\u00', b"Ee"),
        (ITEMS["few integers"][0], "[1,10,12,1", b"1"),
        ({"type": "number"}, "[0,0", b"."),
        (ITEMS["few objects"][0], '[{"a":true},{"a":true,"b":1},{"a":', b"f"),
        (ITEMS["pairs"][0], "[[0,-1],[0,0],[0,1],[0,2],[", b"-12"),
    ],
)
def test_what_is_used_up_is_not_begun(item, prefix, expected):
    assert bytes(allowed(after(any_order(unique(item), whitespace="compact"), prefix), BYTES)) == expected


LONG_ARRAYS = {
    "strings": ({"type": "string"}, lambda number: f"https://example.com/some/rather/long/path/{number}"),
    "integers": ({"type": "integer"}, int),
    "bounded": ({"type": "integer", "minimum": 0, "maximum": 1999}, int),
    "numbers": ({"type": "number"}, lambda number: number / 8),
    "patterns": ({"type": "string", "pattern": "^x[0-9]{4}$"}, "x{}".format),
    "listed": ({"enum": [f"x{number}" for number in range(1000, 2000)]}, "x{}".format),
    "objects": ({**CLOSED, "properties": {"a": {"type": "integer"}}}, lambda number: {"a": number}),
}


@pytest.mark.parametrize("max_tokens", [None, 10**6])
@pytest.mark.parametrize(("item", "make"), LONG_ARRAYS.values(), ids=LONG_ARRAYS)
def test_a_late_item_adds_no_more_table_entries_than_an_early_one(item, make, max_tokens):
    numbers = random.Random(3).sample(range(1000, 2000), 300)
    compiled = enforcer.compile(unique(item, title=str(max_tokens)), BYTES)
    matcher, added = compiled.matcher(max_tokens=max_tokens), []
    for index, number in enumerate(numbers):
        before = sum(map(len, filter(None, compiled._store.tables.slots)))
        for byte in (b"," if index else b"[") + json.dumps(make(number)).encode():
            assert byte in allowed(matcher, BYTES)
            assert matcher.advance(byte)
        added.append(sum(map(len, filter(None, compiled._store.tables.slots))) - before)
    assert sum(added[250:]) < 1.5 * sum(added[25:75])


def test_an_item_may_hold_such_an_array_again():
    schema = unique({**CLOSED, "properties": {"a": {"$ref": "#"}}})
    assert accepts(schema, '[{"a":[{},{"a":[]}]},{"a":[{}]},{"a":[{"a":[]},{}]}]')
    assert not accepts(schema, '[{"a":[{},{}]}]')
    assert not accepts(schema, '[{"a":[{}]},{"a":[{}]}]')
    for seed in range(5):
        assert is_valid(schema, walk(schema, ACROSS, seed, steps=30, check_masks=True))
