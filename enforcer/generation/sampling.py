"""Picks each token of an output from its logits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from enforcer.hosting import Logits
from enforcer.hosting.logits import Mask


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """Sampling options, as OpenAI's API and vLLM name them. By default, the likeliest token is taken."""

    temperature: float = 0
    top_k: int = 0
    top_p: float = 1
    min_p: float = 0
    presence_penalty: float = 0
    frequency_penalty: float = 0
    repetition_penalty: float = 1
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None

    def adjusted(self, logits: Logits, seen: Iterable[int], written: Iterable[int]) -> Logits:
        """Apply the bias, the penalty for repeating a token that was `seen`, and those for each that was `written`."""
        repeated = set(seen) if self.repetition_penalty != 1 else set()
        counts = Counter(written if self.presence_penalty or self.frequency_penalty else ())
        if not (tokens := [*{*repeated, *counts, *self.logit_bias}]):
            return logits
        scores = dict(zip(tokens, logits.scores(tokens), strict=True))
        for token in repeated:
            scores[token] *= 1 / self.repetition_penalty if scores[token] > 0 else self.repetition_penalty
        for token, count in counts.items():
            scores[token] -= self.presence_penalty + self.frequency_penalty * count
        for token, bias in self.logit_bias.items():
            scores[token] += bias
        return logits.with_scores(scores)


class Sampler:
    """Picks the tokens of one output. A host with sampling options of its own has a subclass.

    Args:
        choice: Which of a prompt's outputs this is. Under one seed, each has random numbers of its own.
    """

    stop: Sequence[str] = ()  # strings that end the output, and are left out of it, wherever it is complete before them

    def __init__(self, prompt: Sequence[int], sampling: Sampling | None = None, choice: int = 0) -> None:
        self.prompt, self.sampling = prompt, sampling or Sampling()
        seed = None if self.sampling.seed is None else self.sampling.seed % 2**64
        self.random = np.random.Generator(np.random.PCG64(seed).jumped(choice))

    @property
    def is_greedy(self) -> bool:
        """Whether it always picks the likeliest."""
        return self.sampling.temperature < 1e-5

    def adjust(self, output: Sequence[int], logits: Logits) -> Logits:
        """Apply whatever comes before the mask: penalties, biases and the caller's processors."""
        return self.sampling.adjusted(logits, (token for part in (self.prompt, output) for token in part), output)

    def pick(self, output: Sequence[int], logits: Logits, mask: Mask) -> int:
        """Choose one of the tokens that the mask allows, from adjusted logits."""
        given = self.sampling
        if self.is_greedy:
            return logits.best(mask)
        filters = {"top_p": given.top_p, "min_p": given.min_p}
        return logits.draw(mask, self.random.random(), temperature=given.temperature, top_k=given.top_k, **filters)

    def accept(self, output: Sequence[int], logits: Logits) -> bool:
        """Learn that the output's last token stays. `logits` are the latest. True stops the output there."""
        return False

    def finish(self) -> None:
        """Learn that the output is over."""
