"""Puts in an answer's report the values that the constraint, or a check, forced against the model."""

import bisect
import dataclasses
from collections.abc import Mapping
from typing import Any

from enforcer.generation.searcher import Verdict
from enforcer.hosting import Answer
from enforcer.hosting.transcript import Transcript


def with_verdicts(
    answer: Answer[Any], transcript: Transcript, verdicts: Mapping[int, Verdict], refused: Mapping[str, bytes]
) -> Answer[Any]:
    """Add to an answer's `overrides`, `wanted` and `probabilities`.

    Args:
        verdicts: By the length of the output at each value's end.
        refused: By pointer, each value of the first output that a check refused.
    """
    overrides, wanted, chances = dict(answer.overrides or {}), dict[str, str](), answer.probabilities
    leaves, text = transcript.leaves(), b"".join(transcript.texts)
    ends = [place.end for place in leaves]
    for length, verdict in verdicts.items():
        # The last leaf to end within those tokens; or, for a notation whose arguments are one field, the one around.
        stop = transcript.offsets[min(length, len(transcript.texts))]
        index = bisect.bisect_right(ends, stop)
        is_around = index < len(leaves) and leaves[index].start < transcript.offsets[length - 1]
        pointer = leaves[index if is_around else max(index - 1, 0)].pointer
        if chances is not None:
            chances = {**chances, pointer: verdict.probability}
        if verdict.wanted is not None:
            overrides.setdefault(pointer, "constraint")
            wanted[pointer] = verdict.wanted.decode(errors="replace")
    for place in leaves if refused else ():
        if (first := refused.get(place.pointer)) not in (None, text[place.start : place.end]):
            overrides.setdefault(place.pointer, "check")
            wanted[place.pointer] = (first or b"").decode(errors="replace")
    return dataclasses.replace(answer, overrides=overrides, wanted=wanted, probabilities=chances)
