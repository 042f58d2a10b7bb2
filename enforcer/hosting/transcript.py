"""Lines an output's tokens up with the values that they spell."""

import functools
import itertools
import os
from collections.abc import Sequence
from typing import NamedTuple

from enforcer.constraints.base import Constraint
from enforcer.constraints.vocabulary import Vocabulary
from enforcer.hosting.answer import Cause

AFTER_NUMBER = b",]} \t\r\n"
NUMBER_ENDS = tuple(bytes([byte]) for byte in AFTER_NUMBER)


class Override(NamedTuple):
    """A step at which the model's own pick was taken away."""

    position: int  # among the output's tokens
    wanted: int
    cause: Cause
    ahead: int = 0  # for the loop guard, the bytes of the open item that were still to come


class Place(NamedTuple):
    """The span of a value in the output, in bytes."""

    start: int
    end: int
    pointer: str
    is_bare: bool  # it has no quote or bracket, so what follows ends it


def written(vocabulary: Vocabulary, token: int, position: int) -> bytes:
    """What a token adds to the text at a position in the output."""
    text = vocabulary.token_bytes(token) or vocabulary.decode([token], keep_special=True).encode()
    return text.removeprefix(b" ") if vocabulary.dummy_prefix and not position else text


class Transcript:
    """The tokens of a complete output. `offsets` has each one's place in the text's bytes, and then their end."""

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary, tokens: Sequence[int]) -> None:
        self._constraint, self._vocabulary = constraint, vocabulary
        self.texts = [written(vocabulary, token, position) for position, token in enumerate(tokens)]
        self.offsets = [0, *itertools.accumulate(map(len, self.texts))]

    @functools.cached_property
    def places(self) -> list[Place]:
        """The place of each value, which comes before those inside it."""
        text = b"".join(self.texts).decode(errors="replace")
        offsets = [0, *itertools.accumulate(len(character.encode()) for character in text)]
        return [
            Place(offsets[start], offsets[end], pointer, not text.endswith(('"', "]", "}"), start, end))
            for pointer, (start, end) in self._constraint.places(text).items()
        ]

    def leaves(self) -> list[Place]:
        """The values that hold no others."""
        parents = {place.pointer.rpartition("/")[0] for place in self.places if place.pointer}
        return [place for place in self.places if place.pointer not in parents]

    def pointer_of(self, override: Override) -> str:
        """The innermost value in which the output parts from what the model wanted."""
        position = override.position
        offset, would_go_on = self.offsets[position] + override.ahead, False
        if override.cause != "loop":
            wanted = written(self._vocabulary, override.wanted, position)
            same = len(os.path.commonprefix([wanted, b"".join(self.texts[position : position + 1])]))  # noqa: RUF071
            offset, would_go_on = offset + same, wanted[same : same + 1] not in AFTER_NUMBER
        for place in reversed(self.places):
            if place.start <= offset < place.end or (offset == place.end and would_go_on and place.is_bare):
                return place.pointer
        return ""
