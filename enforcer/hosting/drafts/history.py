"""The prompt and the output as one text, in which to look for what came after the same words before."""

# mypyc: hosting

import re
from collections import deque
from typing import NamedTuple

_LENGTHS = (3, 5, 8, 12, 24, 48)  # of a match
_USUAL, _NEAR = 12, 1000  # a match of this length within so many bytes saves the search for shorter ones
_RECENT = 600  # bytes of the output that layout and values are read from
_MOST_SKELETONS = 64
_STRING = re.compile(rb'"(?:[^"\\\n]|\\.)*+"')
_NEXT_WORD = re.compile(rb"\xff\d+;|[ \t]*(?:[\w\x80-\xfe]{1,40}|\s{1,40}|[^\xff])")


class Match(NamedTuple):
    end: int  # of the earlier occurrence
    length: int  # in bytes, at least


class History:
    """Guesses are added to it too, and then cut off again. Letter case does not count in a search."""

    def __init__(self, prompt: bytes) -> None:
        self.text, self._folded, self.start = bytearray(prompt), bytearray(prompt.lower()), len(prompt)
        self._skeletons: deque[tuple[int, bytes]] = deque(maxlen=_MOST_SKELETONS)  # each with its place

    def add(self, data: bytes) -> None:
        self.text += data
        self._folded += data.lower()

    def cut(self, length: int) -> None:
        del self.text[length:], self._folded[length:]
        while self._skeletons and self._skeletons[-1][0] > length:
            self._skeletons.pop()

    def recent(self, size: int = _RECENT) -> bytes:
        """The end of the output."""
        return bytes(self.text[max(self.start, len(self.text) - size) :])

    def skeleton(self) -> bytes:
        """The end of the output with its strings emptied. Ask only between values, since it reads on from there."""
        place, known = self._skeletons[-1] if self._skeletons else (self.start, b"")
        if place < len(self.text):
            new = self.text[max(place, len(self.text) - _RECENT) :]
            known = (known + _STRING.sub(b'""', new))[-_RECENT:]
            self._skeletons.append((len(self.text), known))
        return known

    def longest_match(self) -> Match | None:
        """The latest place that ends as the output does, for as many bytes as any does."""
        text = self._folded
        written, end, matched = len(text) - self.start, len(text) - 1, 0
        if written >= _USUAL and (start := text.rfind(text[-_USUAL:], -_NEAR, end)) >= 0:
            end, matched = start + _USUAL, _USUAL
        for length in _LENGTHS:
            if length <= matched:
                continue
            if length > written or (start := text.rfind(text[-length:], 0, end)) < 0:
                break
            end, matched = start + length, length
        return Match(end, matched) if matched else None

    def mention(self, words: bytes, before: int | None = None) -> Match | None:
        """The latest place, in the prompt by default, where these open at the start of a word."""
        text, words, stop = self._folded, words.lower(), self.start if before is None else before
        for _ in range(20):
            start = text.rfind(words, 0, stop)
            if start <= 0 or not (words[:1].isalnum() and text[start - 1 : start].isalnum()):
                return None if start < 0 else Match(start + len(words), len(words))
            stop = start + len(words) - 1
        return None

    def word_at(self, offset: int) -> bytes:
        """The word at an offset, with the spaces before it."""
        found = _NEXT_WORD.match(self.text, offset)
        return bytes(found[0]) if found else b""
