"""Proposes an output's next tokens, so that a model can check several in one pass."""

import contextlib
import itertools
import operator
from collections.abc import Callable, Sequence

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.errors import ConstraintError
from enforcer.hosting.drafts.proposing import Guess, Proposer
from enforcer.hosting.follower import Follower

__all__ = ["Drafter", "Guess", "usual_cost", "worthwhile"]


def usual_cost(width: int) -> float:
    """What a draft of this many tokens adds to a pass, in plain passes of torch on a CPU."""
    return 0.35 + 0.06 * width if width else 0


def worthwhile(chances: Sequence[float], cost: Callable[[int], float]) -> int:
    """How many tokens of a draft save the most, given the chance that each is kept."""
    gains = [0, *(saved - cost(width) for width, saved in enumerate(itertools.accumulate(chances), 1))]
    return gains.index(max(gains))


class Drafter:
    """Drafts for one output, from its constraint, its prompt and itself. Use it from one thread at a time.

    Args:
        prompt: The ids before the output.
        follower: At the start of the output; it is not changed. Without one, any text may come.
        most: The most tokens in a draft.
    """

    def __init__(
        self, vocabulary: Vocabulary, prompt: Sequence[int], follower: Follower | None = None, *, most: int = 24
    ) -> None:
        if operator.index(most) < 1:
            raise ValueError(f"most must be at least 1, not {most}")
        if follower is not None and (follower.length or follower.vocabulary is not vocabulary):
            raise ValueError("the follower must have the same vocabulary, and be at the start of its output")
        self._follower, self._most = follower and follower.fork(), most
        self._proposer, self._output = Proposer(vocabulary, list(map(int, prompt))), list[int]()

    def propose(self, output: Sequence[int]) -> list[int]:
        """The guesses that would usually pay for a wider pass, which may be none."""
        guesses = self.guess(output)
        return [guess.token for guess in guesses[: worthwhile([guess.chance for guess in guesses], usual_cost)]]

    def guess(self, output: Sequence[int]) -> list[Guess]:
        """Guess allowed tokens after `output`, but no end token, each with the chance that it is kept.

        It learns from each output how much of its last guess was right.
        """
        output, known, follower = list(output), len(self._output), self._follower
        if output[:known] != self._output:
            pairs = enumerate(zip(output, self._output, strict=False))
            known = next((index for index, (new, old) in pairs if new != old), len(output))
            self._proposer.take_back(self._output[known:])
        self._output, added = output, list(map(int, output[known:]))
        self._proposer.follow(added)
        if follower is None:
            return self._proposer.propose(None, self._most)
        follower.follow(added, start=known)
        if follower.is_finished or follower.has_failed or follower.refused is not None:
            return []
        with contextlib.suppress(ConstraintError):  # a guess may go past a limit that the output never meets
            draft = self._proposer.propose(follower._matcher, self._most)
            scout = follower._matcher.fork()
            ends = follower.end_tokens
            return list(itertools.takewhile(lambda one: one.token not in ends and scout.advance(one.token), draft))
        return []
