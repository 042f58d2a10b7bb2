"""One request's matcher, made safe to call from vLLM's shared loop, where an exception stops the whole engine."""

import logging
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

import enforcer

logger = logging.getLogger("vllm.enforcer")  # under "vllm", so that its handlers and format apply


class Output:
    """Never raises. After an error `has_failed` is true for good, and no token is taken."""

    def __init__(self, compiled: enforcer.CompiledConstraint, stops: Iterable[int], max_tokens: int | None) -> None:
        self._matcher = compiled.matcher(max_tokens=max_tokens)
        self._words = compiled.vocabulary.mask_words
        (self.end_token,) = compiled.vocabulary.eos_token_ids
        # A request's stop tokens stand in for the end token. A vocabulary for each set of them would cost seconds.
        self._other_ends = frozenset(stops) - {self.end_token}
        self._past_end = 0  # vLLM may run ahead of the end token; the budget must not count those steps
        self.has_failed = False

    @property
    def is_finished(self) -> bool:
        return self._matcher.is_finished

    def fill(self, row: NDArray[np.int32]) -> bool:
        """Write the next mask, or return False."""
        if not self.has_failed:
            try:
                self._fill(row)
            except Exception:
                self._fail()
        return not self.has_failed

    def _fill(self, row: NDArray[np.int32]) -> None:
        if self.is_finished:
            allow_only(row, self.end_token)
        elif len(row) >= self._words:
            self._matcher.fill_mask(row)
        else:  # the tokenizer has added tokens that the model lacks
            whole = np.empty(self._words, np.int32)
            self._matcher.fill_mask(whole)
            row[:] = whole[: len(row)]
        if self._other_ends:
            words, can_end = row.view(np.uint32), self.is_finished or self._matcher.can_end
            for token in self._other_ends:
                if token < 32 * len(row):
                    words[token >> 5] = int(words[token >> 5]) & ~(1 << (token & 31)) | can_end << (token & 31)
            if not row.any():
                raise enforcer.ConstraintError("the constraint needs a token that the request lists in stop_token_ids")

    def advance(self, tokens: Iterable[int]) -> int:
        """Take tokens up to the first that is not allowed, and say how many were taken."""
        count = 0
        try:
            for token in tokens:
                if self.has_failed or not self._advance(self.end_token if token in self._other_ends else token):
                    break
                count += 1
        except Exception:
            self._fail()
        return count

    def _advance(self, token: int) -> bool:
        if not self.is_finished:
            return self._matcher.advance(token)
        self._past_end += token == self.end_token
        return bool(token == self.end_token)

    def rollback(self, count: int) -> None:
        past_end = min(count, self._past_end)
        self._past_end -= past_end
        try:
            self._matcher.rollback(count - past_end)
        except ValueError:
            self._fail()

    def _fail(self) -> None:
        logger.exception("A request's constraint has failed, so its output cannot be completed.")
        self.has_failed = True


def allow_only(row: NDArray[np.int32], token: int) -> None:
    row[:] = 0
    row.view(np.uint32)[token >> 5 : (token >> 5) + 1] = 1 << (token & 31)
