"""Proposes an output's next tokens, so that a model can check several in one pass."""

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
    best, best_gain, saved = 0, 0.0, 0.0
    for width, chance in enumerate(chances, 1):
        saved += chance
        if (gain := saved - cost(width)) > best_gain:
            best, best_gain = width, gain
    return best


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
        self._follower, self._most = follower and follower.fork(), operator.index(most)
        self._proposer, self._output = Proposer(vocabulary, list(map(int, prompt))), list[int]()

    def propose(self, output: Sequence[int]) -> list[int]:
        """The guesses that would usually pay for a wider pass, which may be none."""
        tokens, chances = self._guess(output)
        width = worthwhile(chances, usual_cost)
        if width and (allowed := self._count_allowed(tokens[:width])) < width:
            width = worthwhile(chances[:allowed], usual_cost)
        return tokens[:width]

    def guess(self, output: Sequence[int]) -> list[Guess]:
        """Guess allowed tokens after `output`, but no end token, each with the chance that it is kept.

        It learns from each output how much of its last guess was right.
        """
        tokens, chances = self._guess(output)
        return list(map(Guess, tokens[: self._count_allowed(tokens)], chances))

    def _guess(self, output: Sequence[int]) -> tuple[list[int], list[float]]:
        output, known, follower = output if type(output) is list else list(output), len(self._output), self._follower
        self._output += output[known:]  # so that the two are compared with no copy
        if self._output != output:
            del self._output[known:]
            pairs = enumerate(zip(output, self._output, strict=False))
            known = next((index for index, (new, old) in pairs if new != old), len(output))
            self._proposer.take_back(list(map(int, self._output[known:])))
            self._output[known:] = output[known:]
        added = list(map(int, output[known:]))
        self._proposer.follow(added)
        if follower is None:
            return self._proposer.propose(None, self._most)
        follower.follow(added, start=known)
        if follower.is_finished or follower.has_failed or follower.refused is not None:
            return [], []
        try:
            return self._proposer.propose(follower._matcher, self._most)
        except ConstraintError:  # a guess may go past a limit that the output never meets
            return [], []

    def _count_allowed(self, tokens: list[int]) -> int:
        """How many guesses come before an end token, or one that the budget or the constraint refuses."""
        if self._follower is None:
            return len(tokens)
        scout, ends = self._follower._matcher.fork(), self._follower.end_tokens
        try:
            for count, token in enumerate(tokens):
                if token in ends or not scout.advance(token):
                    return count
        except ConstraintError:
            return 0
        return len(tokens)
