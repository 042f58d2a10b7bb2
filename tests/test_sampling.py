"""Each sampling field, on a distribution small enough to work out."""

import numpy as np
import pytest

from enforcer.generation import Sampler, Sampling
from enforcer.hosting import Logits
from enforcer.hosting.logits import mask_of

LOGITS = Logits(np.log(np.array([0.5, 0.3, 0.15, 0.05], np.float32)))


def drawn(fields, *, allowed=range(4), prompt=(), written=()):
    sampler = Sampler(prompt, Sampling(**{"seed": -1, "temperature": 1, **fields}))
    return [sampler.pick(written, sampler.adjust(written, LOGITS), mask_of(allowed, 1)) for _ in range(1000)]


@pytest.mark.parametrize(
    ("fields", "tokens"),
    [
        ({"top_k": -1}, {0, 1, 2, 3}),
        ({"temperature": 0}, {0}),
        ({"top_k": 3}, {0, 1, 2}),
        ({"top_p": 0.7}, {0, 1}),
        ({"top_p": 0}, {0}),
        ({"min_p": 0.2}, {0, 1, 2}),
        ({"logit_bias": {0: -100}}, {1, 2, 3}),
    ],
)
def test_a_filter_leaves_these_tokens(fields, tokens):
    assert set(drawn(fields)) == tokens


def test_filters_apply_within_the_constraint():
    assert set(drawn({"top_k": 1, "min_p": 0.9}, allowed=[2, 3])) == {2}


@pytest.mark.parametrize(("temperature", "share"), [(1, 0.5), (0.5, 0.25 / 0.365)])
def test_tokens_come_in_proportion(temperature, share):
    assert drawn({"temperature": temperature}).count(0) / 1000 == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("fields", "history", "token"),
    [
        ({"presence_penalty": 0.3}, {"written": [0, 0]}, 0),
        ({"frequency_penalty": 0.3}, {"written": [0, 0]}, 1),
        ({"presence_penalty": 1}, {"written": [0]}, 1),
        ({"presence_penalty": 1}, {"prompt": [0]}, 0),
        ({"repetition_penalty": 2}, {"prompt": [0]}, 1),
    ],
)
def test_penalties(fields, history, token):
    assert set(drawn({"temperature": 0, **fields}, **history)) == {token}
