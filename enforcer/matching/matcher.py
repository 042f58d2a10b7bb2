"""One output in progress."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from enforcer.caches import OPERATION
from enforcer.matching.machine import State
from enforcer.matching.masks import Masks, write
from enforcer.native import Ints

# The history is a chain of (state, token that led to it, the step before, tokens so far, the budget's note).
# Forks share it, and nothing in it changes.
Step = tuple[State, int, Any, int, Any]


class Matcher:
    """Says which tokens may come next. Get one from `CompiledConstraint.matcher`; use it from one thread at a time."""

    __slots__ = ("_index", "_machine", "_masks", "_step")

    def __init__(self, masks: Masks) -> None:
        machine = masks.machine
        self._machine, self._masks, self._index = machine, masks, machine.index
        self._step: Step = (machine.start, -1, None, 0, None)

    @property
    def can_end(self) -> bool:
        """Whether the output so far is complete, so that an end token is allowed."""
        return self._machine.can_end(self._step[0])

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
        state, _, _, count, _ = self._step
        index = self._index
        mask = self._masks.known.get(state) if count else None
        if mask is None:
            with OPERATION:
                self._machine.pool.trim()
                mask = self._masks.of(state, index.trie if count else index.opening_trie)
        base, ids, doubtful = mask
        try:
            if len(row) < index.trie.words:
                raise ValueError(f"the row has {len(row)} words, and this vocabulary needs {index.trie.words}")
            write(row, base, ids)
        except TypeError:
            raise TypeError("the row must be a writable, contiguous, one-dimensional NumPy array of int32") from None
        for token in doubtful:
            if self._after(token):
                row.view(np.uint32)[token >> 5] |= 1 << (token & 31)

    def advance(self, token: int) -> bool:
        """Take a token. Returns False, and changes nothing, if it is not allowed."""
        token = operator.index(token)
        state = self._after(token)
        if state:
            step = self._step
            self._step = (state, token, step, step[3] + 1, None)
            return True
        return False

    def _after(self, token: int) -> State:
        """The state that `token` leads to, which is empty if the constraint forbids it."""
        state, _, _, count, _ = self._step
        index = self._index
        data = index.texts[token] if 0 <= token < len(index.texts) else b""
        if not data:
            return self._machine.finished if token in index.end_tokens and self.can_end else ()
        if not count and index.dummy_prefix:
            data = data.removeprefix(b" ")
            if not data:
                return state
        with OPERATION:
            return self._machine.advance(state, data, self._backwards)

    def _backwards(self) -> Iterator[bytes]:
        step = self._step
        while step[3]:
            yield self._index.texts[step[1]]
            step = step[2]

    def fork(self) -> "Matcher":
        """An independent matcher at the same place, in constant time."""
        twin = Matcher(self._masks)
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
