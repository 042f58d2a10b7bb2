"""Markers as plain strings, in which one character stands for each special token."""

from enforcer.styles import marker_pieces
from enforcer.vocabulary.vocabulary import Vocabulary

_FIRST_STAND_IN = 0xD800  # decoding never gives a surrogate, so no text can pass for a special token


class Markers:
    """The markers of one stream. One that is not in use is empty."""

    def __init__(self, vocabulary: Vocabulary, opening: str, closing: str, call: str) -> None:
        self._vocabulary = vocabulary
        self.stand_ins: dict[int, str] = {}  # by token
        self.names: dict[str, str] = {}  # by stand-in
        self.opening, self.closing, self.call = map(self._spell, (opening, closing, call))

    def _spell(self, marker: str) -> str:
        pieces = marker_pieces(marker, self._vocabulary._names.values()) if marker else []
        return "".join(self._stand_in(piece) if index % 2 else piece for index, piece in enumerate(pieces))

    def _stand_in(self, name: str) -> str:
        token = self._vocabulary.special_tokens[name]
        stand_in = self.stand_ins.setdefault(token, chr(_FIRST_STAND_IN + len(self.stand_ins)))
        self.names[stand_in] = name
        return stand_in
