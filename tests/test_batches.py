"""A batch's masks are those of its matchers, one by one."""

import random

import numpy as np
import pytest

import enforcer
from support import BYTES, SINGLE_BYTES, SMALL, allowed, vocabulary_of

WIDE = vocabulary_of(SINGLE_BYTES * 20)  # its large sets of tokens are rows, and not lists
CONSTRAINTS = [
    {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    {"type": "object", "additionalProperties": {"type": "integer"}},
    enforcer.Regex("[^a]+a"),
    enforcer.Grammar('start: "(" start* ")" | /[a-z]/'),
]


@pytest.mark.parametrize("seed", range(4))
def test_each_row_is_its_matchers_mask(seed):
    chance, vocabularies = random.Random(seed), [SMALL, WIDE] * 12
    budgets = [None, None, 6, 1000]
    matchers = [
        enforcer.compile(chance.choice(CONSTRAINTS), one).matcher(max_tokens=chance.choice(budgets))
        for one in vocabularies
    ]
    for _ in range(8):
        for _ in range(3):  # masks that are new, known, and known to a batch
            rows = np.full((len(matchers) + 1, WIDE.mask_words + 2), -1, np.int32)
            enforcer.fill_masks([*matchers, None], rows)
            found = [np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist() for row in rows[:-1]]
            assert found == list(map(allowed, matchers, vocabularies))
            assert (rows[-1] == -1).all()
        for matcher, tokens in zip(matchers, found, strict=True):
            assert matcher.advance(chance.choice(tokens))


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        (np.zeros((1, 9), np.int64), TypeError, "two-dimensional NumPy array of int32"),
        (np.zeros(9, np.int32), TypeError, "two-dimensional"),
        (np.zeros((1, 18), np.int32)[:, ::2], TypeError, "contiguous"),
        (np.zeros((2, 9), np.int32), ValueError, "1 matchers and 2 rows"),
        (np.zeros((1, 8), np.int32), ValueError, "8 words, and this vocabulary needs 9"),
    ],
)
def test_rows_that_do_not_fit_are_refused(rows, error, message):
    matcher = enforcer.compile(enforcer.Regex("a"), BYTES).matcher()
    for _ in range(2):
        enforcer.fill_masks([matcher], np.zeros((1, 9), np.int32))
    with pytest.raises(error, match=message):
        enforcer.fill_masks([matcher], rows)
