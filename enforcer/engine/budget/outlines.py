"""Endings whose long middle is only referred to, so that measuring one does not take longer the more is owed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

LONGEST_SPELLED = 384  # bytes; a shorter ending is kept whole, and its cost in tokens is exact


class Tally:
    """Adds up any subset of some numbers, with one count of bits for each binary place."""

    def __init__(self, numbers: Sequence[int]) -> None:
        places = range(max(numbers).bit_length())
        self._planes = [int(bytes([48 + (one >> place & 1) for one in reversed(numbers)]), 2) for place in places]

    def total(self, chosen: int) -> int:
        return sum([(chosen & plane).bit_count() << place for place, plane in enumerate(self._planes)])


class Pieces:
    """Texts that an ending may need. Each is spelled in tokens by itself, so their costs add up."""

    def __init__(self, texts: list[bytes]) -> None:
        self.texts, self.lengths = texts, Tally([*map(len, texts)])
        self.nbytes = 500 + 50 * len(texts) + sum(map(len, set(texts)))


class Owed(NamedTuple):
    pieces: Pieces
    chosen: int  # a bit for each, in order


Outline = tuple[Any, ...]  # bytes, and then any number of times an `Owed` and bytes


def lowest(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def length_of(outline: Outline) -> int:
    if len(outline) == 1:
        return len(outline[0])
    return sum(map(len, outline[::2])) + sum([pieces.lengths.total(chosen) for pieces, chosen in outline[1::2]])


def chained(first: Outline, second: Outline) -> Outline:
    return (*first[:-1], first[-1] + second[0], *second[1:])


def opened(outline: Outline) -> Outline:
    """An equal outline that starts with some bytes, unless it is empty."""
    while not outline[0] and len(outline) > 1:
        pieces, chosen = outline[1]
        rest = outline[2:]
        outline = (pieces.texts[lowest(chosen)], Owed(pieces, chosen & chosen - 1), *rest) if chosen else rest
    return outline


def in_full(outline: Outline) -> bytes:
    return b"".join([part if isinstance(part, bytes) else b"".join(_texts(part)) for part in outline])


def _texts(owed: Owed) -> Iterable[bytes]:
    return [text for text, flag in zip(owed.pieces.texts, bin(owed.chosen)[:1:-1], strict=False) if flag == "1"]
