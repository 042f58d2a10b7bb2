"""Validators and `Checked` steer an output to one that passes."""

import pydantic
import pytest

import enforcer
from enforcer import Checked, Refusal, Regex, generation
from listed_model import meaning

NUMBERS = {"type": "object", "properties": {key: {"type": "integer"} for key in "ab"}, "required": ["a", "b"]}
PAIRS = {'{"a": 1, "b": 1}': 0.5, '{"a": 2, "b": 1}': 0.4, '{"a": 1, "b": 3}': 0.1}


class Pair(pydantic.BaseModel):
    a: int
    b: int

    @pydantic.field_validator("b")
    @classmethod
    def _differs(cls, b, info):
        if b == info.data["a"]:
            raise ValueError("b must differ from a")
        return b


def differing(pointer):
    def check(value):
        if value["a"] == value["b"]:
            raise Refusal("they must differ", pointer=pointer)

    return check


def test_a_validator_steers_from_the_field_that_it_names():
    answer = meaning(PAIRS).ask(Pair)
    assert (answer.value, answer.overrides, answer.wanted) == (Pair(a=1, b=3), {"/b": "check"}, {"/b": "1"})
    with pytest.raises(pydantic.ValidationError, match="must differ"):
        meaning(PAIRS).ask(Pair, search=False)


@pytest.mark.parametrize(
    ("check", "value"),
    [
        (differing("/b"), {"a": 1, "b": 3}),
        (differing("/a"), {"a": 2, "b": 1}),
        (lambda value: value["a"] != value["b"], {"a": 2, "b": 1}),  # the most doubtful
        (lambda value: None, {"a": 1, "b": 1}),
    ],
)
@pytest.mark.parametrize("draft", [False, True])
def test_a_check_steers_from_its_pointer(check, value, draft):
    assert meaning(PAIRS).ask(Checked(NUMBERS, check), draft=draft).value == value


def test_a_check_steers_from_its_offset():
    def check(text):
        if text == "red cat":
            raise Refusal("no such animal", offset=4)

    model = meaning({"red cat": 0.5, "old cat": 0.4, "red dog": 0.1})
    assert model.ask(Checked(Regex("[a-z]+ [a-z]+"), check)).value == "red dog"


def test_the_error_says_what_was_tried():
    with pytest.raises(Refusal, match="each of the 3 outputs") as caught:
        meaning(PAIRS).ask(Checked(NUMBERS, lambda value: False, attempts=3))
    assert all(text in str(caught.value) for text in PAIRS)


def test_a_bug_in_a_check_is_no_refusal():
    with pytest.raises(KeyError):
        meaning(PAIRS).ask(Checked(NUMBERS, lambda value: value["c"]))


def test_a_stream_shows_nothing_that_a_check_may_refuse():
    *parts, last = meaning(PAIRS).ask(Checked(NUMBERS, differing("/a")), generation.stream)
    assert last.value == {"a": 2, "b": 1}
    assert all(last.text.startswith(part.text) for part in parts)


@pytest.mark.parametrize("wrapped", [lambda inner: inner, lambda inner: enforcer.Concat("x", inner)])
def test_a_mask_refuses_a_check(wrapped):
    with pytest.raises(enforcer.ConstraintError, match="a mask cannot enforce a Checked"):
        enforcer.compile(wrapped(Checked(NUMBERS, bool)), meaning(PAIRS).vocabulary)


def test_a_check_sees_the_text_as_a_stop_string_leaves_it():
    model = meaning({"red cat": 0.9, "old cat": 0.1}, stop=[" "])
    assert model.ask(Checked(Regex("[a-z ]+"), lambda text: text != "red")).value == "old"


def test_an_attempt_that_does_not_fit_the_budget_is_passed_over():
    model = meaning({"a": 0.9, "bcdef": 0.1})
    answer = model.ask(Checked(enforcer.Choice(["a", "c", "bcdef"]), lambda text: text != "a"), max_tokens=3)
    assert (answer.value, answer.overrides) == ("c", {"": "check"})


def test_a_check_that_would_never_run_is_an_error():
    async def check(value):
        return False

    with pytest.raises(TypeError, match="coroutine"):
        meaning(PAIRS).ask(Checked(NUMBERS, check))
