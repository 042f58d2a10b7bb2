"""Markers as plain strings, in which one character stands for each special token."""

import re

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
        names = [name for name in self._vocabulary._names.values() if name and name in marker] if marker else []
        if not names:
            return marker
        return re.sub("|".join(map(re.escape, sorted(names, key=len, reverse=True))), self._stand_in, marker)

    def _stand_in(self, name: re.Match[str]) -> str:
        token = self._vocabulary.special_tokens[name[0]]
        stand_in = self.stand_ins.setdefault(token, chr(_FIRST_STAND_IN + len(self.stand_ins)))
        self.names[stand_in] = name[0]
        return stand_in
