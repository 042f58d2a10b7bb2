"""Runs a term over every token of a trie at once, skipping the subtrees where it has died.

The kernel reads transitions from one integer heap. It stops when it meets a state that has none yet,
Python derives them, and it goes on from the same node.
"""

import itertools
import struct
from typing import NamedTuple

import numpy as np

from enforcer.regular.charsets import Partition
from enforcer.regular.decoding import CLOSED, INVALID, PARTIAL, decode, span
from enforcer.regular.runs import NON_ASCII, ODD, is_odd_space, widest_run
from enforcer.regular.search import distance, edges
from enforcer.regular.terms import NEVER, Term
from enforcer.runtime.native import INT, INTS, TABLE, Ints, inlined, kernel
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import Table, remembered, shared
from enforcer.vocabulary.trie import DEPTH, FIRST, LABEL, SKIP, Trie

FAR = (1 << 30) - 1  # lengths are clamped to this, to fit the heap

# The cells of a state. Offset 0 is the dead state. The last six are its widest run, whose byte set takes four.
_CLASSES, _DISTANCE, _TARGETS, _RUN_LONGEST, _RUN_FARTHEST, _RUN = range(6)
_STATE_CELLS = _RUN + 4
_SUMMARISED = 300  # a trie with fewer nodes is scanned faster than it is summarised
# A partition is the class of each ASCII character, a count, that many cuts, and their classes.
_CUT_COUNT = 128
# The cursor of a scan.
_NODE, _FOUND, _EXITS, _CEILING, _LATEST_EXIT, _FARTHEST, _PRUNED = range(7)
_SERIALS = itertools.count()
_OFFSETS = Table[tuple[int, int], int](200, is_shared=True)  # by the serials of a heap and a term


