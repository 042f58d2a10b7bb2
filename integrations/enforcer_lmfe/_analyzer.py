"""Per-token diagnostics for llama.cpp, which keeps no logits unless it is loaded to keep them all."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer.hosting import Logits, Report, diagnostics, step_of
from enforcer_lmfe._sequences import digest


class Analyzer:
    """Remembers the model's logits at each step of the latest output."""

    def __init__(self, vocabulary: enforcer.Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._steps: dict[int, tuple[bytes, NDArray[np.single]]] = {}  # By the number of ids before the step.

    def generate_report_dict(self, output_tokens: Iterable[int]) -> Report:
        """Columns that give, for each generated token, that token and the one that the model wanted.

        Args:
            output_tokens: The ids of the prompt and of the output, such as `llm.eval_tokens`.
        """
        ids = np.fromiter(output_tokens, np.int64)
        steps = [
            step_of(int(ids[length]), Logits(logits))
            for length, (key, logits) in self._steps.items()
            if length < len(ids) and digest(ids[:length]) == key
        ]
        if not steps:
            raise ValueError("these tokens are not the prompt and output of the latest call that used this processor")
        return diagnostics(steps, self._vocabulary)

    def _record(self, ids: NDArray[np.intc], scores: NDArray[np.single], *, is_first: bool) -> None:
        if is_first:
            self._steps.clear()
        self._steps[len(ids)] = digest(ids.astype(np.int64)), scores.copy()
