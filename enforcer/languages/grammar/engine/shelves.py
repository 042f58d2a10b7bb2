"""The outer sets of a deep parse are put on shelves, which its states share and most steps never read."""

from typing import NamedTuple

import numpy as np

from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.languages.grammar.engine.layout import GOAL, ITEM_CELLS, SET, THREAD_CELLS
from enforcer.languages.grammar.engine.packing import PACKED_HEADER, SET_HEADER

_SETS = 64  # on each shelf


class Shelf:
    __slots__ = ("below", "cells")

    def __init__(self, cells: bytes, below: "Shelf | None") -> None:
        self.cells, self.below = cells, below


class Packed(NamedTuple):
    """A parse as the kernels give it."""

    cells: bytes
    states: tuple[Term, ...]  # of the threads that are not in a literal
    shelf: Shelf | None = None


class Item(NamedTuple):
    position: int
    origin: int
    goal: int


class EarleySet(NamedTuple):
    items: list[Item]
    is_complete: bool


class Thread(NamedTuple):
    pattern: int
    state: Term | int
    chart: int  # the number of its set


_SHELVES = Table[tuple[bytes, Shelf | None], Shelf](lambda key, _: 100 + len(key[0]), is_shared=False)


def shelved(op: Operation, packed: Packed) -> Packed:
    """With between one and two shelves' worth of sets left, and all those of its threads."""
    cells = memoryview(packed.cells).cast("i")
    pending, sets, threads, below = cells[:PACKED_HEADER]
    if sets < 2 * _SETS:
        return packed
    first_used = min(cells[len(cells) - THREAD_CELLS * threads + SET :: THREAD_CELLS])
    shelf, at = packed.shelf, PACKED_HEADER
    while sets >= 2 * _SETS and below + _SETS < first_used:
        start = at
        for _ in range(_SETS):
            at += SET_HEADER + cells[at]
        key = (cells[start:at].tobytes(), shelf)
        shelf, sets, below = (
            _SHELVES.entries(op).get(key) or _SHELVES.keep(op, key, Shelf(*key)),
            sets - _SETS,
            below + _SETS,
        )
    return Packed(
        np.array([pending, sets, threads, below], np.int32).tobytes() + cells[at:].tobytes(), packed.states, shelf
    )


def unshelved(packed: Packed) -> Packed:
    """With at least twice as many sets, if there are that many."""
    cells = memoryview(packed.cells).cast("i")
    pending, sets, threads, below = cells[:PACKED_HEADER]
    shelf, parts, wanted = packed.shelf, [cells[PACKED_HEADER:].tobytes()], 2 * sets
    while shelf and sets < wanted:
        parts.append(shelf.cells)
        shelf, sets, below = shelf.below, sets + _SETS, below - _SETS
    header = np.array([pending, sets, threads, below], np.int32).tobytes()
    return Packed(b"".join([header, *reversed(parts)]), packed.states, shelf)


def contents(packed: Packed) -> tuple[dict[int, EarleySet], list[Thread]]:
    """All the sets of a parse by their numbers, and its threads."""
    while packed.shelf:
        packed = unshelved(packed)
    cells, sets, at = memoryview(packed.cells).cast("i"), {}, PACKED_HEADER
    for number in range(1, cells[1] + 1):
        size, _, _, is_complete = cells[at : at + SET_HEADER]
        starts = range(at + SET_HEADER, at + SET_HEADER + size, ITEM_CELLS)
        sets[number] = EarleySet([Item(*cells[item : item + GOAL + 1]) for item in starts], bool(is_complete))
        at += SET_HEADER + size
    in_heap = iter(packed.states)
    threads = (cells[start : start + SET + 1] for start in range(at, len(cells), THREAD_CELLS))
    return sets, [Thread(pattern, next(in_heap) if state > 0 else state, chart) for pattern, state, chart in threads]
