"""Holds back what may be the start of a stop string."""

from collections.abc import Iterable

from enforcer.hosting.text.characters import Character, first_match, text_of, undecided_from


class Stops:
    def __init__(self, stop: str | Iterable[str]) -> None:
        self.strings = (stop,) if isinstance(stop, str) else tuple(stop)
        for index, string in enumerate(self.strings):
            if not isinstance(string, str) or not string:
                raise ValueError(f"stop string {index} must be a text of at least one character, not {string!r}")
        self.held: list[Character] = []
        self.has_matched = False

    def sift(self, characters: list[Character]) -> list[Character]:
        """The characters that are now known to come before any stop string."""
        characters = self.held + characters
        text = text_of(characters)
        if span := first_match(text, self.strings):
            self.held, self.has_matched = [], True
            return characters[: span[0]]
        count = undecided_from(text, self.strings)
        self.held = characters[count:]
        return characters[:count]

    def flush(self) -> list[Character]:
        characters, self.held = self.held, []
        return characters
