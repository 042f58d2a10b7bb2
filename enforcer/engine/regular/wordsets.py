"""Immutable sets of strings that grow by one word, and narrow by a prefix, in time that their size does not change.

A small set is a frozenset. A large one branches on its first character, and shares its unchanged
branches with the set that it grew from.
"""

# mypyc: regular

from collections.abc import Iterable, Iterator
from typing import Final, final

_FLAT_SIZE: Final = 64
_DEEPEST: Final = 32


@final
class Branches:
    def __init__(self, branches: dict[str, "WordSet"], size: int) -> None:
        self.branches, self.size = branches, size  # the empty word is under ""
        self.common: dict[frozenset[str], frozenset[str]] = {}

    def __len__(self) -> int:
        return self.size

    def __contains__(self, word: str) -> bool:
        return word[1:] in self.branches.get(word[:1], NO_WORDS)

    def __iter__(self) -> Iterator[str]:
        for first, branch in self.branches.items():
            for rest in branch:
                yield first + rest


WordSet = frozenset[str] | Branches
NO_WORDS: Final[WordSet] = frozenset()


def word_set(words: Iterable[str], depth: int = 0) -> WordSet:
    flat = frozenset(words)
    if len(flat) <= _FLAT_SIZE or depth >= _DEEPEST:
        return flat
    rests: dict[str, list[str]] = {}
    for word in flat:
        rests.setdefault(word[:1], []).append(word[1:])
    return Branches({first: word_set(rest, depth + 1) for first, rest in rests.items()}, len(flat))


def with_word(words: WordSet, word: str, depth: int = 0) -> WordSet:
    if isinstance(words, frozenset):
        return word_set(words | {word}, depth)
    before = words.branches.get(word[:1], NO_WORDS)
    after = with_word(before, word[1:], depth + 1)
    return Branches({**words.branches, word[:1]: after}, words.size + len(after) - len(before))


def after_prefix(words: WordSet, prefix: str) -> WordSet:
    """What follows `prefix` in the words that open with it."""
    while prefix and isinstance(words, Branches):
        words, prefix = words.branches.get(prefix[0], NO_WORDS), prefix[1:]
    if not prefix:
        return words
    size = len(prefix)
    rests = [word[size:] for word in words if word.startswith(prefix)]
    return frozenset(rests) if rests else NO_WORDS


def common(words: WordSet, others: frozenset[str]) -> frozenset[str]:
    if isinstance(words, frozenset):
        return words & others
    if others not in words.common:  # an object asks this of the same names before each of its keys
        words.common[others] = frozenset(word for word in others if word[:1] in words.branches and word in words)
    return words.common[others]


def first_characters(words: WordSet) -> Iterable[str]:
    """The words' first characters. The empty word gives the empty string."""
    return words.branches if isinstance(words, Branches) else {word[:1] for word in words}
