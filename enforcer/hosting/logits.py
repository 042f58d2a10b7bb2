"""One row of a model's logits, which stays on its device: each method brings back only a few numbers."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.int32]  # bit i % 32 of word i // 32 allows token i

# The least score of an allowed token, so that a mask can still choose among tokens that a processor has banned.
_LAST_RESORT = -1e30


class Candidate(NamedTuple):
    token: int
    logprob: float


class Logits:
    """A one-dimensional float32 array of NumPy's. For another library, a subclass names it as `library`.

    Its `words` is the length of the masks that it takes.
    """

    library: Any = np

    def __init__(self, values: Any) -> None:
        self.values, self.words = values, (len(values) + 31) // 32

    def array(self, values: NDArray[Any]) -> Any:
        """Copy an array to where the logits are."""
        return self.library.array(values)

    def masked(self, mask: Mask | None) -> Any:
        """The values, with -inf for each token that the mask does not allow."""
        if mask is None:
            return self.values
        allowed = np.unpackbits(mask.view(np.uint8), count=len(self.values), bitorder="little").view(np.bool_)
        return self.library.where(self.array(allowed), self.library.maximum(self.values, _LAST_RESORT), -math.inf)

    def largest(self, values: Any, count: int) -> Any:
        """The indices of the largest values, in any order."""
        return self.library.argpartition(-values, count - 1)[:count]

    def check(self) -> None:
        """Raise RuntimeError if the model has failed."""
        if not float(self.values.max()) < math.inf:
            raise RuntimeError("the model's logits are NaN or infinite")

    def best(self, mask: Mask | None = None) -> int:
        """The likeliest token that the mask allows."""
        return int(self.masked(mask).argmax())

    def likeliest(self, count: int, mask: Mask | None = None) -> list[Candidate]:
        """Up to `count` tokens that the mask allows, the likeliest first."""
        if count < 1:
            return []
        values = self.masked(mask)
        tokens = values.argmax()[None] if count == 1 else self.largest(values, min(count, len(values)))
        found = zip(tokens.tolist(), values[tokens].tolist(), strict=True)
        ranked = sorted(found, key=lambda pair: (-pair[1], pair[0]))
        return [Candidate(token, value - self._total) for token, value in ranked if value > -math.inf]

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        """The log-probability of each of some tokens."""
        return [max(value, _LAST_RESORT) - self._total for value in self.scores(tokens)]

    def mass(self, mask: Mask) -> float:
        """The log-probability of all that the mask allows."""
        return self._log_sum(self.masked(mask)) - self._total

    def scores(self, tokens: Sequence[int]) -> list[float]:
        """The logits of some tokens."""
        return list(self.values[self.array(np.array(tokens, np.int32))].tolist())

    def with_scores(self, scores: dict[int, float]) -> Self:
        """A copy in which some tokens have other logits."""
        values = self.values + 0
        values[self.array(np.array([*scores], np.int32))] = self.array(np.array([*scores.values()], np.float32))
        return type(self)(values)

    def draw(self, mask: Mask, uniform: float, *, temperature: float, top_k: int, top_p: float, min_p: float) -> int:
        """Sample a token with a random number from 0 to 1. The filters see only what the mask allows."""
        library, values = self.library, self.masked(mask)
        weights = library.exp((values - values.max()) / temperature)
        weights, order = library.where(weights >= min_p, weights, 0), None
        if top_k > 0 or top_p < 1:
            order = self.largest(weights, top_k) if 0 < top_k < len(weights) else None
            order = library.argsort(-weights) if order is None else order[library.argsort(-weights[order])]
            weights = weights[order]
        totals = weights.cumsum(0)
        if top_p < 1:
            totals = totals[: int((totals < top_p * totals[-1]).sum()) + 1]
        # Strictly past the threshold, so never a token without weight.
        index = int((totals <= min(uniform, 1 - 1e-6) * totals[-1]).sum())
        return index if order is None else int(order[index])

    @functools.cached_property
    def _total(self) -> float:
        return max(self._log_sum(self.values), _LAST_RESORT)

    def _log_sum(self, values: Any) -> float:
        if (peak := float(values.max())) == -math.inf:
            return peak
        return peak + math.log(float(self.library.exp(values - peak).sum()))


def mask_of(tokens: Collection[int], words: int) -> Mask:
    """The mask that allows just these tokens."""
    flags, ids = np.zeros(32 * words, np.bool_), np.fromiter(tokens, np.int64, len(tokens))
    flags[ids[(ids >= 0) & (ids < len(flags))]] = True
    return np.packbits(flags, bitorder="little").view("<i4")


def allows(mask: Mask, token: int) -> bool:
    """Whether a token is in a mask."""
    return 0 <= token < 32 * len(mask) and bool(mask[token >> 5] >> (token & 31) & 1)
