"""Records an output that a host's own loop writes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from enforcer.hosting.answer import Answer
from enforcer.hosting.follower import Follower
from enforcer.hosting.logits import Logits
from enforcer.hosting.steps import Step, probabilities, step_of


class Witness:
    """Records each token of one output with the logits that it was picked from, at the time or afterwards.

    Args:
        follower: At the start of the output, with its budget and its guard. It is not changed.
        probabilities: Whether to find them, which reads the logits at every step.
    """

    def __init__(self, follower: Follower, *, probabilities: bool = True) -> None:
        if follower.length:
            raise ValueError("the follower must be at the start of its output")
        self._follower = follower.fork()
        self._steps: list[Step] | None = [] if probabilities else None

    def see(self, token: int, logits: Callable[[], Logits | ArrayLike]) -> None:
        """Take the next token. `logits` is called only if they are needed, so that they may stay on a device."""
        follower, row = self._follower, functools.cache(lambda: _as_logits(logits()))
        if not follower.is_finished and follower.count_allowed([token]):  # the padding after a stop is no pick
            follower.watch(row)
            if self._steps is not None:
                self._steps.append(step_of(token, row(), follower))
        follower.follow([token])

    def report(self, answer: Answer[Any]) -> Answer[Any]:
        """The answer to this output, with its `overrides` and `probabilities`."""
        if not answer.is_complete:
            return answer
        chances = probabilities(self._steps, self._follower.transcript()) if self._steps else None
        return dataclasses.replace(answer, overrides=self._follower.overrides() or {}, probabilities=chances)


def _as_logits(row: Logits | ArrayLike) -> Logits:
    return row if isinstance(row, Logits) else Logits(np.asarray(row, np.float32))
