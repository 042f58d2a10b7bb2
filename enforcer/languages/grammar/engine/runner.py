"""Calls the kernels on one parse, and gives them the room and the states that they ask for."""

import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from enforcer.engine.regular.heap import NO_SUMMARY, borrow_heap, give_back, summary_of
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.native import Ints, Longs
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.tokens.runs import tokens_in
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.languages.grammar.engine import kernels, layout
from enforcer.languages.grammar.engine.shelves import Packed, Shelf, shelved, unshelved
from enforcer.languages.grammar.engine.tables import Tables

_UNIT, _LARGEST_KEPT = 1 << 13, 1 << 16
_LONG = 512  # cells, below which a parse has too few sets to shelve
# Each set on a route has a cost for every symbol, so a long route through a large grammar is taken in parts.
_ROUTE_CELLS, _FEWEST_STEPS = 1 << 19, 32
_REGIONS = (4, 8, 1, 1, 2, 2, 1, 64)  # in units, in the order of the layout


class _Workspace:
    def __init__(self, unit: int) -> None:
        self.unit = unit
        self.cells = np.zeros(layout.REGISTERS + unit * sum(_REGIONS), np.int64)
        offsets = list(itertools.accumulate([unit * size for size in _REGIONS], initial=layout.REGISTERS))
        self.cells[layout.STAMPS : layout.END + 1] = offsets
        self.registers = self.cells.data  # quicker than the array for single cells
        self.queue, self.levels = offsets[layout.QUEUE - layout.STAMPS], offsets[layout.LEVELS - layout.STAMPS]
        self.out = np.empty(4 * unit, np.int32)


class _Thread(threading.local):
    space: _Workspace | None = None
    found, labels, exits = np.empty(0, np.int32), np.empty((0, 3), np.int64), np.empty((0, 3), np.int32)


_THREAD = _Thread()


class Advanced(NamedTuple):
    packed: Packed | None
    ways_out: list[int]  # after each byte
    cost: int  # if the grammar has unsure terminals


class Route(NamedTuple):
    ways_out: int
    cost: int
    candidate: int  # what a partial character should become
    pattern: int
    state: Term | int
    steps: list[tuple[int, int]]  # each terminal, and the column after it; the first is the pattern's own, or -1
    is_cut: bool  # more steps may follow


class Walked(NamedTuple):
    inside: TokenSet
    reach: int
    labels: Longs  # these two last until the thread's next walk
    exits: Ints


def _run(
    op: Operation, tables: Tables, packed: Packed, room: int, call: Callable[..., int]
) -> tuple[int, _Workspace, dict[int, Term], Shelf | None]:
    """Returns the kernel's result, the workspace, the terms of the heap, and the first shelf that was not read."""
    heap, space = borrow_heap(op), _THREAD.space
    grammar, cells = tables.for_heap(op, heap), np.frombuffer(packed.cells, np.int32)
    states = np.array([heap.state(op, term) for term in packed.states], np.int64)
    wanted = max(room, tables.positions, len(cells) // 4, _UNIT)
    if space is None or space.unit < wanted or space.unit > max(8 * wanted, _LARGEST_KEPT):
        space = _THREAD.space = _Workspace(1 << (wanted - 1).bit_length())
    space.registers[layout.NODE] = 0
    while True:
        result = call(space, grammar, heap.cells, space.cells, cells, states)
        status = space.registers[layout.STATUS]
        if not status:
            break
        if status == layout.FULL:
            op.spend(4 * space.unit)
            space = _THREAD.space = _Workspace(2 * space.unit)
        elif status == layout.DEEPER:
            packed, space.registers[layout.NODE] = unshelved(packed), 0
            cells = np.frombuffer(packed.cells, np.int32)
        elif status > 0:
            heap.expand(op, status)
        else:
            heap.measure(op, -status)
    op.spend(50 + len(cells) // 20 + (space.registers[layout.TOP] - space.registers[layout.ARENA]) // 200)
    give_back(op, heap)
    return result, space, heap.terms, packed.shelf


def advance(op: Operation, tables: Tables, packed: Packed, data: bytes, called: int = -1) -> Advanced:
    def call(space: _Workspace, *parse: Any) -> int:
        return kernels.advance(*parse, data, called, space.out)  # type: ignore[call-arg]

    size, space, terms, shelf = _run(op, tables, packed, len(data), call)
    cells, after = space.registers, None
    if size:
        states = cells[space.queue : space.queue + cells[layout.THREAD_COUNT]]
        after = Packed(
            space.out[:size].tobytes(), tuple(map(terms.__getitem__, states)), shelf if shelf and space.out[3] else None
        )
        if size > _LONG and tables.newline < 0:  # an indentation level must stay within reach
            after = shelved(op, after)
    return Advanced(after, cells[space.levels : space.levels + len(data)].tolist(), cells[layout.BOUND])


def route(op: Operation, tables: Tables, packed: Packed, below: int) -> Route:
    """It has no steps unless its cost is below the given one."""
    most = max(_ROUTE_CELLS // len(tables.nullable), _FEWEST_STEPS)

    def call(space: _Workspace, *parse: Any) -> int:
        space.registers[layout.FOUND], space.registers[layout.EXITS], space.registers[layout.CANDIDATE] = below, 0, -1
        return kernels.route(*parse, most, space.out)  # type: ignore[call-arg]

    size, space, terms, _ = _run(op, tables, packed, 0, call)
    cells, (pattern, state, *steps) = space.registers, space.out[:size].tolist() or (0, 0)
    facts = cells[layout.EXITS], cells[layout.BOUND], cells[layout.CANDIDATE]
    pairs = list(zip(steps[::2], steps[1::2], strict=True))
    return Route(*facts, pattern, terms[state] if state > 0 else state, pairs, len(pairs) >= most)


def walk(op: Operation, tables: Tables, packed: Packed, trie: Trie, measure: int) -> Walked:
    own = _THREAD
    if len(own.exits) < trie.size:
        own.found, own.labels = np.empty(trie.size + 2, np.int32), np.empty((trie.size, 3), np.int64)
        own.exits = np.empty((trie.size, 3), np.int32)
    summary = NO_SUMMARY if measure == layout.EXACT_COST else summary_of(op, trie)
    rest = (trie.nodes, summary, measure, own.found, own.labels, own.exits)
    _, space, _, _ = _run(op, tables, packed, 3 * trie.longest + 9, lambda _, *parse: kernels.walk(*parse, *rest))  # type: ignore[call-arg]
    found, labelled, exits, reach = space.registers[layout.FOUND : layout.REACH + 1]
    return Walked(tokens_in(op, trie, own.found[:found]), reach, own.labels[:labelled], own.exits[:exits])
