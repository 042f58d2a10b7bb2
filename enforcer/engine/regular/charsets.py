"""Sets of code points, and the classes into which several sets cut the alphabet.

An automaton's state needs one transition for each class, not for each of a million characters.
"""

# mypyc: regular

import re
from collections.abc import Iterable, Iterator
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Final, final

from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import shared

END: Final = 0x110000
# The characters that the engine picks when it must write something, best first.
_PREFERRED: Final = ascii_lowercase + digits + ascii_uppercase + "_-. !#$%&'()*+,/:;<=>?@[]^`{|}~\"\\\n\t\r"
_RANK: Final = {ord(character): rank for rank, character in enumerate(_PREFERRED)}
_BEST_FIRST: Final = tuple(_RANK)
# The regions of two sets. The bit's number is 1 for being in the first, plus 2 for being in the second.
_IN_FIRST: Final = 1 << 1
_IN_SECOND: Final = 1 << 2
_IN_BOTH: Final = 1 << 3


def rank(character: int) -> int:
    return _RANK.get(character, len(_RANK) + character)


def _cuts_up_to(cuts: tuple[int, ...], character: int) -> int:
    """Count the cuts at or below a character. Compiled, this is quicker than a call of `bisect_right`."""
    low, high = 0, len(cuts)
    while low < high:
        middle = (low + high) >> 1
        if cuts[middle] <= character:
            low = middle + 1
        else:
            high = middle
    return low


@final
@mypyc_attr(acyclic=True)
class CharSet:
    """An immutable set of code points. A character is a member when an odd number of `cuts` are at or below it."""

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
                cuts.append(low)
                cuts.append(high + 1)
        return cls(cuts)

    @classmethod
    def of(cls, characters: Iterable[str]) -> "CharSet":
        return cls.of_ranges([(ord(character), ord(character)) for character in characters])

    def ranges(self) -> list[tuple[int, int]]:
        return [(self.cuts[index], self.cuts[index + 1] - 1) for index in range(0, len(self.cuts), 2)]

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
        return _cuts_up_to(self.cuts, character) & 1 == 1

    def __invert__(self) -> "CharSet":
        return _ALL - self

    def __or__(self, other: "CharSet") -> "CharSet":
        return _merged(self.cuts, other.cuts, _IN_FIRST | _IN_SECOND | _IN_BOTH)

    def __and__(self, other: "CharSet") -> "CharSet":
        return _merged(self.cuts, other.cuts, _IN_BOTH)

    def __sub__(self, other: "CharSet") -> "CharSet":
        return _merged(self.cuts, other.cuts, _IN_FIRST)

    def __iter__(self) -> Iterator[int]:
        """The members, best first."""
        if self._preferred is None:
            self._preferred = tuple([character for character in _BEST_FIRST if character in self])
        yield from self._preferred
        for low, high in self.ranges():
            for character in range(low, high + 1):
                if character not in _RANK:
                    yield character


def _merged(first: tuple[int, ...], second: tuple[int, ...], kept: int) -> CharSet:
    """Combine the cuts of two sets in one pass. `kept` has the regions whose characters are members."""
    cuts: list[int] = []
    i = j = 0
    while i < len(first) or j < len(second):
        cut = first[i] if j == len(second) or (i < len(first) and first[i] < second[j]) else second[j]
        if i < len(first) and first[i] == cut:
            i += 1
        if j < len(second) and second[j] == cut:
            j += 1
        region = (i & 1) + 2 * (j & 1)
        if (kept >> region) & 1 != len(cuts) & 1:
            cuts.append(cut)
    return CharSet(cuts)


_ALL: Final = CharSet((0, END))
SURROGATES: Final = CharSet((0xD800, 0xE000))
ANY: Final = ~SURROGATES
LONE_SURROGATE: Final = re.compile(r"[\ud800-\udfff]")


@final
@mypyc_attr(acyclic=True)
class Partition:
    """The coarsest classes that some sets cannot tell apart. Class 0 is the surrogates, which are never text."""

    def __init__(self, sets: frozenset[CharSet]) -> None:
        flips, bit = {0: 0}, 1  # at each cut, the sets that open or close there
        for members in (SURROGATES, *sets):
            for cut in members.cuts:
                flips[cut] = flips.get(cut, 0) ^ bit
            bit <<= 1
        flips.pop(END, None)
        cuts = tuple(sorted(flips))
        classes: list[int] = []
        of_ascii: list[int] = []
        numbers, inside = {1: 0}, 0
        cuts_by_class: list[list[int]] = [[]]
        for index, cut in enumerate(cuts):
            stop = cuts[index + 1] if index + 1 < len(cuts) else END
            inside ^= flips[cut]
            number = 0 if inside & 1 else numbers.setdefault(inside, len(numbers))
            if number == len(cuts_by_class):
                cuts_by_class.append([])
            cuts_by_class[number].append(cut)
            cuts_by_class[number].append(stop)
            classes.append(number)
            for _ in range(cut, min(stop, 128)):
                of_ascii.append(number)
        best = [own[0] for own in cuts_by_class]
        for character in reversed(_BEST_FIRST):
            best[of_ascii[character]] = character
        # As tuples, which the garbage collector stops visiting.
        self.cuts, self.of_ascii = cuts, tuple(of_ascii)
        self.classes = tuple(classes)  # of the range that each cut opens
        self.members = tuple([CharSet(own) for own in cuts_by_class])
        self.best = tuple(best)  # the character that stands for each class

    def class_of(self, character: int) -> int:
        return self.classes[_cuts_up_to(self.cuts, character) - 1]


@shared(lambda _, found: 1600 + 100 * len(found.cuts) + 600 * len(found.members))
def partition(op: Operation, sets: frozenset[CharSet]) -> Partition:
    found = Partition(sets)
    op.spend(10 * len(found.cuts) + 100 * len(found.members))
    return found
