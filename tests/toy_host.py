"""A whole host on `enforcer.hosting`: a shared loop that checks drafts and outlives failures, and beam search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer.hosting import Answer, Batch, Follower, read_constraint

Model = Callable[[Sequence[int]], NDArray[np.float64]]  # from an output so far to each token's log-probability
Drafter = Callable[[Sequence[int]], list[int]]


@dataclass
class Request:
    follower: Follower
    errors: list[Exception]
    tokens: list[int] = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        return self.follower.is_finished or self.follower.has_failed

    def result(self) -> Answer[Any]:
        if self.errors:
            raise self.errors[0]
        return self.follower.answer()


class ToyHost:
    def __init__(self, model: Model, vocabulary: enforcer.Vocabulary, drafter: Drafter = lambda tokens: []) -> None:
        self._model, self._vocabulary, self._drafter = model, vocabulary, drafter
        self.running: list[Request] = []

    def submit(self, body: Mapping[str, Any]) -> Request:
        """A bad request raises here, before it can disturb the others."""
        errors: list[Exception] = []
        follower = Follower(
            enforcer.compile(read_constraint(body), self._vocabulary),
            max_tokens=body["max_tokens"],
            stop_tokens=body.get("stop_token_ids", ()),
            on_error=errors.append,
        )
        self.running.append(Request(follower, errors))
        return self.running[-1]

    def step(self) -> None:
        """One pass of the model: a row for each request's next token, and one more after each of its drafts."""
        drafts = [self._drafter(request.tokens) for request in self.running]
        rows = [
            (request, ahead[:count])
            for request, ahead in zip(self.running, drafts, strict=True)
            for count in range(request.follower.count_allowed(ahead) + 1)
        ]
        masks = Batch(request.follower for request, _ in rows).masks(drafts=[ahead for _, ahead in rows])
        picks = self._scores([request.tokens + ahead for request, ahead in rows], masks).argmax(axis=1).tolist()

        starts = [len(request.tokens) for request, _ in rows]
        for (request, ahead), start, token in zip(rows, starts, picks, strict=True):
            # A row counts only if the model itself has picked the drafts before it.
            if request.tokens[start:] == ahead and not request.is_done:
                request.tokens.append(token)
                request.follower.follow([token])
        self.running = [request for request in self.running if not request.is_done]

    def run(self) -> int:
        """Finish every request, and count the passes."""
        passes = 0
        while self.running:
            self.step()
            passes += 1
        return passes

    def beam_search(self, body: Mapping[str, Any], beams: int) -> list[Answer[Any]]:
        """The best first. Rows are copied and reordered at each step, and the batch works out how."""
        compiled = enforcer.compile(read_constraint(body), self._vocabulary)
        batch = Batch([Follower(compiled, max_tokens=body["max_tokens"])], copies=beams)
        outputs = np.empty((beams, 0), np.int64)
        totals = np.array([0.0] + [-np.inf] * (beams - 1))
        for _ in range(body["max_tokens"]):
            scores = self._scores(outputs.tolist(), batch.masks())
            ended = np.array([follower.is_finished for follower in batch.followers])
            scores[ended, self._vocabulary.eos_token_ids[0]] = 0  # padding is free
            scores += totals[:, None]
            best = np.argsort(-scores, axis=None, kind="stable")[:beams]
            parents, tokens = np.divmod(best, scores.shape[1])
            outputs, totals = np.column_stack([outputs[parents], tokens]), scores.ravel()[best]
            batch.follow(outputs)
        return [follower.answer() for follower, total in zip(batch.followers, totals, strict=True) if total > -np.inf]

    def _scores(self, outputs: list[list[int]], masks: NDArray[np.int32]) -> NDArray[np.float64]:
        allowed = np.unpackbits(masks.view(np.uint8), axis=1, count=len(self._vocabulary), bitorder="little")
        return np.where(allowed, [self._model(tokens) for tokens in outputs], -np.inf)
