"""Cuts a channel's text into pieces, between tokens only, so that each piece is exactly what its tokens spell."""

import re
from collections import deque
from typing import NamedTuple

from enforcer.hosting.text.channels import Channel
from enforcer.hosting.text.characters import Character, text_of

_ABBREVIATIONS = "".join(rf"(?<!\b{word})" for word in ("Mr", "Mrs", "Ms", "Dr", "Prof", "vs", r"e\.g", r"i\.e"))
_FULL_STOP = rf"(?=\.){_ABBREVIATIONS}(?<!^\d)(?<!^\d\d)\."  # nor after the number of an item in a list
_CLOSERS = "\"'”’»)\\]*_」』）"
_SENTENCE_END = re.compile(
    rf"(?:{_FULL_STOP}|[!?…؟।])[{_CLOSERS}]{{0,4}}(?=\s)|[。！？][{_CLOSERS}]{{0,4}}(?=[^。！？{_CLOSERS}])|\S(?=\r?\n)",
    re.MULTILINE,
)
_LONGEST_END = 6  # with the character that confirms it
_CONTEXT = 12  # an end, and what it looks back at


class Piece(NamedTuple):
    """Some text of one channel, and the tokens that made it, counted from 0 in the order they were pushed."""

    channel: Channel
    text: str
    positions: tuple[int, ...]


class Cutter:
    def __init__(self, *, sentences: bool) -> None:
        self.channel: Channel = "content"
        self._by_sentence = sentences
        self._held: list[Character] = []
        self._ends: deque[int] = deque()  # of sentences, in `_held`
        self._context = ""
        self._last_position = -1

    @property
    def passes_tokens(self) -> bool:
        """Whether the next token's whole characters would be a piece."""
        return not self._held and not self._by_sentence

    def add(self, characters: list[Character]) -> None:
        self._held += characters
        if self._by_sentence and characters:
            text = self._context + text_of(characters)
            for found in _SENTENCE_END.finditer(text, max(0, len(self._context) - _LONGEST_END)):
                if (end := len(self._held) - len(text) + found.end()) > 0:  # or it has been cut at already
                    self._ends.append(end)
            self._context = text[-_CONTEXT:]

    def cut(self, unfinished: int) -> list[Piece]:
        """The pieces that are ready, given the first token that still has text to come."""
        if not self._by_sentence or self.channel == "tool_call":
            count = len(self._held)
            while count and not self._is_between_tokens(count, unfinished):
                count -= 1
            return self._take(count)
        pieces = []
        while self._ends:
            places = range(self._ends[0], len(self._held) + 1)
            count = next((place for place in places if self._is_between_tokens(place, unfinished)), 0)
            if not count:
                break
            pieces += self._take(count)
        return pieces

    def flush(self, unfinished: int) -> list[Piece]:
        pieces = self.cut(unfinished) + self._take(len(self._held))
        self._context = ""
        return pieces

    def _is_between_tokens(self, place: int, unfinished: int) -> bool:
        following = self._held[place].positions[0] if place < len(self._held) else unfinished
        return self._held[place - 1].positions[-1] < following

    def _take(self, count: int) -> list[Piece]:
        taken, self._held = self._held[:count], self._held[count:]
        self._ends = deque(end - count for end in self._ends if end > count)
        if not taken:
            return []
        # A token with text in two channels has gone with the first.
        positions = sorted({p for character in taken for p in character.positions if p > self._last_position})
        self._last_position = taken[-1].positions[-1]
        return [Piece(self.channel, text_of(taken), tuple(positions))]
