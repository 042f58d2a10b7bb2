"""Drafts from a second, smaller model."""

from collections.abc import Sequence

from enforcer.generation.model import Model, Read
from enforcer.generation.output import Output
from enforcer.hosting.drafter import Guess


class Assistant:
    """Guesses `count` tokens of an output at a time: the likeliest that its constraint allows."""

    def __init__(self, model: Model, count: int, output: Output) -> None:
        self._model, self._count, self._output = model, count, output

    def guess(self, output: Sequence[int]) -> list[Guess]:
        """The next tokens after the output as it stands, but no end token."""
        if self._output.prompt.images:  # they were prepared for the other model
            return []
        follower, draft = self._output.follower and self._output.follower.fork(), list[int]()
        if follower:
            follower.follow(output[follower.length :])
        while len(draft) < self._count:
            ((logits,),) = self._model.read([Read(self._output.prompt, [*output, *draft])])
            token = logits.best(follower.mask(logits.words) if follower else None)
            if token in self._output.vocabulary.eos_token_ids or (follower and not follower.accept([token])):
                break
            draft.append(token)
        return [Guess(token, 1.0) for token in draft]
