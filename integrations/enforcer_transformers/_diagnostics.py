"""Pair each token that `generate` returned with the logits that it was picked from."""

from collections.abc import Iterator
from typing import Any

import enforcer
from enforcer.hosting import Report, diagnostics, step_of
from enforcer_torch import TorchLogits


def diagnostics_of(output: Any, vocabulary: enforcer.Vocabulary) -> list[Report]:
    """For each sequence that `generate` returned with its logits, the columns up to its end token."""
    reports = []
    for picks in _picks(output):
        ends = (count for count, (token, _) in enumerate(picks, 1) if token in vocabulary.eos_token_ids)
        steps = [step_of(token, TorchLogits(logits)) for token, logits in picks[: next(ends, None)]]
        reports.append(diagnostics(steps, vocabulary))
    return reports


def _picks(output: Any) -> Iterator[list[tuple[int, Any]]]:
    logits = getattr(output, "logits", None)
    if not logits:
        raise ValueError("diagnostics need what `generate` returns with return_dict_in_generate and output_logits set")
    # Beam search says which row each token came from, with -1 past a sequence's end.
    beams = getattr(output, "beam_indices", None)
    length = len(logits) if beams is None else beams.shape[1]
    for index, sequence in enumerate(output.sequences[:, -length:].tolist()):
        rows = [index] * length if beams is None else beams[index].tolist()
        yield [(token, scores[row]) for token, row, scores in zip(sequence, rows, logits, strict=False) if row >= 0]
