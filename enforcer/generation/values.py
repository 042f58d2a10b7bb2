"""Sees, token by token, where the values of an output begin and end.

It reads only bytes: those of JSON, and of the notations in which models write a call's arguments. Where it misreads
one, a search merely spans more or less than one value.
"""

import enum
from typing import NamedTuple

_WORDS = (b"null", b"true", b"false", b"None", b"True", b"False")
_SPACE, _OPENERS, _CLOSERS = b" \t\r\n", b"{[(", b"}])"


class Phase(enum.Enum):
    BETWEEN = enum.auto()  # punctuation and markup
    KEY = enum.auto()
    DUE = enum.auto()  # a value comes next, after any whitespace
    STRING = enum.auto()
    BARE = enum.auto()  # a number, a word, or text between tags
    TEXT = enum.auto()  # the whole output is one value


class Ending(NamedTuple):
    """How a token ends a value."""

    size: int  # of the token's bytes that belong to the value
    text: bytes  # of the whole value
    is_by_next: bool = False  # the value has no mark of its own to end it, so the next byte does


class Cursor(NamedTuple):
    """A place in an output."""

    phase: Phase
    brackets: bytes = b""  # those that are open
    quote: int = 0  # of the string or key in hand
    text: bytes = b""  # of the value in hand
    is_escaped: bool = False

    @property
    def is_in_value(self) -> bool:
        """Whether a value has begun, and not ended."""
        return self.phase in (Phase.STRING, Phase.BARE, Phase.TEXT)

    @property
    def is_at_value(self) -> bool:
        """Whether a value is due here, or has begun."""
        return self.is_in_value or self.phase is Phase.DUE

    def after(self, data: bytes) -> tuple["Cursor", Ending | None]:
        """The place after a token's bytes, and how they end the first value that they end."""
        if self.phase is Phase.TEXT:
            return self._replace(text=self.text + data), None
        cursor, ending = self, None
        for index, byte in enumerate(data):
            if cursor.phase is Phase.BARE and cursor._is_ended_by(byte):
                ending = ending or Ending(index, cursor.text, is_by_next=True)
                cursor = Cursor(Phase.BETWEEN, cursor.brackets)
            before, cursor = cursor, cursor._after(byte)
            if before.is_in_value and not cursor.is_in_value:
                ending = ending or Ending(index + 1, before.text + bytes([byte]))
        return cursor, ending

    def _is_ended_by(self, byte: int) -> bool:
        return byte in (b"," + _CLOSERS + _SPACE if self.brackets else b"<\n")

    def _after(self, byte: int) -> "Cursor":
        phase, brackets, text = self.phase, self.brackets, self.text + bytes([byte])
        if phase in (Phase.STRING, Phase.KEY):
            if byte == self.quote and not self.is_escaped:
                return Cursor(Phase.BETWEEN, brackets)
            return self._replace(text=text, is_escaped=byte == ord("\\") and not self.is_escaped)
        if phase is Phase.BARE:
            return Cursor(Phase.BETWEEN, brackets) if brackets and text in _WORDS else self._replace(text=text)
        if byte in _SPACE:
            return self
        if byte in _OPENERS:
            return Cursor(Phase.DUE if byte == ord("[") else Phase.BETWEEN, brackets + bytes([byte]))
        if byte in _CLOSERS:
            return Cursor(Phase.BETWEEN, brackets[:-1])
        if byte in b"\"'":
            return Cursor(Phase.STRING if phase is Phase.DUE else Phase.KEY, brackets, byte, bytes([byte]))
        if phase is Phase.DUE and byte != ord("<"):
            return Cursor(Phase.BARE, brackets, text=bytes([byte]))
        leads_to_value = {b"{": b":", b"[": b",", b"(": b"=", b"": b">"}[brackets[-1:]]
        return Cursor(Phase.DUE if byte in leads_to_value else Phase.BETWEEN, brackets)
