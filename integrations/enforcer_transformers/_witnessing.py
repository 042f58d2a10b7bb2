"""The one-call helper's processor, which also shows each output's witness what the model wanted."""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from _enforcer_shared.streams import Watch
from enforcer.hosting import Answer, Witness
from enforcer_transformers._diagnostics import picks_of
from enforcer_transformers._processor import ConstraintProcessor


class WitnessedProcessor(ConstraintProcessor):
    """For one `generate` call. If it `is_live`, each call to it is the next step of the same rows."""

    def __init__(
        self, *arguments: Any, is_live: bool, probabilities: bool, watch: Watch | None, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self.is_live, self._probabilities, self._watch = is_live, probabilities, watch
        self._witnesses: list[Witness] = []
        self._scores: torch.Tensor | None = None  # of the last step, whose tokens only the next one brings

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        masked = super().__call__(input_ids, scores)
        if self.is_live and input_ids.shape[1] >= self._used().start:
            self._see(self._used().batch._outputs[:, -1:].ravel().tolist())
            self._scores = scores
            if self._watch:
                self._watch(*self._used().batch.followers)
        return masked

    def reported(self, output: Any) -> list[Answer[Any]]:
        """From what `generate` returned. Unless it is live, only that output's logits can give a report."""
        sequences = getattr(output, "sequences", output)
        answers = [follower.answer(raises=False) for follower in self._replay(sequences)]
        if self.is_live:
            self._see(sequences[:, -1].tolist())
        elif getattr(output, "logits", None):
            self._begin()
            for witness, picks in zip(self._witnesses, picks_of(output, self._used().start), strict=True):
                for token, logits in picks:
                    witness.see(token, functools.partial(_on_host, logits))
        return [one.report(answer) for one, answer in zip(self._witnesses, answers, strict=False)] or answers

    def _begin(self) -> None:
        _, vocabulary, _, budget, *_ = self._used()
        followers = self._new_batch(vocabulary, len(self._constraints), budget).followers
        self._witnesses = [Witness(follower, probabilities=self._probabilities) for follower in followers]

    def _see(self, tokens: list[int]) -> None:
        if self._scores is None:
            return self._begin()
        for row, (witness, token) in enumerate(zip(self._witnesses, tokens, strict=True)):
            witness.see(token, functools.partial(_on_host, self._scores, row))


def _on_host(logits: torch.Tensor, *index: int) -> NDArray[np.float32]:
    return logits[index].float().numpy(force=True)
