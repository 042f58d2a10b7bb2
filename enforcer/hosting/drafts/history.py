"""The prompt and the output as one text, in which to look for what came after the same words before."""

import re
from typing import NamedTuple

_LENGTHS = (48, 24, 12, 8, 5, 3)
_NEXT_WORD = re.compile(rb"\xff\d+;|[ \t]*(?:[\w\x80-\xfe]{1,40}|\s{1,40}|[^\xff])")


class Match(NamedTuple):
    end: int  # of the earlier occurrence
    length: int  # in bytes, at least


class History:
    """Guesses are added to it too, and then cut off again. Letter case does not count in a search."""

    def __init__(self, prompt: bytes) -> None:
        self.text, self._folded, self.start = bytearray(prompt), bytearray(prompt.lower()), len(prompt)

    def add(self, data: bytes) -> None:
        self.text += data
        self._folded += data.lower()

    def cut(self, length: int) -> None:
        del self.text[length:], self._folded[length:]

    def recent(self, size: int) -> bytes:
        """The end of the output."""
        return bytes(self.text[max(self.start, len(self.text) - size) :])

    def longest_match(self) -> Match | None:
        """The latest place that ends as the output does, for as many bytes as any does."""
        text, found = self._folded, None
        for length in reversed(_LENGTHS):
            if length > len(text) - self.start:
                break
            start = text.rfind(text[-length:], 0, found.end if found else len(text) - 1)
            if start < 0:
                break
            found = Match(start + length, length)
        return found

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
