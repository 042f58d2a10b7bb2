"""Keep one matcher in step with each row of a batch, however the rows move between steps.

Sampling extends each row by a token, beam search reorders and copies rows, and assisted decoding takes
tokens back. One rule covers them all: find the previous row that shares the most with the new one, roll
its matcher back to where they part, and advance it over the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import enforcer

Tokens = NDArray[np.int64]


@dataclass(slots=True)
class _Row:
    matcher: enforcer.Matcher
    consumed: int = 0  # Falls behind the row's length once the output has ended or a token was refused.

    def follow(self, tokens: Tokens, shared: int) -> None:
        """Move to `tokens`, whose first `shared` are those that the row had before."""
        if self.consumed < shared:
            return
        if self.consumed > shared:
            self.matcher.rollback(self.consumed - shared)
            self.consumed = shared
        for token in tokens[shared:].tolist():
            if self.matcher.is_finished or not self.matcher.advance(token):
                return
            self.consumed += 1


class Batch:
    """The outputs of one generation, which begin at column `start` of the ids."""

    def __init__(
        self,
        constraints: Sequence[enforcer.CompiledConstraint],
        vocabulary: enforcer.Vocabulary,
        *,
        rows: int,
        start: int,
        max_tokens: int | None,
    ) -> None:
        self.vocabulary = vocabulary
        self.start = start
        self._constraints = constraints
        self._max_tokens = max_tokens
        self._group = self._rows_per_constraint(rows)
        self._rows = [_Row(constraints[row // self._group].matcher(max_tokens=max_tokens)) for row in range(rows)]
        self._outputs: Tokens = np.empty((rows, 0), dtype=np.int64)
        self._masks = np.empty((rows, vocabulary.mask_words), dtype=np.int32)
        end_mask = np.zeros(vocabulary.mask_words, dtype=np.uint32)
        for token in vocabulary.eos_token_ids:
            end_mask[token // 32] |= 1 << token % 32
        self._end_mask = end_mask.view(np.int32)

    def follow(self, outputs: Tokens) -> None:
        """Bring the matchers to `outputs`, which the batch keeps and the caller must not change."""
        # The last token is always read again: it is where a draft and its correction differ.
        shared = max(0, min(self._outputs.shape[1], outputs.shape[1] - 1))
        if np.array_equal(self._outputs[:, :shared], outputs[:, :shared]):
            for row, tokens in zip(self._rows, outputs, strict=True):
                row.follow(tokens, shared)
        else:
            rows = []
            for index, tokens in enumerate(outputs):
                parent, length = self._nearest(index, tokens[:shared])
                rows.append(_Row(parent.matcher.fork(), parent.consumed))
                rows[-1].follow(tokens, length)
            self._rows = rows
        self._outputs = outputs

    def is_next_step(self, outputs: Tokens) -> bool:
        """Whether `outputs` can be a later step of this generation: each row a known one, plus a token."""
        known = outputs.shape[1] - 1
        if len(outputs) != len(self._rows) or not 0 <= known <= self._outputs.shape[1]:
            return False
        if all(any(end in tokens for end in self.vocabulary.eos_token_ids) for tokens in outputs):
            return False  # Every row has ended, so this is a new prompt that quotes the last output.
        return np.array_equal(self._outputs[:, :known], outputs[:, :known]) or all(
            self._nearest(index, tokens[:known])[1] == known for index, tokens in enumerate(outputs)
        )

    def masks(self) -> NDArray[np.int32]:
        """The packed mask of each row, valid until the next call."""
        length = self._outputs.shape[1]
        for row, mask in zip(self._rows, self._masks, strict=True):
            if row.consumed == length:
                row.matcher.fill_mask(mask)
            else:
                # Padding, a dead beam or a bad draft. Its token is thrown away, but an empty row would be NaN.
                mask[:] = self._end_mask
        return self._masks

    def refused(self) -> list[tuple[int, int]]:
        """(row, token) for each row whose last token broke the constraint."""
        last = self._outputs.shape[1] - 1
        return [
            (index, int(self._outputs[index, last]))
            for index, row in enumerate(self._rows)
            if row.consumed == last and not row.matcher.is_finished
        ]

    def replay(self, outputs: Tokens) -> list[enforcer.Matcher]:
        """A new matcher for each of `outputs`, taken as far along it as the constraint allows."""
        group = self._rows_per_constraint(len(outputs))
        mask = np.empty_like(self._end_mask)
        matchers = []
        for index, tokens in enumerate(outputs.tolist()):
            matcher = self._constraints[index // group].matcher(max_tokens=self._max_tokens)
            for token in tokens:
                matcher.fill_mask(mask)  # This is where the budget removes choices.
                if not matcher.advance(token) or matcher.is_finished:
                    break
            matchers.append(matcher)
        return matchers

    def _rows_per_constraint(self, rows: int) -> int:
        # `generate` repeats each prompt in place, once for each of its beams or returned sequences.
        if rows % len(self._constraints):
            raise ValueError(f"{len(self._constraints)} constraints cannot be shared evenly among {rows} rows")
        return rows // len(self._constraints)

    def _nearest(self, index: int, tokens: Tokens) -> tuple[_Row, int]:
        """The row with the same constraint as row `index` that shares the longest prefix with `tokens`."""
        first = index - index % self._group
        same = self._outputs[first : first + self._group, : len(tokens)] == tokens
        whole = same.all(axis=1)
        if whole.any():
            return self._rows[first + int(whole.argmax())], len(tokens)
        lengths = same.argmin(axis=1)
        return self._rows[first + int(lengths.argmax())], int(lengths.max())
