"""One output, as it is written token by token."""

import dataclasses
import functools
from typing import Any

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.engine.errors import ConstraintError
from enforcer.generation.model import Prompt
from enforcer.generation.sampling import Sampler
from enforcer.hosting import Answer, Follower, Logits
from enforcer.hosting.logits import Mask, allows, mask_of
from enforcer.hosting.steps import Step, probabilities, step_of


class Output:
    """Picks each token within a constraint and a budget, and keeps the record of its steps.

    Args:
        follower: At the start of the output, with the same budget. Without one, any text may come.
        alternatives: How many of the likeliest tokens each step lists. With None, no steps are recorded.
    """

    def __init__(
        self,
        prompt: Prompt,
        vocabulary: Vocabulary,
        sampler: Sampler,
        max_tokens: int,
        follower: Follower | None = None,
        *,
        alternatives: int | None = None,
    ) -> None:
        self.prompt, self.vocabulary, self.sampler, self.max_tokens = prompt, vocabulary, sampler, max_tokens
        self.follower, self._alternatives = follower and follower.fork(), alternatives
        self.tokens: list[int] = []
        self.steps: list[Step] = []
        self.is_done = False
        self.error: ConstraintError | None = None  # of a limit that it met

    @property
    def held(self) -> int:
        """How many of the last tokens may yet be taken back, so that a stream must not show them."""
        longest = max((len(stop.encode()) for stop in self.sampler.stop), default=0)
        return 0 if self.is_done else min(longest, len(self.tokens))

    def take(self, logits: Logits) -> None:
        """Pick the next token. A limit that the constraint meets ends this output alone."""
        try:
            adjusted = self.sampler.adjust(self.tokens, logits)
            token = self._pick(adjusted)
            if self._alternatives is not None:
                self.steps.append(step_of(token, logits, self.follower, adjusted=adjusted, count=self._alternatives))
            if self.follower and not self.follower.accept([token]):
                raise RuntimeError(f"the constraint refused token {token}, which its mask allowed")
            self.tokens.append(token)
            is_stopped = self.sampler.accept(self.tokens, adjusted) or self._cut_at_stop()
            self.is_done = is_stopped or token in self.vocabulary.eos_token_ids or len(self.tokens) >= self.max_tokens
        except ConstraintError as error:
            self.error, self.is_done = error, True
        if self.is_done:
            self.sampler.finish()

    def _pick(self, logits: Logits) -> int:
        """The model first picks as if there were no budget, so an output is what a larger one gives, or says so."""
        follower, words = self.follower, logits.words
        if follower is None:
            return self._pick_from(logits, _every_token(len(self.vocabulary), words))
        token = self._pick_from(logits, follower.mask(words, unhurried=True))
        return token if follower.want(token) else self._pick_from(logits, follower.mask(words))

    def _pick_from(self, logits: Logits, mask: Mask) -> int:
        token = self.sampler.pick(self.tokens, logits, mask)
        if not allows(mask, token):
            logits.check()
            raise RuntimeError(f"the sampler picked token {token}, which the constraint had banned")
        return token

    def _cut_at_stop(self) -> bool:
        """End before a stop string that the last token completes, if the output is complete there."""
        stops = [stop.encode() for stop in self.sampler.stop]
        if not stops or self.follower is None:
            return False
        recent = [self.vocabulary.token_bytes(token) or b"\xff" for token in self.tokens[-max(map(len, stops)) :]]
        text = b"".join(recent)
        starts = (text.find(stop, max(len(text) - len(recent[-1]) - len(stop) + 1, 0)) for stop in stops)
        for start in sorted(start for start in starts if start >= 0):
            count = next(count for count in range(1, len(recent) + 1) if len(b"".join(recent[:-count])) <= start)
            rest, scout = self.vocabulary.spell(text[len(b"".join(recent[:-count])) : start]), self.follower.fork()
            scout.rollback(count)
            if scout.accept(rest) and scout.can_end:
                del self.steps[len(self.tokens) - count + 1 :]
                self.follower, self.tokens[-count:] = scout, rest
                return True
        return False

    def was_cut_short(self, count: int) -> bool:
        """Whether the budget overrode the model in any of the first `count` tokens."""
        noted = self.follower.noted if self.follower else None
        return any(override.cause == "budget" and override.position < count for override in noted or ())

    def answer(self) -> Answer[Any]:
        """The answer to a constrained output that is done. It holds its own error."""
        assert self.follower is not None
        answer = self.follower.answer(raises=False)
        if self.error:
            return Answer(value=None, text=answer.text, is_complete=False, error=self.error)
        if not (self.steps and answer.is_complete):
            return answer
        return dataclasses.replace(answer, probabilities=probabilities(self.steps, self.follower.transcript()))


@functools.lru_cache(maxsize=8)
def _every_token(size: int, words: int) -> Mask:
    """Make the mask of every real token, since a model's head may be padded."""
    return mask_of(range(size), words)
