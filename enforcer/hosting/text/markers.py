"""Markers as plain strings, in which one character stands for each special token."""

from enforcer.constraints.vocabulary import Vocabulary
from enforcer.languages.styles import CallStyle, call_openings, marker_pieces, opens_output_only

_FIRST_STAND_IN = 0xD800  # decoding never gives a surrogate, so no text can pass for a special token


class Markers:
    """The markers of one stream. One that is not in use is empty."""

    def __init__(self, vocabulary: Vocabulary, opening: str, closing: str, style: CallStyle | None) -> None:
        self._vocabulary = vocabulary
        self.stand_ins: dict[int, str] = {}  # by token
        self.names: dict[str, str] = {}  # by stand-in
        self.opening, self.closing = self._spell(opening), self._spell(closing)
        self.are_words = len(self.opening) == len(self.closing) == 1  # each is one token, and no turn's header
        # Those that open a call at the start of the answer, and those that do so later on.
        self.first_calls = [self._spell(text) for text in call_openings(style)] if style else []
        self.calls = [] if style and opens_output_only(style) else self.first_calls
        # If there is one, an answer that does not open with it is a call.
        reply = style.learned.reply if style and style.learned else None
        self.reply = self._spell(reply or "")

    def _spell(self, marker: str) -> str:
        names = map(self._vocabulary.token_name, self._vocabulary.special_tokens.values())
        pieces = marker_pieces(marker, names) if marker else []
        return "".join(self._stand_in(piece) if index % 2 else piece for index, piece in enumerate(pieces))

    def _stand_in(self, name: str) -> str:
        token = self._vocabulary.special_tokens[name]
        stand_in = self.stand_ins.setdefault(token, chr(_FIRST_STAND_IN + len(self.stand_ins)))
        self.names[stand_in] = name
        return stand_in
