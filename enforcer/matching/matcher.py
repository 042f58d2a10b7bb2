"""One output in progress."""

import operator
from typing import Any

import numpy as np
from numpy import ndarray  # a module with `__getattr__` is slow to look into

from enforcer.matching.steps import MOVES, Step, Steps
from enforcer.runtime.native import Ints
from enforcer.tokens.sets import write

_INT32 = np.dtype(np.int32)


class Matcher:
    """Says which tokens may come next. Get one from `CompiledConstraint.matcher`; use it from one thread at a time."""

    __slots__ = ("_index", "_step", "_steps", "_store", "_words")

    def __init__(self, steps: Steps) -> None:
        self._steps, self._index, self._words = steps, steps.index, steps.index.trie.words
        self._store = steps.store
        self._step = steps.start

    @property
    def can_end(self) -> bool:
        """Whether the output so far is complete, so that an end token is allowed."""
        return self._steps.machine.can_end(self._step.state)

    @property
    def is_finished(self) -> bool:
        """Whether an end token has been taken. From then on only end tokens are allowed."""
        return self._step.token in self._index.end_tokens

    @property
    def was_cut_short(self) -> bool:
        """Whether the token budget has removed a choice that the constraint allows."""
        return False

    def fill_mask(self, row: Ints) -> None:
        """Set bit `i % 32` of `row[i // 32]` if token i is allowed, and clear it if not.

        `row` is a contiguous int32 array of at least `Vocabulary.mask_words`. Words past those are cleared.
        """
        mask = self._step.state.mask
        if mask is None:
            mask = self._steps.find_mask(self._step.state)
        else:
            self._steps.hits += 1
        is_usual = type(row) is ndarray and row.dtype is _INT32 and row.ndim == 1 and row.flags.carray
        if not is_usual or len(row) < self._words:
            _check(row, self._words)
        write(row, mask.row, mask.ids)
        if mask.doubtful:
            for token in mask.doubtful.listed():
                if self._steps.move(self._step, token):
                    row.view(np.uint32)[token >> 5] |= 1 << (token & 31)

    def advance(self, token: int) -> bool:
        """Take a token. Returns False, and changes nothing, if it is not allowed."""
        token, step = operator.index(token), self._step
        state = self._store.tables[MOVES].get((step.state.serial, token)) or self._steps.find_move(step, token)
        if state is None:
            return False
        self._step = after = Step()
        after.state = state
        after.token = token
        after.before = step
        after.count = step.count + 1
        return True

    def forced_bytes(self) -> bytes:
        """The text that must come next, so that a host can write it without running the model.

        It stops before a special token and after 4,096 bytes, and may end inside a character.
        """
        return self._steps.forced(self._step)

    def fork(self) -> "Matcher":
        """An independent matcher at the same place, in constant time."""
        twin = Matcher(self._steps)
        twin._step = self._step
        return twin

    def __copy__(self) -> "Matcher":
        return self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Matcher":
        return self.fork()

    def rollback(self, count: int) -> None:
        """Undo the last `count` tokens."""
        step = self._step
        if not 0 <= count <= step.count:
            raise ValueError(f"cannot roll back {count} tokens: {step.count} have been taken")
        for _ in range(count):
            step = step.before
        self._step = step


def _check(row: Ints, words: int) -> None:
    is_vector = isinstance(row, ndarray) and row.dtype == _INT32 and row.ndim == 1
    if not (is_vector and row.flags.c_contiguous and row.flags.writeable):
        raise TypeError("the row must be a writable, contiguous, one-dimensional NumPy array of int32")
    if len(row) < words:
        raise ValueError(f"the row has {len(row)} words, and this vocabulary needs {words}")
