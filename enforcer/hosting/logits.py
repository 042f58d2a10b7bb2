"""One row of a model's logits, which stays on its device: each method brings back only a small part of it."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.int32]  # bit i % 32 of word i // 32 allows token i

# The least score of an allowed token, so that a mask can still choose among tokens that a processor has banned.
_LAST_RESORT = -1e30
_FEW = 1 / 16  # of a row: most masks allow fewer tokens than this, or ban fewer
_MOST_SCANS = 16  # NumPy finds the maximum of a row twenty times in the time that it partitions one


class Candidate(NamedTuple):
    token: int
    logprob: float


class Logits:
    """A one-dimensional float32 array of NumPy's. For another library, a subclass names it as `library`.

    Its `words` is the length of the masks that it takes. The values must not change once it has them.
    """

    library: Any = np

    def __init__(self, values: Any) -> None:
        self.values, self.words = values, (len(values) + 31) // 32

    def array(self, values: NDArray[Any]) -> Any:
        """Copy an array to where the logits are."""
        return self.library.array(values)

    def gather(self, tokens: NDArray[np.int32]) -> NDArray[np.float32]:
        """Copy the logits of some tokens to the host."""
        return np.asarray(self.values[self.array(tokens)])

    def masked(self, mask: Mask | None) -> Any:
        """The values, with -inf for each token that the mask does not allow."""
        if mask is None:
            return self.values
        values = self.library.maximum(self.values, _LAST_RESORT)
        if (banned := self._listed(~mask)) is None:
            return self.library.where(self.array(_flags(mask, len(values))), values, -math.inf)
        values[self.array(banned)] = -math.inf
        return values

    def exp(self, values: Any) -> Any:
        """The exponential of each value."""
        return self.library.exp(values)

    def largest(self, values: Any, count: int) -> Any:
        """The indices of the largest values, in any order. Those of -inf may be left out."""
        if count > _MOST_SCANS or not isinstance(values, np.ndarray):
            return self.library.argpartition(-values, count - 1)[:count]
        rest, found = values.copy(), list[int]()
        while len(found) < count and rest[index := int(rest.argmax())] != -math.inf:
            found.append(index)
            rest[index] = -math.inf
        return np.array(found, np.int64)

    def above(self, values: Any, floor: float) -> Any:
        """The indices of the values that are greater than a floor, in any order."""
        return self.library.where(values > floor)[0]

    def find_peak(self) -> tuple[int, float]:
        """The first of the likeliest tokens, and its logit, which is NaN if any is."""
        token = int(self.values.argmax())
        return token, float(self.values[token])

    def check(self) -> None:
        """Raise RuntimeError if the model has failed."""
        if not self._peak[1] < math.inf:
            raise RuntimeError("the model's logits are NaN or infinite")

    def best(self, mask: Mask | None = None) -> int:
        """The likeliest token that the mask allows."""
        token, peak = self._peak
        if mask is None or (peak > _LAST_RESORT and allows(mask, token)):
            return token
        if few := self._few(mask):
            return int(few.tokens[few.logits.best()])
        return int(self.masked(mask).argmax())

    def likeliest(self, count: int, mask: Mask | None = None) -> list[Candidate]:
        """Up to `count` tokens that the mask allows, the likeliest first."""
        if count < 1:
            return []
        if mask is None and count == 1:
            found = [self._peak]
        elif mask is not None and (few := self._few(mask)):
            found = [(int(few.tokens[at]), value) for at, value in few.logits._highest(count, None)]
        else:
            found = self._highest(count, mask)
        ranked = sorted(found, key=lambda pair: (-pair[1], pair[0]))
        return [Candidate(token, value - self._total) for token, value in ranked if value > -math.inf]

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        """The log-probability of each of some tokens."""
        return [max(value, _LAST_RESORT) - self._total for value in self.scores(tokens)]

    def mass(self, mask: Mask) -> float:
        """The log-probability of all that the mask allows."""
        if few := self._few(mask):
            return few.logits._total - self._total
        # Taking a small part from the whole loses no precision.
        if (banned := self._few(~mask)) and (lost := math.exp(banned.logits._total - self._total)) < 0.5:
            return math.log1p(-lost)
        values = self.masked(mask)
        return self._log_sum(values, float(values.max())) - self._total

    def scores(self, tokens: Sequence[int]) -> list[float]:
        """The logits of some tokens."""
        if len(tokens) == 1 and tokens[0] == self._peak[0]:
            return [self._peak[1]]
        return list(self.gather(np.array(tokens, np.int32)).tolist())

    def with_scores(self, scores: dict[int, float]) -> Self:
        """A copy in which some tokens have other logits."""
        values = self.values + 0
        values[self.array(np.array([*scores], np.int32))] = self.array(np.array([*scores.values()], np.float32))
        return type(self)(values)

    def draw(self, mask: Mask, uniform: float, *, temperature: float, top_k: int, top_p: float, min_p: float) -> int:
        """Sample a token with a random number from 0 to 1. The filters see only what the mask allows."""
        few = self._few(mask)
        logits, values = (few.logits, few.logits.values) if few else (self, self.masked(mask))
        weights = logits.exp((values - values.max()) / temperature)
        if min_p > 0:
            weights = logits.library.where(weights >= min_p, weights, 0)
        index = logits._index_at(uniform, weights, top_k, top_p)
        return int(few.tokens[index]) if few else index

    def _index_at(self, uniform: float, weights: Any, top_k: int, top_p: float) -> int:
        """Draw one of some weights, of which the greatest is 1."""
        order, nucleus = None, None
        if 0 < top_k < len(weights):
            order = self.largest(weights, top_k)
        elif top_k > 0 or top_p < 1:
            total = float(weights.sum())
            if not (nucleus := top_p * total) > 1:
                return int(weights.argmax())
            # The rest cannot add up to what the nucleus leaves out, so they need no sorting.
            order = self.above(weights, (total - nucleus) / len(weights) / 2)
        if order is not None:
            order = order[self.library.argsort(-weights[order])]
            weights = weights[order]
        totals = weights.cumsum(0)
        if top_p < 1:
            totals = totals[: int((totals < (nucleus or top_p * totals[-1])).sum()) + 1]
        # Strictly past the threshold, so never a token without weight.
        index = int((totals <= min(uniform, 1 - 1e-6) * totals[-1]).sum())
        return index if order is None else int(order[index])

    def _highest(self, count: int, mask: Mask | None) -> list[tuple[int, float]]:
        values = self.masked(mask)
        tokens = values.argmax()[None] if count == 1 else self.largest(values, min(count, len(values)))
        return list(zip(tokens.tolist(), values[tokens].tolist(), strict=True))

    def _listed(self, mask: Mask) -> NDArray[np.int32] | None:
        """A mask of another length is left to `masked`: its inverse would not be all that it bans."""
        return _short_list(mask.tobytes(), len(self.values)) if len(mask) == self.words else None

    def _few(self, mask: Mask) -> "_Few | None":
        """Bring a mask's tokens to the host if they are few. One that a processor has banned is left to `masked`."""
        if (tokens := self._listed(mask)) is None:
            return None
        values = self.gather(tokens)
        return _Few(tokens, Logits(values)) if values[values.argmin()] > _LAST_RESORT else None

    @functools.cached_property
    def _peak(self) -> tuple[int, float]:
        return self.find_peak()

    @functools.cached_property
    def _total(self) -> float:
        return max(self._log_sum(self.values, self._peak[1]), _LAST_RESORT)

    def _log_sum(self, values: Any, peak: float) -> float:
        if peak == -math.inf or len(values) == 1:
            return peak
        return peak + math.log(float(self.exp(values - peak).sum()))


