"""Chooses each token: by the request's sampling fields, and within its constraint."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer.hosting import Follower
from enforcer_server._backend import Logits
from enforcer_server._requests import Request


class Sampler:
    def __init__(self, request: Request, prompt: list[int], choice: int = 0) -> None:
        self._request = request
        seed = None if request.seed is None else request.seed % 2**64
        self._random = np.random.Generator(np.random.PCG64(seed).jumped(choice))
        self._seen = set(prompt)
        self._written: Counter[int] = Counter()

    def record(self, token: int) -> None:
        self._seen.add(token)
        self._written[token] += 1

    def pick(self, logits: Logits, allowed: NDArray[np.intp]) -> int:
        """One of `allowed`. The filters see only those, so that they cannot leave nothing."""
        request = self._request
        scores = self._adjusted(logits)[allowed]
        if request.temperature < 1e-5:
            return int(allowed[scores.argmax()])
        weights = np.exp((scores - scores.max()) / request.temperature)
        kept = np.flatnonzero(weights >= request.min_p)
        if request.top_k > 0 or request.top_p < 1:
            kept = kept[np.argsort(-weights[kept], kind="stable")][: request.top_k if request.top_k > 0 else None]
            totals = weights[kept].cumsum()
            kept = kept[: np.searchsorted(totals, request.top_p * totals[-1]) + 1]
        return int(allowed[self._random.choice(kept, p=weights[kept] / weights[kept].sum())])

    def _adjusted(self, logits: Logits) -> NDArray[np.float64]:
        request, scores = self._request, logits.astype(np.float64)
        if (penalty := request.repetition_penalty) != 1:
            seen = list(self._seen)
            scores[seen] *= np.where(scores[seen] > 0, 1 / penalty, penalty)
        if request.presence_penalty or request.frequency_penalty:
            counts = np.array(list(self._written.values()))
            scores[list(self._written)] -= request.presence_penalty + request.frequency_penalty * counts
        scores[list(request.logit_bias)] += list(request.logit_bias.values())
        return scores


class Guide:
    """Picks within a constraint and a budget.

    The model first picks as if there were no budget. `was_cut_short` would also count tokens that it never
    wanted, and OpenAI's `parse()` throws away any reply whose finish_reason is "length".
    """

    def __init__(self, compiled: enforcer.CompiledConstraint, max_tokens: int, *, end_loops: bool) -> None:
        self._unhurried = Follower(compiled, end_loops=end_loops)
        self._budgeted = Follower(compiled, max_tokens=max_tokens, end_loops=end_loops)
        self.was_hurried = False

    @property
    def follower(self) -> Follower:
        """Where the reply stands, with its budget."""
        return self._budgeted

    def pick(self, sampler: Sampler, logits: Logits) -> int:
        token = sampler.pick(logits, np.flatnonzero(self._unhurried.allowed()))
        if not self._budgeted.count_allowed([token]):
            self.was_hurried = True
            token = sampler.pick(logits, np.flatnonzero(self._budgeted.allowed()))
        if not (self._budgeted.accept([token]) and self._unhurried.accept([token])):
            raise RuntimeError(f"the constraint refused token {token}, which its mask allowed")
        return token
