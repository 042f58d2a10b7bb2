"""Sets of code points, and the classes into which several sets cut the alphabet.

An automaton's state needs one transition for each class, not for each of a million characters.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from string import ascii_lowercase, ascii_uppercase, digits

from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared

END = 0x110000
# The characters that the engine picks when it must write something, best first.
_PREFERRED = ascii_lowercase + digits + ascii_uppercase + "_-. !#$%&'()*+,/:;<=>?@[]^`{|}~\"\\\n\t\r"
_RANK = {ord(character): rank for rank, character in enumerate(_PREFERRED)}
_WORST_FIRST = itemgetter(*reversed(_RANK))


def rank(character: int) -> int:
    return _RANK.get(character, len(_RANK) + character)


class CharSet:
    """An immutable set of code points. A character is a member when an odd number of `cuts` are at or below it."""

    __slots__ = ("_hash", "_preferred", "cuts")

    def __init__(self, cuts: Iterable[int]) -> None:
        self.cuts = tuple(cuts)
        self._hash = hash(self.cuts)
        self._preferred: tuple[int, ...] | None = None

    @classmethod
    def of_ranges(cls, ranges: Iterable[tuple[int, int]]) -> "CharSet":
        """Build a set from inclusive ranges in any order."""
        cuts: list[int] = []
        for low, high in sorted(ranges):
            if cuts and low <= cuts[-1]:
                cuts[-1] = max(cuts[-1], high + 1)
            elif low <= high:
                cuts += (low, high + 1)
        return cls(cuts)

    @classmethod
    def of(cls, characters: Iterable[str]) -> "CharSet":
        return cls.of_ranges((ord(character), ord(character)) for character in characters)

    def ranges(self) -> list[tuple[int, int]]:
        return [(low, stop - 1) for low, stop in zip(self.cuts[::2], self.cuts[1::2], strict=True)]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CharSet) and self.cuts == other.cuts

    def __bool__(self) -> bool:
        return bool(self.cuts)

    def __sizeof__(self) -> int:
        return 120 + 40 * len(self.cuts)

    def __len__(self) -> int:
        return sum(self.cuts[1::2]) - sum(self.cuts[::2])

    def __contains__(self, character: int) -> bool:
        return bisect_right(self.cuts, character) & 1 == 1

    def __invert__(self) -> "CharSet":
        cuts = self.cuts[1:] if self.cuts[:1] == (0,) else (0, *self.cuts)
        return CharSet(cuts[:-1] if cuts[-1:] == (END,) else (*cuts, END))

    def __or__(self, other: "CharSet") -> "CharSet":
        return CharSet.of_ranges(self.ranges() + other.ranges())

    def __and__(self, other: "CharSet") -> "CharSet":
        if len(other.cuts) != 2:
            return ~(~self | ~other)
        low, stop = other.cuts
        start, end = bisect_right(self.cuts, low), bisect_right(self.cuts, stop - 1)
        opening, closing = (low,) if start & 1 else (), (stop,) if end & 1 else ()
        return CharSet(opening + self.cuts[start:end] + closing)

    def __sub__(self, other: "CharSet") -> "CharSet":
        return ~(~self | other)

    def __iter__(self) -> Iterator[int]:
        """The members, best first."""
        if self._preferred is None:
            self._preferred = tuple([character for character in _RANK if bisect_right(self.cuts, character) & 1])
        yield from self._preferred
        for low, high in self.ranges():
            yield from (character for character in range(low, high + 1) if character not in _RANK)


SURROGATES = CharSet((0xD800, 0xE000))
ANY = ~SURROGATES
LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class Partition:
    """The coarsest classes that some sets cannot tell apart. Class 0 is the surrogates, which are never text."""

    __slots__ = ("best", "classes", "cuts", "members", "of_ascii")

    def __init__(self, sets: frozenset[CharSet]) -> None:
        flips = {0: 0}
        for bit, members in enumerate((SURROGATES, *sets)):
            for cut in members.cuts:
                flips[cut] = flips.get(cut, 0) ^ (1 << bit)
        flips.pop(END, None)
        self.cuts = sorted(flips)
        self.classes: list[int] = []  # of the range that each cut opens
        numbers, inside = {1: 0}, 0
        cuts_by_class: list[list[int]] = [[]]
        for cut, stop in zip(self.cuts, [*self.cuts[1:], END], strict=True):
            inside ^= flips[cut]
            number = 0 if inside & 1 else numbers.setdefault(inside, len(numbers))
            if number == len(cuts_by_class):
                cuts_by_class.append([])
            cuts_by_class[number] += (cut, stop)
            self.classes.append(number)
        self.members = [CharSet(cuts) for cuts in cuts_by_class]
        self.of_ascii = [0] * 128
        for cut, stop, number in zip(self.cuts, [*self.cuts[1:], END], self.classes, strict=True):
            if cut >= 128:
                break
            self.of_ascii[cut:stop] = [number] * (min(stop, 128) - cut)
        preferred = dict(zip(_WORST_FIRST(self.of_ascii), _WORST_FIRST(range(128)), strict=True))
        self.best = [preferred.get(number, cuts[0]) for number, cuts in enumerate(cuts_by_class)]

    def class_of(self, character: int) -> int:
        return self.classes[bisect_right(self.cuts, character) - 1]


@shared(lambda _, found: 1600 + 100 * len(found.cuts) + 600 * len(found.members))
def partition(op: Operation, sets: frozenset[CharSet]) -> Partition:
    found = Partition(sets)
    op.spend(10 * len(found.cuts) + 100 * len(found.members))
    return found
