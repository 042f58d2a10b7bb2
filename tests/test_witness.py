"""The report on an output: where the model was overridden, and how sure it was."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import enforcer
from enforcer import Choice, JsonSchema
from enforcer.hosting import Follower, Witness
from support import BYTES, SINGLE_BYTES, vocabulary_of

PROPERTIES = {"name": {"type": "string"}, "age": {"type": "integer"}, "pet": {"enum": ["cat", "dog"]}}
PERSON = JsonSchema({"type": "object", "properties": PROPERTIES, "required": ["name", "age"]}, whitespace="compact")
PIECES = [b'{"name":"', b"Ada", b"Eve", b'","age":', b'",', b"36", b',"pet":"', b"cat", b"dog", b'"}', b" no"]
WORDS = vocabulary_of(SINGLE_BYTES + PIECES)


def reported(constraint, steps, vocabulary=WORDS, budget=None, **options):
    """Each step is the model's chances, by token. The best that is allowed is written."""
    follower = Follower(enforcer.compile(constraint, vocabulary), max_tokens=budget)
    witness, steps = Witness(follower, **options), iter(steps)
    ids = {vocabulary.token_bytes(token): token for token in range(len(vocabulary))}
    while not follower.is_finished:
        logits = np.full(len(vocabulary), -50.0)
        for text, chance in next(steps, {None: 1}).items():
            logits[ids[text]] = np.log(chance)
        token = int(np.where(follower.allowed(), logits, -np.inf).argmax())
        witness.see(token, logits.copy)
        follower.follow([token])
    return witness.report(follower.answer())


def test_a_fields_probability_is_that_of_its_value_among_what_is_allowed():
    steps = [
        {b'{"name":"': 0.1, b"Ada": 0.9},
        {b"Ada": 0.8, b"Eve": 0.2},
        {b'","age":': 0.5, b'",': 0.4, b"m": 0.1},  # how the next field opens is no doubt about this one
        {b"36": 0.6, b"7": 0.4},
        {b',"pet":"': 0.4, b"}": 0.35, b"5": 0.25},
        {b"cat": 0.03, b"dog": 0.01, b"Eve": 0.96},
        {b'"}': 1},
    ]
    answer = reported(PERSON, steps)
    assert (answer.value, answer.overrides) == ({"name": "Ada", "age": 36, "pet": "cat"}, {})
    assert answer.probabilities == pytest.approx({"/name": 0.8 * 0.9, "/age": 0.6 * 0.75, "/pet": 0.4 * 0.75})


FIELD = JsonSchema({"type": "object", "properties": {"a": {}}, "required": ["a"]})
RIVALS = [b'{"a":', b' ""', b' "', b' ""}', b" []", b" []}", b" null", b"yes", b" no"]


@pytest.mark.parametrize(
    ("constraint", "steps", "chance"),
    [
        (FIELD, [{b'{"a":': 1}, {b' ""}': 0.4, b' "': 0.35, b' ""': 0.25}], 0.65),
        (FIELD, [{b'{"a":': 1}, {b" []}": 0.4, b" null": 0.35, b" []": 0.25}], 0.65),
        (FIELD, [{b'{"a":': 1}, {b" ": 0.6, b" null": 0.4}, {b"7": 1}, {b"}": 1}], 0.6),
        (Choice(["1", "no"]), [{b" ": 0.6, b" no": 0.4}, {b"1": 1}], 0.6),
        (Choice(["yes", "yes, but"]), [{b"yes": 1}, {None: 0.6, b",": 0.4}], 0.6),
        (Choice(["]", "]s"]), [{b"]": 1}, {None: 0.6, b"s": 0.4}], 0.6),
    ],
)
def test_a_probability_leaves_out_every_way_to_another_value(constraint, steps, chance):
    answer = reported(constraint, steps, vocabulary_of(SINGLE_BYTES + RIVALS, dummy_prefix=True))
    assert list(answer.probabilities.values()) == [pytest.approx(chance)]


def test_a_budget_that_removes_only_what_the_model_did_not_want_overrides_nothing():
    vocabulary = vocabulary_of([*SINGLE_BYTES, b" no", b" yes"], dummy_prefix=True)
    answer = reported(Choice(["no", "yes", "perhaps"]), [{b" no": 0.7, b" yes": 0.3}], vocabulary, budget=5)
    assert (answer.value, answer.overrides) == ("no", {})
    assert answer.probabilities == pytest.approx({"": 0.7})


@pytest.mark.parametrize(
    ("budget", "text", "pointers"),
    [
        (12, '{"name":"AdaEve","age":36,"pet":"cat"}', []),
        (7, '{"name":"AdaEve","age":36}', [""]),
        (6, '{"name":"Ada","age":36}', ["/name"]),
    ],
)
def test_an_override_is_at_the_value_where_the_output_parts_from_the_models_pick(budget, text, pointers):
    steps = [{b'{"name":"': 1}, {b"Ada": 1}, {b"Eve": 0.9, b'","age":': 0.1}, {b'","age":': 0.9, b"36": 0.1}]
    steps += [{b"36": 0.5, b"}": 0.4}, {b',"pet":"': 0.9, b"}": 0.1}, {b"cat": 1}, {b'"}': 1}]
    answer = reported(PERSON, steps, budget=budget, probabilities=False)
    assert (answer.text, answer.probabilities) == (text, None)
    assert list(answer.overrides)[:1] == pointers


def test_logits_are_not_read_where_nothing_needs_them():
    witness = Witness(Follower(enforcer.compile(Choice(["ab"]), BYTES), max_tokens=50), probabilities=False)
    for token in b"ab":
        witness.see(token, lambda: pytest.fail("the logits were read"))


def leaves(value, pointer=""):
    if value and isinstance(value, list | dict):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}")
    else:
        yield pointer, value


TEXTS = st.text('a/~"\\é ,]:', max_size=4)
VALUES = st.recursive(
    st.none() | st.integers(-9, 99) | TEXTS, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6
)


@given(VALUES, st.sampled_from([None, 1]), st.booleans())
def test_every_field_has_its_pointer_and_its_place(value, indent, is_ascii):
    text, constraint = json.dumps(value, indent=indent, ensure_ascii=is_ascii), JsonSchema({})
    answer = reported(constraint, [{bytes([byte]): 1} for byte in text.encode()], BYTES)
    assert answer.probabilities == pytest.approx({pointer: 1 for pointer, _ in leaves(value)})
    for pointer, leaf in leaves(value):
        assert json.loads(text[slice(*constraint.places(text)[pointer])]) == leaf


def test_an_answer_can_hold_its_error():
    follower = Follower(enforcer.compile(Choice(["ab"]), BYTES))
    follower.follow(b"a")
    answer = follower.answer(raises=False)
    assert (answer.is_complete, answer.value, answer.text, type(answer.error)) == (False, None, "a", RuntimeError)


def test_an_answer_gives_its_quotes_offsets():
    constraint = JsonSchema({"items": {"type": "string", "format": "quote"}}, source="Adam met Ada.")
    assert reported(constraint, [{text: 1} for text in (b"[", b'"', b"Ada", b'"', b"]")]).quotes == {"/0": (9, 12)}
