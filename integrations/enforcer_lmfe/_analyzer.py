"""Per-token diagnostics for llama.cpp, which keeps no logits unless it is loaded to keep them all."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer_lmfe._outputs import digest


class Analyzer:
    """Remembers the model's probabilities at each step of the latest output."""

    def __init__(self, vocabulary: enforcer.Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._names = {token: name for name, token in vocabulary.special_tokens.items()}
        self._steps: dict[int, tuple[bytes, NDArray[np.single]]] = {}  # By the number of ids before the step.

    def generate_report_dict(self, output_tokens: Iterable[int]) -> dict[str, list[Any]]:
        """Columns that give, for each generated token, that token and the one that the model wanted.

        Args:
            output_tokens: The ids of the prompt and of the output, such as `llm.eval_tokens`.
        """
        ids = np.fromiter(output_tokens, np.int64)
        steps = {
            length: probabilities
            for length, (key, probabilities) in self._steps.items()
            if length < len(ids) and digest(ids[:length]) == key
        }
        if not steps:
            raise ValueError("these tokens are not the prompt and output of the latest call that used this processor")
        report: dict[str, list[Any]] = {}
        picks = {"generated": ids[list(steps)].tolist(), "leading": [int(step.argmax()) for step in steps.values()]}
        for kind, tokens in picks.items():
            report[f"{kind}_token"] = [self._text(token) for token in tokens]
            report[f"{kind}_token_idx"] = tokens
            report[f"{kind}_score"] = [float(step[token]) for token, step in zip(tokens, steps.values(), strict=True)]
        return report

    def _record(self, ids: NDArray[np.intc], scores: NDArray[np.single], *, is_first: bool) -> None:
        if is_first:
            self._steps.clear()
        weights = np.exp(scores - scores.max())
        self._steps[len(ids)] = digest(ids.astype(np.int64)), weights / weights.sum()

    def _text(self, token: int) -> str:
        return self._names.get(token) or (self._vocabulary.token_bytes(token) or b"").decode(errors="backslashreplace")
