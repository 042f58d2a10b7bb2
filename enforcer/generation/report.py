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
    overrides, wanted, chances = dict(answer.overrides or {}), dict[str, str](), dict(answer.probabilities or {})
    leaves, text = transcript.leaves(), b"".join(transcript.texts)
    ends = [place.end for place in leaves]
    for length, verdict in verdicts.items():
        # The first leaf that the last token may have ended; or the one around, if a notation's arguments are one field.
        last, stop = (transcript.offsets[min(count, len(transcript.texts))] for count in (length - 1, length))
        index = bisect.bisect_left(ends, last)
        if index < len(leaves) and leaves[index].start < max(stop, 1):
            pointer = leaves[index].pointer
            chances[pointer] = verdict.probability
        else:  # no field, such as a tool's name
            pointer = next((one.pointer for one in reversed(transcript.places) if one.start <= last < one.end), "")
        if verdict.wanted is not None:
            overrides.setdefault(pointer, "constraint")
            wanted[pointer] = verdict.wanted.decode(errors="replace")
    for place in leaves if refused else ():
        if (first := refused.get(place.pointer)) not in (None, text[place.start : place.end]):
            overrides.setdefault(place.pointer, "check")
            wanted[place.pointer] = (first or b"").decode(errors="replace")
    probabilities = None if answer.probabilities is None else chances
    return dataclasses.replace(answer, overrides=overrides, wanted=wanted, probabilities=probabilities)
