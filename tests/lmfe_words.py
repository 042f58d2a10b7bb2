"""A custom parser for the lm-format-enforcer tests. It needs no host."""

from lmformatenforcer import CharacterLevelParser


class Words(CharacterLevelParser):
    """A custom parser: one of some words. Like many, it never calls the base class's __init__."""

    def __init__(self, *words):
        self.words = words

    def add_character(self, new_character):
        assert len(new_character) == 1 and new_character in self.get_allowed_characters()
        return Words(*(word[1:] for word in self.words if word[:1] == new_character))

    def get_allowed_characters(self):
        return "".join(word[:1] for word in self.words)

    def can_end(self):
        return "" in self.words
