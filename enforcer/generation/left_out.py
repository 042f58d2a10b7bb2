"""Gives a probability to each field that an output has left out."""

import bisect
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.hosting.steps import Step
from enforcer.hosting.transcript import Place, Transcript, written
from enforcer.languages.pointers import pointer_to

RIVALS = 8  # of each step's likeliest tokens, which the steps must list
_LAYOUT = re.compile(rb"\s+")


def left_out_probabilities(
    keys: Mapping[str, Sequence[str]], steps: Sequence[Step], transcript: Transcript, vocabulary: Vocabulary
) -> dict[str, float]:
    """By pointer, the chance that the model would not turn towards a key anywhere between its object's members.

    Args:
        keys: By the pointer of each object, the declared keys that it lacks.
    """
    members: dict[str, list[Place]] = {pointer: [] for pointer in keys}
    for place in transcript.places:
        if place.pointer and (parent := place.pointer.rpartition("/")[0]) in members:
            members[parent].append(place)
    chances, text = dict[str, float](), b"".join(transcript.texts)
    for place in (place for place in transcript.places if place.pointer in keys):
        starts = [place.start + 1, *(member.end for member in members[place.pointer])]
        ends = [*(member.start for member in members[place.pointer]), place.end]
        gaps = [[*_turns(text, *span, steps, transcript, vocabulary)] for span in zip(starts, ends, strict=True)]
        for key in keys[place.pointer]:
            name = _LAYOUT.sub(b"", json.dumps(key, ensure_ascii=False).encode(errors="replace"))
            chances[pointer_to(place.pointer, key)] = math.prod(
                max(1 - sum(chance for turn, chance in turns if _agree(turn, b"," + name if index else name)), 0)
                for index, gap in enumerate(gaps)
                for turns in gap
            )
    return chances


def _turns(
    text: bytes, start: int, end: int, steps: Sequence[Step], transcript: Transcript, vocabulary: Vocabulary
) -> Iterator[list[tuple[bytes, float]]]:
    """For each step in a gap between values, the other texts that the gap might have begun with, less their layout."""
    offsets, own = transcript.offsets, _LAYOUT.sub(b"", text[start:end])
    for position in range(bisect.bisect_left(offsets, start) - 1, min(bisect.bisect_left(offsets, end), len(steps))):
        before, turns = text[offsets[position] : start], []
        for token, logprob in steps[position].likeliest:
            other = written(vocabulary, token, position)
            turn = _LAYOUT.sub(b"", text[start : offsets[position]] + other[len(before) :])
            if other.startswith(before) and not _agree(turn, own):
                turns.append((turn, math.exp(logprob)))
        yield turns


def _agree(one: bytes, other: bytes) -> bool:
    return one.startswith(other) or other.startswith(one)
