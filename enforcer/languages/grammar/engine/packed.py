"""A parse between steps: one flat array of int32, with its threads and the Earley sets that they still need.

It holds a `Header`; for each set a `SetHeader` and its `records.Item`s; and the `records.Thread`s. Sets are numbered
from 1. The first of a deep parse are moved out to segments, which its states share and most steps never read.
A thread in a heap has the state IN_HEAP, and its term is kept apart, since heaps do not last.
"""

from typing import NamedTuple

import numpy as np

from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table

IN_HEAP = 1
_SETS = 64  # in each segment


class Header(NamedTuple):
    pending: int  # a partial character
    sets: int
    threads: int
    outer_sets: int  # those in segments


class SetHeader(NamedTuple):
    items: int
    brackets: int
    level: int
    column: int
    is_complete: int


HEADER_CELLS, SET_CELLS, ITEM_CELLS, THREAD_CELLS = len(Header._fields), len(SetHeader._fields), 4, 5


class Segment:
    """Some outer sets, and those before them."""

    __slots__ = ("before", "cells")

    def __init__(self, cells: bytes, before: "Segment | None") -> None:
        self.cells, self.before = cells, before


class Packed(NamedTuple):
    cells: bytes
    states: tuple[Term, ...]  # of the threads that are in a heap
    outer: Segment | None = None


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


_SEGMENTS = Table[tuple[bytes, Segment | None], Segment](lambda key, _: 100 + len(key[0]), is_shared=False)


def first_parse(top: int, is_complete: bool, mark: int) -> Packed:
    """The parse before any text, of a grammar whose first production is that of the rule `top`."""
    item, thread = (0, 0, top, 0), (mark, 0, 1, 0, False)
    return Packed(_bytes(*Header(0, 1, 1, 0), *SetHeader(1, 0, 0, 0, is_complete), *item, *thread), ())


def pending_of(packed: Packed) -> int:
    return _opened(packed)[0].pending


def with_fewer_sets(op: Operation, packed: Packed) -> Packed:
    """Move sets out to segments, until under two segments' worth are left, or a thread's own set would go."""
    (pending, sets, threads, outer_sets), cells = _opened(packed)
    if sets < 2 * _SETS:
        return packed
    first_used = min(chart for _, _, chart in _threads(cells, threads))
    outer, at = packed.outer, 0
    while sets >= 2 * _SETS and outer_sets + _SETS < first_used:
        start = at
        for _ in range(_SETS):
            at += SET_CELLS + ITEM_CELLS * SetHeader(*cells[at : at + SET_CELLS]).items
        key = (cells[start:at].tobytes(), outer)
        outer = _SEGMENTS.entries(op).get(key) or _SEGMENTS.keep(op, key, Segment(*key))
        sets, outer_sets = sets - _SETS, outer_sets + _SETS
    return Packed(_bytes(*Header(pending, sets, threads, outer_sets)) + cells[at:].tobytes(), packed.states, outer)


def with_more_sets(packed: Packed) -> Packed:
    """Bring sets back from segments: at least as many as it has, if there are that many."""
    (pending, sets, threads, outer_sets), cells = _opened(packed)
    outer, parts, wanted = packed.outer, [cells.tobytes()], 2 * sets
    while outer and sets < wanted:
        parts.append(outer.cells)
        outer, sets, outer_sets = outer.before, sets + _SETS, outer_sets - _SETS
    parts.append(_bytes(*Header(pending, sets, threads, outer_sets)))
    return Packed(b"".join(reversed(parts)), packed.states, outer)


def contents(packed: Packed) -> tuple[dict[int, EarleySet], list[Thread]]:
    """All the sets of a parse by their numbers, and its threads."""
    while packed.outer:
        packed = with_more_sets(packed)
    (header, cells), sets, at = _opened(packed), {}, 0
    for number in range(1, header.sets + 1):
        own, first = SetHeader(*cells[at : at + SET_CELLS]), at + SET_CELLS
        at = first + ITEM_CELLS * own.items
        items = [Item(*cells[item : item + len(Item._fields)]) for item in range(first, at, ITEM_CELLS)]
        sets[number] = EarleySet(items, bool(own.is_complete))
    terms, threads = iter(packed.states), _threads(cells, header.threads)
    return sets, [
        Thread(pattern, next(terms) if state == IN_HEAP else state, chart) for pattern, state, chart in threads
    ]


def _bytes(*cells: int) -> bytes:
    return np.array(cells, np.int32).tobytes()


def _opened(packed: Packed) -> tuple[Header, "memoryview[int]"]:
    cells = memoryview(packed.cells).cast("i")
    return Header(*cells[:HEADER_CELLS]), cells[HEADER_CELLS:]


def _threads(cells: "memoryview[int]", count: int) -> list[Thread]:
    starts = range(len(cells) - THREAD_CELLS * count, len(cells), THREAD_CELLS)
    return [Thread(*cells[start : start + len(Thread._fields)]) for start in starts]
