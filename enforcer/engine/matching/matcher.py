"""One output in progress."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy import ndarray  # a module with `__getattr__` is slow to look into

from enforcer.engine.kernels.rows import write
from enforcer.engine.matching.machine import Machine, Past, State
from enforcer.engine.matching.steps import MOVES, Step, Steps
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.runtime.tables import SPREAD

_INT32 = np.dtype(np.int32)


class Matcher:
    """Says which tokens may come next. Get one from `CompiledConstraint.matcher`; use it from one thread at a time."""

    __slots__ = ("_is_ordinary", "_last", "_state", "_steps", "_store", "_trail", "_words")

    def __init__(self, steps: Steps, last: Step) -> None:
        self._steps, self._store, self._words = steps, steps.store, steps.index.trie.words
        self._last, self._state, self._is_ordinary = last, last.state, steps.index.is_ordinary
        self._trail: list[Any] = []  # each state and token since `_last`: most never need to be made into steps

    def _step(self) -> Step:
        for state, token in zip(self._trail[::2], self._trail[1::2], strict=True):
            self._last = Step(state, token, self._last)
        self._trail.clear()
        return self._last

    def _past(self, texts: Sequence[bytes]) -> Iterator[bytes]:
        tokens = itertools.islice(reversed(self._trail), 0, None, 2)
        return itertools.chain(map(texts.__getitem__, tokens), self._last.past(texts))

    @property
    def can_end(self) -> bool:
        """Whether the output so far is complete, so that an end token is allowed."""
        return self._steps.machine.can_end(self._state)

    @property
    def is_finished(self) -> bool:
        """Whether an end token has been taken. From then on only end tokens are allowed."""
        return (self._trail[-1] if self._trail else self._last.token) in self._steps.index.end_tokens

    @property
    def was_cut_short(self) -> bool:
        """Whether the token budget has removed a choice that the constraint allows."""
        return False

    def fill_mask(self, row: Ints) -> None:
        """Set bit `i % 32` of `row[i // 32]` if token i is allowed, and clear it if not.

        `row` is a contiguous int32 array of at least `Vocabulary.mask_words`. Words past those are cleared.
        """
        mask = self._state.mask
        if mask is None:
            mask = self._steps.find_mask(self._state)
        else:
            self._steps.hits += 1
        write(row, self._words, mask.row, self._steps.decided(self._step(), mask) if mask.doubtful else mask.ids)

    # The constraint's own mask, which a matcher with a budget does not override.
    fill_mask_without_budget = fill_mask

    def is_budget_slack(self) -> bool:
        """Whether it is certain that no budget removes a token here."""
        return True

    def advance(self, token: int) -> bool:
        """Take a token. Returns False, and changes nothing, if it is not allowed."""
        token, state = operator.index(token), self._state
        # Free text has too many tokens to remember, and most of them change nothing.
        if not (state.is_free_text and 0 <= token < len(self._is_ordinary) and self._is_ordinary[token]):
            after = self._store.tables[MOVES].get(state.serial + SPREAD * token)
            if after is None and (after := self._steps.find_move(state, token, self._past)) is None:
                return False
            self._state = state = after
        self._trail += state, token
        return True

    def forced_bytes(self) -> bytes:
        """The text that must come next, so that a host can write it without running the model.

        It stops before a special token and after 4,096 bytes, and may end inside a character.
        """
        return self._steps.forced(self._step())

    def allows_bytes(self, text: bytes) -> bool:
        """Whether the constraint allows this next, whatever the budget."""
        with Operation(self._store) as op:
            return self._steps.machine.advance(op, self._state, text, self._step().past) is not None

    def position(self) -> tuple[ConstraintStore, Machine, State, Past]:
        """The tables, machine, state and output so far, for code that walks ahead in bytes."""
        return self._store, self._steps.machine, self._state, self._step().past

    def fork(self) -> "Matcher":
        """An independent matcher at the same place, in constant time on average."""
        return Matcher(self._steps, self._step())

    def __copy__(self) -> "Matcher":
        return self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Matcher":
        return self.fork()

    def rollback(self, count: int) -> None:
        """Undo the last `count` tokens."""
        step = self._step()
        if not 0 <= count <= step.count:
            raise ValueError(f"cannot roll back {count} tokens: {step.count} have been taken")
        for _ in range(count):
            step = step.before
        self._last, self._state = step, step.state


def check_rows(rows: Ints, dimensions: int, words: int) -> None:
    is_array = isinstance(rows, ndarray) and rows.dtype == _INT32 and rows.ndim == dimensions
    if not (is_array and rows.flags.c_contiguous and rows.flags.writeable):
        subject, shape = ("row", "one") if dimensions == 1 else ("rows", "two")
        raise TypeError(f"the {subject} must be a writable, contiguous, {shape}-dimensional NumPy array of int32")
    if len(rows) < words:
        raise ValueError(f"the row has {len(rows)} words, and this vocabulary needs {words}")
