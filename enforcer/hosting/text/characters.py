"""Characters that remember their tokens, so that text can be held or dropped without losing track of either."""

import codecs
from collections.abc import Iterable
from typing import NamedTuple


class Character(NamedTuple):
    text: str
    positions: tuple[int, ...]  # of the tokens that gave its bytes


class Decoder:
    """Reads UTF-8 as `bytes.decode(errors="replace")` does, one token at a time."""

    def __init__(self) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self.waiting: tuple[int, ...] = ()  # the tokens of an unfinished character

    def read(self, data: bytes, position: int) -> list[Character]:
        own = (position,)
        if not self.waiting and data.isascii():
            return [Character(text, own) for text in data.decode()]
        found = []
        for byte in data:
            text, is_unfinished = self._utf8.decode(bytes([byte])), bool(self._utf8.getstate()[0])
            if len(text) > 1 or (text and is_unfinished):
                # This byte shows that the earlier ones were no character, and is itself no part of them.
                broken, text = (text, "") if is_unfinished else (text[:-1], text[-1])
                found += [Character(mark, self.waiting) for mark in broken]
                self.waiting = ()
            if position not in self.waiting:
                self.waiting += own
            if text:
                found.append(Character(text, self.waiting))
                self.waiting = ()
        return found

    def flush(self) -> list[Character]:
        positions, self.waiting = self.waiting, ()
        return [Character(mark, positions) for mark in self._utf8.decode(b"", final=True)]


def text_of(characters: Iterable[Character]) -> str:
    return "".join([character.text for character in characters])


def undecided_from(text: str, targets: Iterable[str]) -> int:
    """Find where the longest end of `text` that may grow into a target begins, or its length if none may."""
    earliest = len(text)
    for target in targets:
        start = text.find(target[0], max(0, len(text) - len(target) + 1))
        while 0 <= start < earliest and not target.startswith(text[start:]):
            start = text.find(target[0], start + 1)
        if 0 <= start < earliest:
            earliest = start
    return earliest


def first_match(text: str, targets: Iterable[str]) -> tuple[int, int] | None:
    """The span of the target that is completed first, which cannot depend on how the text arrives."""
    ends = [(start + len(target), start) for target in targets if (start := text.find(target)) >= 0]
    return min(ends)[::-1] if ends else None
