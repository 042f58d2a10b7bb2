"""A new host needs only `enforcer.hosting`: the toy one keeps every promise."""

import json
import re

import jsonschema
import numpy as np
import pytest

import enforcer
from support import BYTES, SMALL
from toy_host import ToyHost

END = BYTES.eos_token_ids[0]
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "minLength": 2}, "age": {"type": "integer", "minimum": 18}},
    "required": ["name", "age"],
}


def noise(seed):
    return lambda tokens: -np.random.default_rng([seed, *tokens]).random(len(SMALL))


def reciting(text):
    """A model that wants the next byte of `text`, and then the end."""
    script = [*text.encode(), END]
    return lambda tokens: np.eye(1, len(BYTES), script[min(len(tokens), len(text))])[0] - 1


@pytest.mark.parametrize("seed", range(8))
def test_requests_join_a_running_batch_and_each_keeps_its_constraint(seed):
    host = ToyHost(noise(seed), SMALL)
    person = host.submit({"json": PERSON, "max_tokens": 30})
    digits = host.submit({"regex": "[0-9]{3,}é", "max_tokens": 9})
    host.step()
    brackets = host.submit({"grammar": 'root ::= "(" root ")" | "x"', "max_tokens": 12})
    word = host.submit({"choice": ["true", "🦊"], "max_tokens": 6})
    host.run()
    jsonschema.validate(json.loads(person.result().text), PERSON)
    assert person.result().value == json.loads(person.result().text)
    assert re.fullmatch("[0-9]{3,}é", digits.result().text)
    depth = len(brackets.result().text) // 2
    assert brackets.result().text == "(" * depth + "x" + ")" * depth
    assert word.result().value in ("true", "🦊")
    assert len(person.tokens) <= 30 and len(digits.tokens) <= 9


def test_the_budget_closes_an_output_and_says_so():
    host = ToyHost(reciting('"a long story"'), BYTES)
    roomy, tight = (host.submit({"json": {"type": "string"}, "max_tokens": count}) for count in (99, 7))
    host.run()
    assert roomy.result().value == "a long story"
    assert tight.result().value == "a lo"


@pytest.mark.parametrize(("guess", "passes"), [("", 7), ("123456", 2), ("12x456", 2), ("129456", 2), ("xxxxxx", 7)])
def test_drafts_save_passes_and_change_nothing(guess, passes):
    host = ToyHost(reciting("123456"), BYTES, lambda tokens: list(guess.encode()[len(tokens) :][:3]))
    request = host.submit({"regex": "[0-9]+", "max_tokens": 20})
    assert (host.run(), request.result().text) == (passes, "123456")


def test_a_stop_token_ends_only_a_complete_output():
    host = ToyHost(reciting("a;b;c"), BYTES)
    request = host.submit({"regex": "a[x;][a-z;]+", "max_tokens": 20, "stop_token_ids": [ord(";")]})
    host.run()
    assert (bytes(request.tokens), request.result().text) == (b"axb;", "axb")


def test_a_failure_ends_one_request_and_is_not_an_answer():
    host = ToyHost(reciting("a;b"), BYTES)
    stuck = host.submit({"choice": ["a;b"], "max_tokens": 9, "stop_token_ids": [ord(";")]})
    sound = host.submit({"choice": ["a;b"], "max_tokens": 9})
    host.run()
    assert sound.result().text == "a;b"
    with pytest.raises(enforcer.ConstraintError, match="stops the request"):
        stuck.result()


@pytest.mark.parametrize(
    ("body", "cause"), [({"json": {"not": {}}}, "unsatisfiable"), ({"regex": "a{9}"}, "too small"), ({}, "exactly one")]
)
def test_a_bad_request_is_refused_at_the_door(body, cause):
    host = ToyHost(noise(0), BYTES)
    with pytest.raises(ValueError, match=cause):
        host.submit({**body, "max_tokens": 5})
    assert not host.running


def test_beam_search_ranks_every_text_and_drops_its_dead_beams():
    answers = ToyHost(reciting("abc"), BYTES).beam_search({"choice": ["xyz", "abc", "abz"], "max_tokens": 6}, beams=5)
    assert [answer.text for answer in answers] == ["abc", "abz", "xyz"]


@pytest.mark.parametrize("seed", range(4))
def test_every_beam_is_valid_within_the_budget(seed):
    answers = ToyHost(noise(seed), SMALL).beam_search({"json": PERSON, "max_tokens": 24}, beams=4)
    assert len(answers) == 4
    for answer in answers:
        jsonschema.validate(json.loads(answer.text), PERSON)
