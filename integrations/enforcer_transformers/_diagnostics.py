"""Pair each token that `generate` returned with the logits that it was picked from."""

from collections.abc import Iterator
from typing import Any

import enforcer
from _enforcer_shared.diagnostics import Step


def steps_of(output: Any, vocabulary: enforcer.Vocabulary) -> Iterator[list[Step]]:
    """For each sequence, up to its end token."""
    logits = getattr(output, "logits", None)
    if not logits:
        raise ValueError("diagnostics need what `generate` returns with return_dict_in_generate and output_logits set")
    # Beam search says which row each token came from, with -1 past a sequence's end.
    beams = getattr(output, "beam_indices", None)
    length = len(logits) if beams is None else beams.shape[1]
    for index, sequence in enumerate(output.sequences[:, -length:].tolist()):
        rows = [index] * length if beams is None else beams[index].tolist()
        steps: list[Step] = []
        for token, row, scores in zip(sequence, rows, logits, strict=False):
            if row < 0 or (steps and steps[-1].token in vocabulary.eos_token_ids):
                break
            steps.append(Step.of(token, scores[row].float().numpy(force=True)))
        yield steps
