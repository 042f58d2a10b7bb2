"""Pair each token that `generate` returned with the logits that it was picked from."""

from collections.abc import Iterator
from typing import Any

import torch

import enforcer
from _enforcer_shared.diagnostics import Step


def steps_of(output: Any, vocabulary: enforcer.Vocabulary) -> Iterator[list[Step]]:
    """For each sequence, up to its end token."""
    for picks in picks_of(output):
        steps: list[Step] = []
        for token, logits in picks:
            steps.append(Step.of(token, logits.float().numpy(force=True)))
            if token in vocabulary.eos_token_ids:
                break
        yield steps


def picks_of(output: Any, start: int = 0) -> Iterator[list[tuple[int, torch.Tensor]]]:
    """For each sequence, its generated tokens from column `start` on."""
    logits = getattr(output, "logits", None)
    if not logits:
        raise ValueError("diagnostics need what `generate` returns with return_dict_in_generate and output_logits set")
    # Beam search says which row each token came from, with -1 past a sequence's end.
    beams = getattr(output, "beam_indices", None)
    length = len(logits) if beams is None else beams.shape[1]
    skipped = max(start + length - output.sequences.shape[1], 0)
    for index, sequence in enumerate(output.sequences[:, -length:].tolist()):
        rows = [index] * length if beams is None else beams[index].tolist()
        picks = zip(sequence, rows, logits, strict=False)
        yield [(token, scores[row]) for token, row, scores in picks if row >= 0][skipped:]
