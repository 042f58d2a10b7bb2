"""Spans of a source, against `in`, `re`, `jsonschema` and the reference matcher."""

import json
import pickle
import random
import re
import subprocess
import sys
import unicodedata
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

import enforcer
from enforcer import Concat, ConstraintError, JsonSchema, Quote, Reasoning
from reference import Rule
from spellings import follow_reference, json_strings, symbols, walk
from support import AWKWARD, BYTES, SINGLE_BYTES, SMALL, accepts, allowed, vocabulary_of

QUOTE = {"type": "string", "format": "quote"}
PIECES = [
    "a",
    "ab",
    "b",
    "abc",
    "1",
    " ",
    " ",
    "\n",
    ", ",
    '"',
    "\\",
    "/",
    "é",
    "e\u0301",
    "🦊",
    "中",
    "\x01",
    "\ud83e",
]
SENTENCE = 'Ada said "no, a\\b" to Bob.\nBob, 41, said no to Ada 🦊 in 1999.'


def is_word(character):
    return bool(re.match(r"\w", character)) and character != "中"


def is_boundary(source, offset):
    before = "".join(c for c in source[:offset] if not unicodedata.combining(c))[-1:]
    after = source[offset : offset + 1]
    return not after or not (unicodedata.combining(after) or (is_word(before) and is_word(after)))


def spans_of(source, whole_words=True):
    """Each with its first offsets."""
    cuts = [offset for offset in range(len(source) + 1) if not whole_words or is_boundary(source, offset)]
    found = {}
    for start in cuts:
        for stop in cuts:
            if (text := source[start:stop]) and text == text.strip() and "\ud83e" not in text:
                found.setdefault(text, (start, stop))
    return found


@pytest.mark.parametrize("seed", range(12))
def test_a_bare_quote_has_the_references_masks(seed):
    rng = random.Random(seed)
    source, whole_words = "".join(rng.choices(PIECES, k=8)), seed % 3 > 0
    spans, quote = spans_of(source, whole_words), Quote(source, whole_words=whole_words)
    one = Rule(*map(symbols, spans))
    follow_reference(quote, one, rng, 1)
    follow_reference(Concat(quote, 'a"'), Rule([one, *symbols('a"')]), rng, 1)
    for text in spans_of(source, False):
        assert quote.quotes(text) == ({"": spans[text]} if text in spans else {})


