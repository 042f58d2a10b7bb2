"""Compares each token of an output with the one that the model would have picked by itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import enforcer

Report = dict[str, list[Any]]


class Step(NamedTuple):
    """The token that was written and the one that the model rated highest, with its own probabilities for them."""

    token: int
    probability: float
    leader: int
    leader_probability: float

    @classmethod
    def of(cls, token: int, logits: NDArray[np.single]) -> "Step":
        leader = int(logits.argmax())
        weights = np.exp(logits - logits[leader])
        return cls(token, float(weights[token] / weights.sum()), leader, float(1 / weights.sum()))


def report(steps: Sequence[Step], vocabulary: enforcer.Vocabulary) -> Report:
    """In lm-format-enforcer's columns."""
    names = {token: name for name, token in vocabulary.special_tokens.items()}
    columns: Report = {}
    for kind, picks in {"generated": [step[:2] for step in steps], "leading": [step[2:] for step in steps]}.items():
        columns[f"{kind}_token"] = [
            names.get(token) or (vocabulary.token_bytes(token) or b"").decode(errors="backslashreplace")
            for token, _ in picks
        ]
        columns[f"{kind}_token_idx"] = [token for token, _ in picks]
        columns[f"{kind}_score"] = [probability for _, probability in picks]
    return columns