class _Heap:
    """It grows in place, so a scan takes one out of the table of spares. Threads each fill their own."""

    is_shared = True

    def __init__(self) -> None:
        self.cells = np.zeros(1 << 12, np.int32)
        self.cells[_DISTANCE] = FAR + 1
        self.size, self.serial = _STATE_CELLS, next(_SERIALS)
        self.terms: dict[int, Term] = {}

    def append(self, values: list[int]) -> int:
        start, self.size = self.size, self.size + len(values)
        if self.size > len(self.cells):
            self.cells = np.concatenate([self.cells, np.zeros(self.size, np.int32)])
        self.cells[start : self.size] = values
        return start

    def state(self, op: Operation, term: Term) -> int:
        offset: int | None = op.shared[_OFFSETS].get((self.serial, term.serial))
        if offset is None:
            length = distance(op, term)
            offset = 0 if length == NEVER else self.append([0, min(length, FAR), *[0] * (_STATE_CELLS - 2)])
            self.terms[_OFFSETS.keep(op, (self.serial, term.serial), offset)] = term
        return offset

    @remembered(lambda key, _: 8 * (_CUT_COUNT + 2 * len(key[1].cuts)))
    def partition(self, op: Operation, classes: Partition) -> int:
        of_ascii = map(classes.class_of, range(_CUT_COUNT))
        return self.append([*of_ascii, len(classes.cuts), *classes.cuts, *classes.classes])

    def expand(self, op: Operation, state: int) -> None:
        term = self.terms[state]
        classes, targets = edges(op, term)
        first_target, partition = self.append([self.state(op, end) for end in targets]), self.partition(op, classes)
        byte_set, longest, farthest, _ = widest_run(op, term)
        run = (min(longest, FAR) if farthest < FAR // 2 else 0, min(farthest, FAR))
        words = struct.unpack("<4i", byte_set.to_bytes(16, "little"))
        self.cells[state : state + _STATE_CELLS] = partition, self.cells[state + _DISTANCE], first_target, *run, *words


_SPARE_HEAPS = Table[_Heap, None](is_shared=True)  # their cells are counted as they are filled


class Scan(NamedTuple):
    ids: Ints  # the tokens that stay inside the lexeme, or end just where it does
    exits: Ints  # the nodes at which the lexeme may end and some token goes on, and their characters
    ceiling: int  # no token commits to more characters than this, counting those that must follow it
    latest_exit: int  # the most characters before a closing quote
    farthest: int  # the most characters that must follow one token
    # For each token: its state (0 once closed), partial character, characters written and characters committed to.
    ends: Ints
    terms: dict[int, Term]  # of those states


def scan(
    op: Operation, trie: Trie, term: Term, pending: int, quoted: bool, pruned: tuple[int, ...], *, ends: bool
) -> Scan:
    """Scan all but the subtrees at the sorted nodes `pruned`. `ends` is filled in only on request."""
    spares = _SPARE_HEAPS.entries(op)
    try:
        heap = spares.popitem()[0]
    except KeyError:
        heap = _Heap()
    stack = np.empty((trie.longest + 1, 3), np.int32)
    stack[0] = heap.state(op, term), pending, 0
    ids, exits = np.empty(len(trie.ids), np.int32), np.empty((trie.nodes.shape[1], 2), np.int32)
    details = np.empty((len(trie.ids) * ends, 4), np.int32)
    cursor, skipped = np.array([1, 0, 0, 0, 0, 0, 0], np.int32), np.array([*pruned, FAR], np.int32)
    summary = _NO_SUMMARY if ends or trie.nodes.shape[1] < _SUMMARISED else _summary(op, trie)
    arguments = (trie.ids, summary, stack, cursor, skipped, ids, exits, details, quoted)
    while state := _scan(trie.nodes, heap.cells, *arguments):
        heap.expand(op, state)
    spares[heap] = None
    _, found, exit_count, ceiling, latest_exit, farthest, _ = cursor.tolist()
    op.spend(found // 10)
    return Scan(ids[:found], exits[:exit_count], ceiling, latest_exit, farthest, details[:found], heap.terms)


_NO_SUMMARY = np.zeros((0, 5), np.int32)


@shared(lambda _, summary: summary.nbytes)
def _summary(op: Operation, trie: Trie) -> Ints:
    return _summarise(trie.nodes, trie.longest)


@kernel(TABLE, INT)
def _summarise(nodes: Ints, longest: int) -> Ints:
    """For each subtree: the byte set of all that is in it, and its height."""
    size = nodes.shape[1] - 1
    summary = np.zeros((size, 5), np.int32)
    pendings = np.zeros(longest + 1, np.int64)
    for node in range(1, size):
        depth, byte = nodes[DEPTH, node], int(nodes[LABEL, node])
        pendings[depth], character = decode(pendings[depth - 1], byte, False)
        is_odd = character == INVALID or byte <= ODD or (character >= 0x80 and is_odd_space(character))
        bit = ODD if is_odd else NON_ASCII if byte >= 0x80 else byte
        summary[node, bit >> 5] = 1 << (bit & 31)
    for node in range(size - 1, 0, -1):
        below = node + 1
        while below < nodes[SKIP, node]:
            for word in range(4):
                summary[node, word] |= summary[below, word]
            summary[node, 4] = max(summary[node, 4], summary[below, 4])
            below = nodes[SKIP, below]
        summary[node, 4] += 1
    return summary


@inlined
def _survives(heap: Ints, state: int, summary: Ints, node: int, quoted: bool) -> bool:
    """Whether the subtree fits the state's run, so that all its tokens stay inside."""
    stray = int(summary[node, 4] > heap[state + _RUN_LONGEST])
    for word in range(4):
        stray |= summary[node, word] & ~heap[state + _RUN + word]
    if quoted:  # control characters, the quote and the backslash are not themselves in a string
        stray |= summary[node, 0] & ~(1 << NON_ASCII)
        stray |= summary[node, 1] & 1 << 34 - 32 | summary[node, 2] & 1 << 92 - 64
    return not stray


@inlined
def _range_of(heap: Ints, classes: int, character: int) -> int:
    cuts = classes + _CUT_COUNT + 1
    low, high = 0, int(heap[cuts - 1])
    while high - low > 1:
        middle = (low + high) >> 1
        if heap[cuts + middle] <= character:
            low = middle
        else:
            high = middle
    return low


@inlined
def _nearest(heap: Ints, state: int, low: int, high: int) -> int:
    """The least distance among the states that a character from `low` to `high` leads to."""
    classes = heap[state + _CLASSES]
    count = heap[classes + _CUT_COUNT]
    cuts = classes + _CUT_COUNT + 1
    best, index = FAR + 1, _range_of(heap, classes, low)
    while best and index < count and heap[cuts + index] <= high:
        best = min(best, heap[heap[heap[state + _TARGETS] + heap[cuts + count + index]] + _DISTANCE])
        index += 1
    return best


@kernel(TABLE, INTS, INTS, TABLE, TABLE, INTS, INTS, INTS, TABLE, TABLE, INT, allocates=False)
def _scan(
    nodes: Ints,
    heap: Ints,
    entries: Ints,
    summary: Ints,
    stack: Ints,
    cursor: Ints,
    pruned: Ints,
    ids: Ints,
    exits: Ints,
    ends: Ints,
    quoted: bool,
) -> int:
    """Returns 0 when done, or a state that needs its transitions."""
    node, found, exit_count = int(cursor[_NODE]), int(cursor[_FOUND]), int(cursor[_EXITS])
    ceiling, next_pruned = int(cursor[_CEILING]), int(cursor[_PRUNED])
    farthest, missing = int(cursor[_FARTHEST]), 0
    while node < nodes.shape[1] - 1:
        depth = nodes[DEPTH, node]
        state, count = int(stack[depth - 1, 0]), int(stack[depth - 1, 2])
        classes = heap[state + _CLASSES]
        if not classes:
            missing = state
            break
        while pruned[next_pruned] < node:
            next_pruned += 1
        stop = nodes[SKIP, node]
        may_skip = len(summary) > 0 and not stack[depth - 1, 1] and pruned[next_pruned] >= stop
        if may_skip and _survives(heap, state, summary, node, quoted):
            rest = heap[state + _RUN_FARTHEST] + (summary[node, 0] & 1 << NON_ASCII)  # and a partial character
            ceiling, farthest = max(ceiling, count + summary[node, 4] + rest), max(farthest, rest)
            for entry in range(nodes[FIRST, node], nodes[FIRST, stop]):
                ids[found] = entries[entry]
                found += 1
            node = stop
            continue
        pending, character = decode(int(stack[depth - 1, 1]), int(nodes[LABEL, node]), quoted != 0)
        rest = FAR + 1  # the characters that must still follow
        if character >= 0:
            cell = character
            if character >= _CUT_COUNT:
                cell = _CUT_COUNT + 1 + heap[classes + _CUT_COUNT] + _range_of(heap, classes, character)
            state = int(heap[heap[state + _TARGETS] + heap[classes + cell]])
            count += 1
            rest = heap[state + _DISTANCE]
        elif character == PARTIAL:
            low, high, astral = span(pending)
            rest = _nearest(heap, state, low, high)
            if astral:
                rest = min(rest, _nearest(heap, state, 0x10000, 0x10FFFF))
            rest += rest != FAR
        elif character != INVALID and not heap[state + _DISTANCE]:
            rest = state = 0
            cursor[_LATEST_EXIT] = max(cursor[_LATEST_EXIT], count)
        if rest > FAR or pruned[next_pruned] == node:
            node = nodes[SKIP, node]
            continue
        ceiling, farthest = max(ceiling, count + rest), max(farthest, rest)
        for entry in range(nodes[FIRST, node], nodes[FIRST, node + 1]):
            ids[found] = entries[entry]
            if len(ends):
                ends[found, 0], ends[found, 1], ends[found, 2] = state, pending, count
                ends[found, 3] = count + rest
            found += 1
        if (character == CLOSED or not (quoted or rest)) and nodes[SKIP, node] > node + 1:
            exits[exit_count, 0], exits[exit_count, 1] = node, count
            exit_count += 1
        stack[depth, 0], stack[depth, 1], stack[depth, 2] = state, pending, count
        node = nodes[SKIP, node] if character == CLOSED else node + 1
    cursor[_NODE], cursor[_FOUND], cursor[_EXITS] = node, found, exit_count
    cursor[_CEILING], cursor[_FARTHEST], cursor[_PRUNED] = ceiling, farthest, next_pruned
    return missing