@pytest.mark.parametrize("seed", range(24))
def test_a_quoted_string_has_the_references_masks(seed):
    rng = random.Random(seed)
    source, whole_words = "".join(rng.choices(PIECES, k=8)), seed % 3 > 0
    spans = sorted(spans_of(source, whole_words))
    limits = {
        "minLength": rng.randrange(5),
        "maxLength": rng.randrange(2, 7),
        "pattern": rng.choice(["b", "^[a-z]", "[^ab]{2}", "^[^é]{2,}$"]),
        "not": {"enum": rng.sample(spans, len(spans) // 2)},
    }
    schema = {**QUOTE, **{name: value for name, value in limits.items() if rng.random() < 0.5}}
    constraint = JsonSchema(schema, source=source, whole_words=whole_words)
    if valid := [*filter(jsonschema.Draft202012Validator(schema).is_valid, spans)]:
        follow_reference(constraint, json_strings(valid), rng, 1)
        for budget in range(2 + min(len(json.dumps(text)) for text in valid) + 6, 30, 5):
            assert json.loads(walk(constraint, rng, budget)) in valid
    else:
        with pytest.raises(ConstraintError, match="unsatisfiable"):
            enforcer.compile(constraint, SMALL)


@pytest.mark.parametrize("seed", range(4))
def test_every_span_of_a_repetitive_source_and_no_other(seed):
    rng = random.Random(seed)
    source = "".join(rng.choices("aab ,", k=60))
    spans, texts = spans_of(source), {*spans_of(source, False), *spans_of(source[::-1], False)}
    assert {text for text in texts if accepts(Quote(source), text)} == set(spans)


@pytest.mark.parametrize(
    ("source", "spans", "others"),
    [
        ("(Paris), l'été", ["Paris", "(Paris),", "été", "l'"], ["Pari", "té", " l'été", "), ", ""]),
        ("東京タワーへ行くtomorrow", ["京", "タワー", "行く", "tomorrow"], ["tom"]),
        ("서울에서 กินข้าว", ["서울", "ข้าว"], ["ข", "้าว"]),
        ("cafe\u0301s e\u0301 किताब", ["cafe\u0301s", "e\u0301", "किताब"], ["cafe", "cafe\u0301", "s", "e", "कि"]),
        ("👩‍🚀👍🏽 🇫🇷", ["👩‍🚀", "👍🏽", "🇫🇷"], ["👩", "🚀", "👍", "🇫"]),
        ("one\r\ntwo\u00a0three_4", ["one\r\ntwo", "two", "three_4"], ["one\r", "one two", "two\u00a0", "three"]),
        ("a\ud800b", ["a", "b"], ["ab", "a\ud800b"]),
    ],
)
def test_word_boundaries(source, spans, others):
    for text in spans + others:
        assert accepts(Quote(source), text) == (text in spans), text
        assert accepts(JsonSchema(QUOTE, source=source), json.dumps(text)) == (text in spans), text
        assert bool(Quote(source).quotes(text)) == (text in spans), text


@pytest.mark.parametrize("source", ["", " \n", "\ud800"])
def test_a_source_with_nothing_to_quote(source):
    for constraint in (Quote(source), JsonSchema(QUOTE, source=source)):
        with pytest.raises(ConstraintError, match="unsatisfiable"):
            enforcer.compile(constraint, BYTES)
    optional = JsonSchema({"anyOf": [QUOTE, {"type": "null"}]}, source=source)
    assert allowed(enforcer.compile(optional, BYTES).matcher(), BYTES) == [ord("n")]


def test_bad_sources_are_named():
    with pytest.raises(ConstraintError, match="not bytes"):
        Quote(b"a")
    with pytest.raises(ConstraintError, match="source must be a text, not list"):
        JsonSchema(QUOTE, source=["a"])


def test_only_what_the_vocabulary_spells_is_offered():
    vocabulary = vocabulary_of([b"a", b"b", b" "])
    assert {walk(Quote("a b ac bé"), random.Random(seed), None, vocabulary) for seed in range(20)} == {"a", "b", "a b"}
    with pytest.raises(ConstraintError, match="cannot spell 'c'"):
        enforcer.compile(Quote("ac"), vocabulary)


SHORT = {**QUOTE, "maxLength": 3}
PAIR = {"type": "object", "properties": {"a": SHORT}, "required": ["a"], "additionalProperties": False}
SCHEMAS = [
    {"anyOf": [QUOTE, {"type": "null"}]},
    {"type": "array", "items": SHORT, "uniqueItems": True, "minItems": 6},
    {"type": "array", "items": QUOTE, "uniqueItems": True, "minItems": 2, "maxItems": 4},
    {"type": "array", "prefixItems": [QUOTE], "items": SHORT, "uniqueItems": True, "minItems": 4},
    {"type": "array", "items": PAIR, "uniqueItems": True, "minItems": 3},
    {"type": "object", "propertyNames": SHORT, "additionalProperties": {"const": 1}, "minProperties": 4},
    {"type": "object", "propertyNames": {"anyOf": [SHORT, {**QUOTE, "pattern": "9"}]}, "minProperties": 1},
    {"oneOf": [QUOTE, {"enum": ["Bob", "none"]}]},
    {"oneOf": [QUOTE, {"type": "string", "pattern": "^[a-z]{2}$"}]},
    {"oneOf": [QUOTE, SHORT]},
    {"type": "string", "maxLength": 2, "not": QUOTE},
    {"type": "string", "if": QUOTE, "then": {"minLength": 9}, "else": {"const": "none"}},
    {"allOf": [QUOTE, {"enum": ["Bob", "Bo", "Eve"]}]},
]


@pytest.mark.parametrize("schema", SCHEMAS, ids=json.dumps)
def test_walks_end_valid(schema):
    rng, checker, spans = random.Random(0), jsonschema.FormatChecker([]), spans_of(SENTENCE)
    checker.checks("quote")(lambda value: not isinstance(value, str) or value in spans)
    validator = jsonschema.Draft202012Validator(schema, format_checker=checker)
    for budget in (30, 34, 40, 60, 200):
        text = walk(JsonSchema(schema, source=SENTENCE, whitespace="compact"), rng, budget)
        validator.validate(json.loads(text))


def test_unique_quotes_run_out():
    constraint = JsonSchema({"type": "array", "items": QUOTE, "uniqueItems": True}, source="a b", whitespace="compact")
    assert accepts(constraint, '["a b","b","a"]')
    for seed in range(10):
        items = json.loads(walk(constraint, random.Random(seed), None))
        assert len(set(items)) == len(items)
    with pytest.raises(ConstraintError, match="unsatisfiable"):
        enforcer.compile(
            JsonSchema({"type": "array", "items": QUOTE, "uniqueItems": True, "minItems": 4}, source="a b"), BYTES
        )


def test_without_a_source_it_is_refused():
    for constraint in (JsonSchema(QUOTE), JsonSchema(Said), JsonSchema(Said, strict=False)):
        with pytest.raises(enforcer.ConstraintError, match=r"/format: .* no `source`"):
            enforcer.compile(constraint, BYTES)


@pytest.mark.parametrize("schema", [QUOTE, enforcer.Quoted, '{"format": "\\u0071uote"}', {"$ref": "other"}])
def test_a_source_may_be_given_later(schema):
    bare = JsonSchema(schema, registry={"other": QUOTE})
    given = bare.with_source("Ada met Bob")
    assert given == JsonSchema(schema, registry={"other": QUOTE}, source="Ada met Bob") != bare
    assert [accepts(given, text) for text in ('"Bob"', '"Eve"')] == [True, False]
    assert given.with_source("Eve") is given


def test_a_schema_with_no_quote_takes_no_source():
    constraint = JsonSchema({"properties": {"format": {"const": "quote"}}})
    assert constraint.with_source("Ada") is constraint


def test_by_the_specification_it_is_an_annotation(caplog):
    free = JsonSchema(QUOTE, strict=False)
    assert accepts(free, '" anything \\u0041"')
    assert "no `source`" in caplog.text
    assert free.quotes('"a"') == {}
    assert enforcer.compile(free, BYTES).explain()[1] == ("#/format", "annotation", "there is no `source` to quote")
    _, status, detail = enforcer.compile(JsonSchema(QUOTE, source="a"), BYTES).explain()[1]
    assert status == "narrowed"
    assert "word boundaries" in detail


def test_the_source_is_part_of_the_constraint():
    constraints = [
        JsonSchema(QUOTE, source="ab"),
        JsonSchema(QUOTE, source="a"),
        JsonSchema(QUOTE, source="ab", whole_words=False),
    ]
    assert [accepts(pickle.loads(pickle.dumps(one)), '"a"') for one in constraints] == [False, True, True]


class Said(pydantic.BaseModel):
    kind: Literal["said"]
    text: Annotated[enforcer.Quoted, pydantic.Field(max_length=8)]


class Guessed(pydantic.BaseModel):
    kind: Literal["guessed"]
    text: str


class Notes(pydantic.BaseModel):
    notes: list[Said | Guessed]
    who: enforcer.Quoted | None
    by_topic: dict[str, enforcer.Quoted]
    pair: tuple[str, enforcer.Quoted]


def test_offsets_are_for_the_strings_that_had_to_be_quotes():
    source, notes = "Bobby saw Bob and Ada", [{"kind": "guessed", "text": "Bob"}, {"kind": "said", "text": "Bob"}]
    text = json.dumps({"notes": notes, "who": "Ada", "by_topic": {"a/~": "saw Bob"}, "pair": ["saw", "and"]})
    constraint = JsonSchema(Notes, source=source)
    expected = {"/notes/1/text": (10, 13), "/who": (18, 21), "/by_topic/a~1~0": (6, 13), "/pair/1": (14, 17)}
    assert accepts(constraint, text)
    assert not accepts(constraint, text.replace("Ada", "Eve"))
    assert constraint.parse(text).who == "Ada"
    assert constraint.quotes(text) == expected
    assert Reasoning(constraint).quotes(f"<think>Bob?</think>\n{text}") == expected
    assert enforcer.Regex("a").quotes("a") == {}


def test_a_quote_after_reasoning_does_not_open_with_its_marker():
    constraint = Reasoning(Quote("say <think> so"))
    assert accepts(constraint, "<think>hm</think>say <think>")
    assert not accepts(constraint, "<think>hm</think><think>")


def test_the_annotation_needs_no_pydantic():
    code = "import sys, enforcer; enforcer.Quoted; assert 'pydantic' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


LARGE = {
    "words": lambda rng: " ".join("".join(rng.choices("abc1", k=rng.randint(1, 7))) for _ in range(20_000)),
    "one word again": lambda rng: "ab " * 33_333,
    "one long word": lambda rng: "a" * 99_997 + " ab",
    "no spaces": lambda rng: "".join(map(chr, rng.choices(range(0x4E00, 0x6000), k=100_000))),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_source_within_the_default_limits(kind):
    rng = random.Random(0)
    source = LARGE[kind](rng) + " 9 end"
    fields = {"a": QUOTE, "b": {**QUOTE, "maxLength": 20, "minLength": 3}, "c": {**QUOTE, "pattern": "9"}}
    constraint = JsonSchema(
        {"type": "object", "properties": fields, "required": [*fields]}, source=source, whitespace="compact"
    )
    text = walk(constraint, rng, 60)
    value, offsets = json.loads(text), constraint.quotes(text)
    assert {name: source[slice(*offsets[f"/{name}"])] for name in fields} == value
    assert walk(Quote(source), rng, 12) in source
    assert not enforcer.compile(constraint, SMALL).stats().times_emptied


def test_new_sources_add_nothing_to_the_vocabularys_tables():
    vocabulary, rng, sizes = vocabulary_of(SINGLE_BYTES + AWKWARD), random.Random(0), []
    schema = {"type": "array", "items": {**QUOTE, "maxLength": 30, "pattern": "^[a-z]"}, "minItems": 2}
    for _ in range(60):
        source = " ".join("".join(rng.choices("abcdefgh", k=4)) for _ in range(200))
        walk(JsonSchema(schema, source=source, whitespace="compact"), rng, 24, vocabulary)
        sizes.append(vocabulary._store.nbytes)
    assert sizes[-1] - sizes[29] < 5000
