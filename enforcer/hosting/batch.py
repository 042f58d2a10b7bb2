"""Keeps one follower in step with each row of a batch, however the rows move between steps.

Sampling extends each row by a token, beam search reorders and copies rows, and assisted decoding takes
tokens back. One rule covers them all: find the previous row that shares the most with the new one, and
follow on from where they part.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from enforcer.hosting.follower import Follower
from enforcer.hosting.rows import fill_masks

_ID_BYTES = 8


class Batch:
    """A row for each follower; or `copies` rows in a run, such as its beams, which may take each other's places."""

    def __init__(self, followers: Iterable[Follower], *, copies: int = 1) -> None:
        self.followers = [each.fork() if copy else each for each in followers for copy in range(copies)]
        if not self.followers:
            raise ValueError("a batch needs at least one row")
        self._copies, self._words = copies, max(each.vocabulary.mask_words for each in self.followers)
        self._rows = [b""] * len(self.followers)  # the ids of each, as bytes, which are quick to copy and compare
        self._masks = np.empty((0, 0), np.int32)

    def follow(self, outputs: ArrayLike) -> None:
        """Bring the followers to the ids in `outputs`, of shape (rows, tokens so far), without the prompts."""
        outputs = np.asarray(outputs, np.int64)
        if outputs.ndim != 2 or len(outputs) != len(self.followers):
            raise ValueError(f"outputs must have the shape ({len(self.followers)}, tokens), not {outputs.shape}")
        if self.extend(outputs):
            return
        # The last token is always read again: it is where a draft and its correction differ.
        known = self._known()
        shared = max(0, min(known.shape[1], outputs.shape[1] - 1))
        if np.array_equal(known[:, :shared], outputs[:, :shared]):
            for follower, rest in zip(self.followers, outputs[:, shared:].tolist(), strict=True):
                follower.follow(rest, start=shared)
        else:
            followers = []
            for index, tokens in enumerate(outputs):
                parent, length = self._nearest(known, index, tokens[:shared])
                followers.append(parent.fork())
                followers[-1].follow(tokens[length:].tolist(), start=length)
            self.followers = followers
        self._rows = [row.tobytes() for row in outputs]

    def extend(self, outputs: NDArray[np.int64]) -> bool:
        """Follow `outputs` if each row has only gained a token, and one goes on after it. If not, change nothing."""
        known, followers = self._rows, self.followers
        length = len(known[0]) // _ID_BYTES
        if outputs.shape != (len(known), length + 1) or outputs.itemsize != _ID_BYTES:
            return False
        rows, goes_on = [], False
        for index, follower in enumerate(followers):
            rows.append(row := outputs[index].tobytes())
            if not row.startswith(known[index]):
                return False
            goes_on = goes_on or (follower._is_writing() and outputs.item(index, length) not in follower.end_tokens)
        if goes_on:
            for index, follower in enumerate(followers):
                follower.follow([outputs.item(index, length)], start=length)
            self._rows = rows
        return goes_on

    def is_next_step(self, outputs: ArrayLike) -> bool:
        """Whether `outputs` can be a later step of this generation: each row a known one, plus a token."""
        outputs = np.asarray(outputs)
        known, length, ends = self._known(), outputs.shape[1] - 1, self.followers[0].vocabulary.eos_token_ids
        if len(outputs) != len(self.followers) or not 0 <= length <= known.shape[1]:
            return False
        if all(any(end in tokens for end in ends) for tokens in outputs):
            return False  # Every row has ended, so this is a new prompt that quotes the last output.
        return np.array_equal(known[:, :length], outputs[:, :length]) or all(
            self._nearest(known, index, tokens[:length])[1] == length for index, tokens in enumerate(outputs)
        )

    def masks(self, *, words: int | None = None, drafts: Sequence[Sequence[int]] | None = None) -> NDArray[np.int32]:
        """The packed mask of each row, after that row's `drafts` if there are any. Valid until the next call."""
        shape = len(self.followers), words or self._words
        if self._masks.shape != shape:
            self._masks = np.empty(shape, np.int32)
        if shape[0] == 1 and drafts is None:
            self.followers[0].fill_mask(self._masks[0])
        else:
            fill_masks(self.followers, self._masks, drafts=drafts)
        return self._masks

    def _known(self) -> NDArray[np.int64]:
        return np.frombuffer(b"".join(self._rows), np.int64).reshape(len(self._rows), len(self._rows[0]) // _ID_BYTES)

    def _nearest(self, known: NDArray[np.int64], index: int, tokens: NDArray[np.int64]) -> tuple[Follower, int]:
        """The row in the same run as row `index` that shares the longest prefix with `tokens`."""
        first = index - index % self._copies
        same = known[first : first + self._copies, : len(tokens)] == tokens
        whole = same.all(axis=1)
        if whole.any():
            return self.followers[first + int(whole.argmax())], len(tokens)
        lengths = same.argmin(axis=1)
        return self.followers[first + int(lengths.argmax())], int(lengths.max())
