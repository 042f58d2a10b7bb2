"""Compare each token of an output with the one that the model would have picked by itself."""

from typing import Any

import torch

import enforcer

Report = dict[str, list[Any]]


def diagnose(output: Any, vocabulary: enforcer.Vocabulary) -> list[Report]:
    """A report for each sequence of what `generate` returned, up to its end token."""
    logits = getattr(output, "logits", None)
    if not logits:
        raise ValueError("diagnostics need what `generate` returns with return_dict_in_generate and output_logits set")
    # Beam search says which row each token came from, with -1 past a sequence's end.
    beams = getattr(output, "beam_indices", None)
    steps = len(logits) if beams is None else beams.shape[1]
    reports = []
    for index, sequence in enumerate(output.sequences[:, -steps:].tolist()):
        rows = [index] * steps if beams is None else beams[index].tolist()
        picks = []
        for token, row, step in zip(sequence, rows, logits, strict=False):
            if row < 0:
                break
            probabilities = torch.softmax(step[row].float(), dim=-1)
            leader = int(probabilities.argmax())
            picks.append(
                {"generated": (token, probabilities[token].item()), "leading": (leader, probabilities[leader].item())}
            )
            if token in vocabulary.eos_token_ids:
                break
        reports.append(_columns(picks, vocabulary))
    return reports


def _columns(picks: list[dict[str, tuple[int, float]]], vocabulary: enforcer.Vocabulary) -> Report:
    names = {token: name for name, token in vocabulary.special_tokens.items()}
    report: Report = {}
    for kind in ("generated", "leading"):
        tokens = [pick[kind][0] for pick in picks]
        report[f"{kind}_token"] = [
            names.get(token) or (vocabulary.token_bytes(token) or b"").decode(errors="backslashreplace")
            for token in tokens
        ]
        report[f"{kind}_token_idx"] = tokens
        report[f"{kind}_score"] = [pick[kind][1] for pick in picks]
    return report
