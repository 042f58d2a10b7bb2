"""Runs a term over every token of a trie at once, skipping the subtrees where it has died.

The kernel reads transitions from one integer heap. It stops when it meets a state that has none yet,
Python derives them, and it goes on from the same node.
"""

from typing import NamedTuple

import numpy as np

from enforcer.regular.decoding import CLOSED, INVALID, PARTIAL, decode, span
from enforcer.regular.heap import (
    CLASSES,
    CUT_COUNT,
    DISTANCE,
    FAR,
    NO_SUMMARY,
    RUN_FARTHEST,
    TARGETS,
    borrow_heap,
    give_back,
    range_of,
    summary_of,
    survives,
)
from enforcer.regular.runs import NON_ASCII
from enforcer.regular.terms import Term
from enforcer.runtime.native import INT, INTS, TABLE, Ints, inlined, kernel
from enforcer.runtime.operation import Operation
from enforcer.vocabulary.trie import DEPTH, FIRST, LABEL, SKIP, Trie

# The cursor of a scan.
_NODE, _FOUND, _EXITS, _CEILING, _LATEST_EXIT, _FARTHEST, _PRUNED = range(7)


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
    heap = borrow_heap(op)
    stack = np.empty((trie.longest + 1, 3), np.int32)
    stack[0] = heap.state(op, term), pending, 0
    ids, exits = np.empty(len(trie.ids), np.int32), np.empty((trie.nodes.shape[1], 2), np.int32)
    details = np.empty((len(trie.ids) * ends, 4), np.int32)
    cursor, skipped = np.array([1, 0, 0, 0, 0, 0, 0], np.int32), np.array([*pruned, FAR], np.int32)
    summary = NO_SUMMARY if ends else summary_of(op, trie)
    arguments = (trie.ids, summary, stack, cursor, skipped, ids, exits, details, quoted)
    while state := _scan(trie.nodes, heap.cells, *arguments):
        heap.expand(op, state)
    give_back(op, heap)
    _, found, exit_count, ceiling, latest_exit, farthest, _ = cursor.tolist()
    op.spend(found // 10)
    return Scan(ids[:found], exits[:exit_count], ceiling, latest_exit, farthest, details[:found], heap.terms)


@inlined
def _nearest(heap: Ints, state: int, low: int, high: int) -> int:
    """The least distance among the states that a character from `low` to `high` leads to."""
    classes = heap[state + CLASSES]
    count = heap[classes + CUT_COUNT]
    cuts = classes + CUT_COUNT + 1
    best, index = FAR + 1, range_of(heap, classes, low)
    while best and index < count and heap[cuts + index] <= high:
        best = min(best, heap[heap[heap[state + TARGETS] + heap[cuts + count + index]] + DISTANCE])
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
        classes = heap[state + CLASSES]
        if not classes:
            missing = state
            break
        while pruned[next_pruned] < node:
            next_pruned += 1
        stop = nodes[SKIP, node]
        may_skip = len(summary) > 0 and not stack[depth - 1, 1] and pruned[next_pruned] >= stop
        if may_skip and survives(heap, state, summary, node, quoted):
            rest = heap[state + RUN_FARTHEST] + (summary[node, 0] & 1 << NON_ASCII)  # and a partial character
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
            if character >= CUT_COUNT:
                cell = CUT_COUNT + 1 + heap[classes + CUT_COUNT] + range_of(heap, classes, character)
            state = int(heap[heap[state + TARGETS] + heap[classes + cell]])
            count += 1
            rest = heap[state + DISTANCE]
        elif character == PARTIAL:
            low, high, astral = span(pending)
            rest = _nearest(heap, state, low, high)
            if astral:
                rest = min(rest, _nearest(heap, state, 0x10000, 0x10FFFF))
            rest += rest != FAR
        elif character != INVALID and not heap[state + DISTANCE]:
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
