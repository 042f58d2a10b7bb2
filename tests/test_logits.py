"""Each method of a row of logits, against the same worked out in float64 over the whole row."""

import math

import numpy as np
import pytest

from enforcer.hosting import Logits
from enforcer.hosting.logits import mask_of

SIZE = 1003
COUNTS = [1, 2, 40, 500, SIZE - 40, SIZE]  # of the allowed tokens: few, some, and all but a few


@pytest.fixture
def row_of():
    """Other libraries' tests take the tests below with a fixture of their own."""
    return Logits


def cases(count):
    """Flat rows and steep ones, whose likeliest token is allowed or not."""
    rng = np.random.default_rng(count)
    for spread in (0.5, 3, 40):
        values = (rng.standard_normal(SIZE) * spread).astype(np.float32)
        others = [token for token in rng.permutation(SIZE) if token != values.argmax()]
        for tokens in ([*others, values.argmax()], [values.argmax(), *others]):
            allowed = np.sort(tokens[:count])
            logprobs = values.astype(float) - np.logaddexp.reduce(values.astype(float))
            yield values, logprobs, allowed, mask_of([*allowed, SIZE + 1], 32)  # a bit past the row means nothing


@pytest.mark.parametrize("count", COUNTS)
def test_the_likeliest_and_the_mass(row_of, count):
    for values, logprobs, allowed, mask in cases(count):
        row, ranked = row_of(values), sorted(allowed, key=lambda token: -logprobs[token])
        assert (row.best(), row.best(mask)) == (values.argmax(), ranked[0])
        assert row.likeliest(1) == [(values.argmax(), pytest.approx(logprobs.max(), abs=1e-5))]
        assert row.likeliest(3, mask) == [(token, pytest.approx(logprobs[token], abs=1e-5)) for token in ranked[:3]]
        assert row.mass(mask) == pytest.approx(np.logaddexp.reduce(logprobs[allowed]), abs=1e-5)
        assert row.logprobs(ranked[:1]) == pytest.approx(logprobs[ranked[:1]], abs=1e-5)
        masked = np.array(row.masked(mask).tolist())
        assert np.array_equal(masked, np.where(np.isin(range(SIZE), allowed), values, -math.inf))


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize(
    ("top_k", "top_p", "min_p"), [(0, 1, 0), (0, 0.9, 0), (0, 0.3, 0.01), (5, 1, 0), (50, 0.8, 0), (2000, 1, 0.1)]
)
def test_a_draw_is_that_of_sorting_every_token(row_of, count, top_k, top_p, min_p):
    for values, logprobs, allowed, mask in cases(count):
        weights = np.exp((logprobs - logprobs[allowed].max()).clip(max=0) / 0.7)
        kept = [token for token in allowed if weights[token] >= min_p]
        if top_k or top_p < 1:
            kept = sorted(kept, key=lambda token: -weights[token])[: top_k or None]
        totals = weights[kept].cumsum()
        totals = totals[: np.searchsorted(totals, top_p * totals[-1]) + 1]
        for uniform in (0.03, 0.41, 0.97):
            drawn = row_of(values).draw(mask, uniform, temperature=0.7, top_k=top_k, top_p=top_p, min_p=min_p)
            assert drawn == kept[np.searchsorted(totals, uniform * totals[-1], "right")]


@pytest.mark.parametrize("allowed", [[7, 9], range(7, SIZE)], ids=["few", "most"])
def test_the_mask_wins_over_a_processor_that_bans_all_it_allows(row_of, allowed):
    values, mask = np.full(SIZE, -math.inf, np.float32), mask_of(allowed, 32)
    values[3] = 0
    row = row_of(values)
    assert row.best(mask) == 7
    assert row.draw(mask, 0.5, temperature=1, top_k=0, top_p=0.9, min_p=0) in allowed
    assert -math.inf < row.mass(mask) < -1000


@pytest.mark.parametrize("fault", [math.nan, math.inf])
def test_a_failed_model_is_noticed(row_of, fault):
    values = np.arange(SIZE, dtype=np.float32)
    row_of(values.copy()).check()
    values[500] = fault
    with pytest.raises(RuntimeError, match="NaN or infinite"):
        row_of(values).check()


def test_only_possible_tokens_are_among_the_likeliest(row_of):
    values = np.array([0, -math.inf, 0, -math.inf], np.float32)
    assert row_of(values).likeliest(4) == [(0, pytest.approx(-math.log(2))), (2, pytest.approx(-math.log(2)))]
    assert row_of(values).likeliest(4, mask_of([], 1)) == []
