"""The items that an array already has. Adding one shares nearly all with what came before."""

import itertools
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any, NamedTuple

from enforcer.languages.schema.unique.words import END, OPENING, initial_of, words_in

_LONGEST_RUN = 48
_FEW_RIVALS = 8
_LEAST_PLENTY = 4096
_SERIALS = itertools.count()

# The words in each of the taken containers that the open item may still equal, or None if those may be many.
Rivals = tuple[frozenset[bytes], ...] | None


class SortedSet(NamedTuple):
    """An immutable set in short sorted runs. Its last entry is above all that are added or asked for."""

    runs: tuple[tuple[Any, ...], ...]
    lasts: tuple[Any, ...]  # of each run

    def all_from(self, least: Any) -> Iterator[Any]:
        number = bisect_left(self.lasts, least)
        run = self.runs[number]
        return itertools.chain(run[bisect_left(run, least) :], *self.runs[number + 1 :])

    def count_below(self, entry: Any) -> int:
        number = bisect_left(self.lasts, entry)
        return sum(map(len, self.runs[:number])) + bisect_left(self.runs[number], entry)

    def plus(self, entry: Any) -> "SortedSet":
        runs, lasts = self
        number = bisect_left(lasts, entry)
        run, changed = list(runs[number]), list(runs)
        index = bisect_left(run, entry)
        if run[index] == entry:
            return self
        run.insert(index, entry)
        if len(run) <= _LONGEST_RUN:
            changed[number] = tuple(run)
        else:
            half = len(run) // 2
            changed[number : number + 1] = tuple(run[:half]), tuple(run[half:])
            lasts = (*lasts[:number], run[half - 1], *lasts[number:])
        return tuple.__new__(SortedSet, (tuple(changed), lasts))


class Taken(NamedTuple):
    size: int
    words: SortedSet  # of the items; and of the atoms inside them, with a second END
    holders: SortedSet  # for each atom inside an item: its word, the item's number, and all the item's words
    longest: int  # item, in bytes as it was written
    # A serial, the words of the last item's atoms, and the same for the items before. It tells results what is new.
    history: tuple[int, Any, Any]
    initials: int = 0  # of all those words
    plenty: int = _LEAST_PLENTY  # more values than it and the items of any one token can use up

    def has_start(self, start: bytes) -> bool:
        runs, lasts = self.words
        run: tuple[bytes, ...] = runs[bisect_left(lasts, start)]
        return run[bisect_left(run, start)].startswith(start)

    def has(self, word: bytes) -> bool:
        runs, lasts = self.words
        run: tuple[bytes, ...] = runs[bisect_left(lasts, word)]
        return run[bisect_left(run, word)] == word

    def starting(self, start: bytes) -> Iterator[bytes]:
        return itertools.takewhile(lambda word: word.startswith(start), self.words.all_from(start))

    def count_starting(self, start: bytes) -> int:
        return self.words.count_below(start + b"\xff") - self.words.count_below(start)

    def narrowed(self, rivals: Rivals, word: bytes) -> Rivals:
        """The rivals that hold an atom."""
        if rivals is not None:
            return tuple([words for words in rivals if word in words])
        entries = itertools.islice(self.holders.all_from((word,)), _FEW_RIVALS + 1)
        found = tuple([entry[2] for entry in entries if entry[0] == word])
        return found if len(found) <= _FEW_RIVALS else None

    def plus(self, word: bytes, text: bytes) -> "Taken":
        size, words, holders, longest, history, initials, plenty = self
        atoms: Any = (word,)
        if text[0] in OPENING:
            atoms = words_in(text)
            for atom in atoms:
                words, holders = words.plus(atom + END), holders.plus((atom, size, atoms))
                initials |= initial_of(atom)
        if 2 * size > plenty:
            plenty *= 4
        longest, history = len(text) if len(text) > longest else longest, (next(_SERIALS), atoms, history)
        return tuple.__new__(
            Taken, (size + 1, words.plus(word), holders, longest, history, initials | initial_of(word), plenty)
        )


_TOP = b"\xff\xff"
NONE_TAKEN = Taken(
    0, SortedSet(((_TOP,),), (_TOP,)), SortedSet((((_TOP,),),), ((_TOP,),)), 0, (next(_SERIALS), (), None)
)
