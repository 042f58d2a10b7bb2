"""The one-call helper's processor."""

from collections.abc import Iterable, Mapping
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

import enforcer
from _enforcer_shared.streams import Watch
from enforcer.hosting import Answer, Follower, Witness
from enforcer_llama_cpp._host import Call
from enforcer_llama_cpp._processor import ConstraintProcessor
from enforcer_llama_cpp._text import HostText, Scores


class HelpersProcessor(ConstraintProcessor):
    """Runs the caller's processors and bias inside ours, where an exception is not lost, and keeps a witness."""

    watch: Watch | None = None
    _witness: Witness

    def __init__(
        self,
        constraint: object,
        llm: llama_cpp.Llama,
        bias: Mapping[Any, float],
        others: Iterable[Any],
        probabilities: bool,
        **options: Any,
    ) -> None:
        super().__init__(constraint, llm, **options)
        self._others, self._probabilities = list(others), probabilities
        self._bias = {int(token): float(amount) for token, amount in bias.items()}
        for token in self._bias:
            if not 0 <= token < llm.n_vocab():
                raise ValueError(f"logit_bias names token {token}, outside the vocabulary of {llm.n_vocab()}")
        self._scores: Scores | None = None  # of the last step, whose token only the next one brings

    def reported(self, follower: Follower) -> Answer[Any]:
        """No step follows an end token. The host does not say which it was, so the likeliest stands in."""
        if self._scores is not None and self._text is not None and follower.length == self._text.follower.length:
            self._witness.see(max(follower.vocabulary.eos_token_ids, key=self._scores.item), self._scores.view)
        return self._witness.report(follower.answer())

    def _new_text(self, compiled: enforcer.CompiledConstraint, budget: int | None, start: int) -> HostText:
        text = super()._new_text(compiled, budget, start)
        self._witness, self._scores = Witness(text.follower, probabilities=self._probabilities), None
        return text

    def _step(self, ids: NDArray[np.intc], scores: Scores, call: Call | None) -> None:
        for other in self._others:
            scores[:] = other(ids, scores)
        for token, amount in self._bias.items():
            scores[token] += amount
        unmasked = scores.copy()
        super()._step(ids, scores, call)
        if self._scores is not None:
            self._witness.see(int(ids[-1 if call is None else call.length - 1]), self._scores.view)
        self._scores = unmasked
        if self.watch and self._text:
            self.watch(self._text.follower)