class _Few(NamedTuple):
    """Some tokens, and a row that has only their logits."""

    tokens: NDArray[np.int32]
    logits: Logits


@functools.lru_cache(maxsize=128)
def _short_list(packed: bytes, size: int) -> NDArray[np.int32] | None:
    """List a mask's tokens below `size`, unless there are none or many."""
    mask = np.frombuffer(packed, np.int32)
    (words,) = mask.nonzero()
    flags = _flags(mask[words], 32 * len(words))
    if np.count_nonzero(flags) > size * _FEW:
        return None
    (bits,) = flags.nonzero()
    tokens: NDArray[np.int32] = (words[bits >> 5] << 5 | bits & 31).astype(np.int32)
    tokens = tokens[tokens < size]
    return tokens if len(tokens) else None


def _flags(mask: Mask, size: int) -> NDArray[np.bool_]:
    return np.unpackbits(mask.view(np.uint8), count=size, bitorder="little").view(np.bool_)


def mask_of(tokens: Collection[int], words: int) -> Mask:
    """The mask that allows just these tokens."""
    flags, ids = np.zeros(32 * words, np.bool_), np.fromiter(tokens, np.int64, len(tokens))
    flags[ids[(ids >= 0) & (ids < len(flags))]] = True
    return np.packbits(flags, bitorder="little").view("<i4")


def allows(mask: Mask, token: int) -> bool:
    """Whether a token is in a mask."""
    return 0 <= token < 32 * len(mask) and bool(mask[token >> 5] >> (token & 31) & 1)
