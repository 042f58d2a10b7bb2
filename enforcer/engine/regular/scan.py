"""Runs a term over every token of a trie at once, skipping the subtrees where it has died.

The kernel reads transitions from one integer heap. It stops when it meets a state that has none yet,
Python derives them, and it goes on from the same node.
"""

from typing import NamedTuple

import numpy as np

from enforcer.engine.regular.decoding import CLOSED, INVALID, PARTIAL, PLAIN_ESCAPE, decode, is_needless, span
from enforcer.engine.regular.heap import (
    CLASSES,
    CUT_COUNT,
    DISTANCE,
    FAR,
    HEIGHT,
    NO_SUMMARY,
    RUN_FARTHEST,
    TARGETS,
    borrow_heap,
    give_back,
    range_of,
    summary_of,
    survives,
)
from enforcer.engine.regular.runs import NON_ASCII
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.native import INTS, TABLE, Ints, cells, inlined, kernel, line
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.scratch import scratch
from enforcer.engine.vocabulary.trie import DEPTH, FIRST, LABEL, SKIP, Trie

# The cursor of a scan, which ends with the pruned nodes; and the rows that it writes.
_NODE, _FOUND, _EXITS, _CEILING, _LATEST_EXIT, _FARTHEST, _NEXT_PRUNED, _QUOTED, _PRUNED = range(9)
_IDS, _EXIT_NODES, _EXIT_COUNTS = range(3)
_NO_DETAILS = np.zeros((0, 4), np.int32)
_ASTRAL, _LAST = 0x10000, 0x10FFFF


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
    op: Operation, trie: Trie, term: Term, pending: int, quoted: int, pruned: tuple[int, ...], *, ends: bool
) -> Scan:
    """Scan all but the subtrees at the sorted nodes `pruned`. Unless `ends` is asked for, the result is in scratch."""
    heap, size = borrow_heap(op), trie.size
    out = np.empty((4, size), np.int32) if ends else scratch(size).table
    details = np.empty((len(trie.ids), 4), np.int32) if ends else _NO_DETAILS
    cursor = np.array([1, 0, 0, 0, 0, 0, 0, quoted, *pruned, FAR], np.int32)
    summary = NO_SUMMARY if ends else summary_of(op, trie)
    stack = np.empty((trie.longest + 1, 3), np.int32)
    stack[0] = heap.state(op, term), pending, 0
    while state := _scan(trie.nodes, trie.ids, summary, heap.cells, stack, cursor, out, details):
        heap.expand(op, state)
    give_back(op, heap)
    _, found, exit_count, ceiling, latest_exit, farthest = cursor[:_NEXT_PRUNED].tolist()
    op.spend(found // 10)
    exits = out[_EXIT_NODES : _EXIT_COUNTS + 1, :exit_count].T
    return Scan(out[_IDS, :found], exits, ceiling, latest_exit, farthest, details[:found], heap.terms)


@inlined
def _nearest(heap: Ints, state: int, low: int, high: int) -> int:
    """The least distance among the states that a character from `low` to `high` leads to."""
    classes = heap[state + CLASSES] + 0
    count = heap[classes + CUT_COUNT]
    cuts = classes + CUT_COUNT + 1
    best, index = FAR + 1, range_of(heap, classes, low)
    while best and index < count and heap[cuts + index] <= high:
        length = heap[heap[heap[state + TARGETS] + heap[cuts + count + index]] + DISTANCE] + 0
        best = length if length < best else best
        index += 1
    return best


@kernel(TABLE, INTS, TABLE, INTS, TABLE, INTS, TABLE, TABLE)
def _scan(nodes: Ints, entries: Ints, summary: Ints, terms: Ints, stack: Ints, at: Ints, out: Ints, ends: Ints) -> int:
    """Returns 0 when done, or a state that needs its transitions."""
    heap, cursor, skips, firsts = cells(terms), cells(at), line(nodes, SKIP), line(nodes, FIRST)
    node, found, ceiling, farthest = cursor[_NODE] + 0, cursor[_FOUND] + 0, cursor[_CEILING] + 0, cursor[_FARTHEST] + 0
    quoted, pruned, missing = cursor[_QUOTED] + 0, _PRUNED + cursor[_NEXT_PRUNED], 0
    while node < nodes.shape[1] - 1:
        depth, stop = line(nodes, DEPTH)[node], skips[node] + 0
        above = line(stack, depth - 1)
        state, pending, count = above[0] + 0, above[1] + 0, above[2] + 0
        classes = heap[state + CLASSES] + 0
        if not classes:
            missing = state
            break
        while cursor[pruned] < node:
            pruned += 1
        rest, character, last = FAR + 1, INVALID, node + 1  # `rest` is the characters that must still follow
        may_skip = (len(summary) > 0) & (pending == 0) & (cursor[pruned] >= stop)
        if may_skip and survives(heap, state, line(summary, node), quoted != 0):
            rest = heap[state + RUN_FARTHEST] + (line(summary, node)[0] & 1 << NON_ASCII)  # and a partial character
            count, last = count + line(summary, node)[HEIGHT], stop
        elif cursor[pruned] != node:
            pending, character = decode(pending, line(nodes, LABEL)[node] + 0, quoted)
            if character >= 0:
                cell = character
                if character >= CUT_COUNT:
                    cell = CUT_COUNT + 1 + heap[classes + CUT_COUNT] + range_of(heap, classes, character)
                state = heap[heap[state + TARGETS] + heap[classes + cell]] + 0
                count, rest = count + 1, heap[state + DISTANCE] + 0
            elif character == PARTIAL:
                low, high, astral = span(pending)
                while low < 0x80 and pending >= PLAIN_ESCAPE:  # only some of these may be escaped
                    length = heap[heap[heap[state + TARGETS] + heap[classes + low]] + DISTANCE] + 0
                    rest = length if (length < rest) & (low <= high) & (not is_needless(pending, low)) else rest
                    low += 1
                beyond = _nearest(heap, state, low, high) if low <= high else rest
                rest = beyond if beyond < rest else rest
                beyond = _nearest(heap, state, _ASTRAL + 0, _LAST + 0) if astral else rest
                rest = beyond if beyond < rest else rest
                rest += rest != FAR
            elif (character == CLOSED) & (heap[state + DISTANCE] == 0):
                rest = state = 0
                if count > cursor[_LATEST_EXIT]:
                    cursor[_LATEST_EXIT] = count
        if rest > FAR:
            node = stop
            continue
        ceiling, farthest = count + rest if count + rest > ceiling else ceiling, rest if rest > farthest else farthest
        for entry in range(firsts[node], firsts[last]):
            line(out, _IDS)[found] = cells(entries)[entry]
            if len(ends):
                end = line(ends, found)
                end[0], end[1], end[2], end[3] = state, pending, count, count + rest
            found += 1
        if ((character == CLOSED) | (character >= 0) & (rest + quoted == 0)) & (stop > node + 1):
            line(out, _EXIT_NODES)[cursor[_EXITS]], line(out, _EXIT_COUNTS)[cursor[_EXITS]] = node, count
            cursor[_EXITS] += 1
        own = line(stack, depth + 0)
        own[0], own[1], own[2] = state, pending, count
        node = stop if character == CLOSED else last
    cursor[_NODE], cursor[_FOUND], cursor[_CEILING], cursor[_FARTHEST] = node, found, ceiling, farthest
    cursor[_NEXT_PRUNED] = pruned - _PRUNED
    return missing
