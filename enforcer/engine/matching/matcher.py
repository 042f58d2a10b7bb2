"""One output in progress."""

# mypyc: machine

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Final, SupportsIndex

import numpy as np
from numpy import ndarray  # a module with `__getattr__` is slow to look into

from enforcer.engine.kernels.rows import write
from enforcer.engine.matching.machine import Machine, Past, State
from enforcer.engine.matching.steps import Step, Steps
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore

_INT32: Final = np.dtype(np.int32)


class Matcher:
    """Says which tokens may come next. Get one from `CompiledConstraint.matcher`; use it from one thread at a time."""

    def __init__(self, steps: Steps, last: Step) -> None:
        self._steps, self._store, self._words = steps, steps.store, steps.words
        self._last, self._state = last, last.state
        # Each state since `_last`, and the token that led to it: most never need to be made into steps.
        self._states: list[State] = []
        self._tokens: list[int] = []

    def _step(self) -> Step:
        if self._tokens:
            for index, token in enumerate(self._tokens):
                self._last = Step(self._states[index], token, self._last)
            self._states, self._tokens = [], []
        return self._last

    def _past(self, texts: Sequence[bytes]) -> Iterator[bytes]:
        for token in reversed(self._tokens):
            yield texts[token]
        yield from self._last.past(texts)

    @property
    def can_end(self) -> bool:
        """Whether the output so far is complete, so that an end token is allowed."""
        return self._steps.machine.can_end(self._state)

    @property
    def is_finished(self) -> bool:
        """Whether an end token has been taken. From then on only end tokens are allowed."""
        return (self._tokens[-1] if self._tokens else self._last.token) in self._steps.index.end_tokens

    @property
    def was_cut_short(self) -> bool:
        """Whether the token budget has removed a choice that the constraint allows."""
        return False

    def fill_mask(self, row: Ints) -> None:
        """Set bit `i % 32` of `row[i // 32]` if token i is allowed, and clear it if not.

        `row` is a contiguous int32 array of at least `Vocabulary.mask_words`. Words past those are cleared.
        """
        self.fill_mask_without_budget(row)

    def fill_mask_without_budget(self, row: Ints) -> None:
        """Write the constraint's own mask, whatever the budget."""
        mask = self._state.mask
        if mask is None:
            mask = self._steps.find_mask(self._state)
        else:
            self._steps.hits += 1
        ids = mask.ids if mask.doubtful is None else self._steps.decided(self._step(), mask)
        write(row, self._words, mask.row, ids)

    def is_budget_slack(self) -> bool:
        """Whether it is certain that no budget removes a token here."""
        return True

    def advance(self, token: SupportsIndex) -> bool:
        """Take a token. Returns False, and changes nothing, if it is not allowed."""
        steps, number = self._steps, as_int(token)
        state = steps.known_move(self._state, number) or steps.find_move(self._state, number, self._past)
        if state is None:
            return False
        self._state = state
        self._states.append(state)
        self._tokens.append(number)
        return True

    def forced_bytes(self) -> bytes:
        """The text that must come next, so that a host can write it without running the model.

        It stops before a special token and after 4,096 bytes, and may end inside a character.
        """
        return self._steps.forced(self._step())

    def allows_bytes(self, text: bytes | bytearray) -> bool:
        """Whether the constraint allows this next, whatever the budget."""
        with Operation(self._store) as op:
            return self._steps.machine.advance(op, self._state, bytes(memoryview(text)), self._step().past) is not None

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

    def rollback(self, count: SupportsIndex) -> None:
        """Undo the last `count` tokens."""
        step, wanted = self._step(), as_int(count)
        if not 0 <= wanted <= step.count:
            raise ValueError(f"cannot roll back {wanted} tokens: {step.count} have been taken")
        for _ in range(wanted):
            step = step.before
        self._last, self._state = step, step.state


def as_int(number: SupportsIndex) -> int:
    """Take NumPy's integers too, which compiled code refuses as an `int`."""
    return number if isinstance(number, int) else operator.index(number)


def check_rows(rows: Ints, dimensions: int, words: int) -> None:
    is_array = isinstance(rows, ndarray) and rows.dtype == _INT32 and rows.ndim == dimensions
    if not (is_array and rows.flags.c_contiguous and rows.flags.writeable):
        subject, shape = ("row", "one") if dimensions == 1 else ("rows", "two")
        raise TypeError(f"the {subject} must be a writable, contiguous, {shape}-dimensional NumPy array of int32")
    if len(rows) < words:
        raise ValueError(f"the row has {len(rows)} words, and this vocabulary needs {words}")
