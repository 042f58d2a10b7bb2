"""One output in progress."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray  # a module with `__getattr__` is slow to look into

from enforcer.matching.masks import write
from enforcer.matching.state import State
from enforcer.matching.steps import Steps
from enforcer.native import Ints

_INT32 = np.dtype(np.int32)

# The history is a chain of (state, token that led to it, the step before, tokens so far, the budget's note).
# Forks share it, and nothing in it changes.
Step = tuple[State, int, Any, int, Any]


class Matcher:
    """Says which tokens may come next. Get one from `CompiledConstraint.matcher`; use it from one thread at a time."""

    __slots__ = ("_index", "_step", "_steps", "_words")

    def __init__(self, steps: Steps) -> None:
        self._steps, self._index, self._words = steps, steps.index, steps.index.trie.words
        self._step: Step = (steps.machine.start, -1, None, 0, None)

    @property
    def can_end(self) -> bool:
        """Whether the output so far is complete, so that an end token is allowed."""
        return self._steps.machine.can_end(self._step[0])

    @property
    def is_finished(self) -> bool:
        """Whether an end token has been taken. From then on only end tokens are allowed."""
        return self._step[1] in self._index.end_tokens

    @property
    def was_cut_short(self) -> bool:
        """Whether the token budget has removed a choice that the constraint allows."""
        return False

    def fill_mask(self, row: Ints) -> None:
        """Set bit `i % 32` of `row[i // 32]` if token i is allowed, and clear it if not.

        `row` is a contiguous int32 array of at least `Vocabulary.mask_words`. Words past those are cleared.
        """
        state = self._step[0]
        base = state.row
        if base is None:
            base = self._steps.find_mask(state)
        is_vector = isinstance(row, ndarray) and row.dtype == _INT32 and row.ndim == 1
        if not (is_vector and (flags := row.flags).c_contiguous and flags.writeable):
            raise TypeError("the row must be a writable, contiguous, one-dimensional NumPy array of int32")
        if len(row) < self._words:
            raise ValueError(f"the row has {len(row)} words, and this vocabulary needs {self._words}")
        write(row, base, state.ids)
        for token in state.doubtful:
            if self._after(token):
                row.view(np.uint32)[token >> 5] |= 1 << (token & 31)

    def advance(self, token: int) -> bool:
        """Take a token. Returns False, and changes nothing, if it is not allowed."""
        token, step = operator.index(token), self._step
        state = step[0].known.get(token) or self._after(token)
        if state is None:
            return False
        self._step = (state, token, step, step[3] + 1, None)
        return True

    def _after(self, token: int) -> State | None:
        state = self._step[0]
        if state.is_in_string and 0 <= token < len(self._index.texts) and self._index.is_ordinary[token]:
            return state
        return self._steps.after(state, token, self._backwards)

    def forced_bytes(self) -> bytes:
        """The text that must come next, so that a host can write it without running the model.

        It stops before a special token and after 4,096 bytes, and may end inside a character.
        """
        return self._steps.forced(self._step[0], self._backwards)

    def _backwards(self) -> Iterator[bytes]:
        step = self._step
        while step[3]:
            yield self._index.texts[step[1]]
            step = step[2]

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
        if not 0 <= count <= step[3]:
            raise ValueError(f"cannot roll back {count} tokens: {step[3]} have been taken")
        for _ in range(count):
            step = step[2]
        self._step = step
