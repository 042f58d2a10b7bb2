"""Runs a term over every token of a trie at once, skipping the subtrees where it has died or cannot die."""

from typing import Any

import cython
import numpy as np

from enforcer.engine.kernels.views import new_records
from enforcer.engine.regular import decoding, records, runs
from enforcer.engine.regular.heap import FAR
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.tokens.runs import tokens_in
from enforcer.engine.tokens.sets import ROW_THRESHOLD, TokenSet
from enforcer.engine.vocabulary.trie import Trie

if not cython.compiled:
    from enforcer.engine.kernels.tries import FlatTrie, Scratch, scratch
    from enforcer.engine.kernels.views import IntTable
    from enforcer.engine.regular.decoding import decode, is_needless, span
    from enforcer.engine.regular.heap import Heap, Summary, borrow_heap, give_back, summary_of
    from enforcer.engine.regular.records import Place, Places, Subtree

_FAR = cython.declare(cython.int, FAR)
_PARTIAL = cython.declare(cython.int, decoding.PARTIAL)
_CLOSED = cython.declare(cython.int, decoding.CLOSED)
_PLAIN_ESCAPE = cython.declare(cython.int, decoding.PLAIN_ESCAPE)
_NON_ASCII = cython.declare(cython.ulonglong, 1 << runs.NON_ASCII)
# Control characters, the quote and the backslash do not stand for themselves in a string.
_SPECIAL_LOW = cython.declare(cython.ulonglong, 0x4_FFFF_FFFF - (1 << runs.NON_ASCII))
_SPECIAL_HIGH = cython.declare(cython.ulonglong, 1 << (0x5C - 64))


@cython.final
@cython.cclass
class Scan:
    """What a scan found. Its tokens and exits lie in scratch, and last until this thread next runs a kernel."""

    # No token commits to more characters than this, counting those that must follow it.
    ceiling = cython.declare(cython.int, visibility="readonly")
    latest_exit = cython.declare(cython.int, visibility="readonly")  # the most characters before a closing quote
    farthest = cython.declare(cython.int, visibility="readonly")  # the most characters that must follow one token
    # The nodes at which the lexeme may end and some token goes on, each with its characters.
    exits: Any = cython.declare(object, visibility="readonly")
    # For each token: its state (0 once closed), partial character, characters written and characters committed to.
    ends: Any = cython.declare(object, visibility="readonly")
    terms: Any = cython.declare(object, visibility="readonly")  # by state
    _ids: Any
    _room: Scratch
    _trie: Any

    @property
    def ids(self) -> Ints:
        """The tokens that stay inside the lexeme, or end just where it does."""
        if self._ids is None:
            self._ids = np.frombuffer(self._room.ids_in_runs(self._trie.flat), np.int32)
        ids: Ints = self._ids
        return ids

    def tokens(self, op: Operation) -> TokenSet:
        """The same as a set, which is quicker to make."""
        return tokens_found(op, self._trie, self._room)


def tokens_found(op: Operation, trie: Trie, room: Scratch) -> TokenSet:
    """The tokens of the runs that a kernel has added to scratch."""
    if room.entry_count < ROW_THRESHOLD:
        return TokenSet(room.ids_in_runs(trie.flat))
    return tokens_in(op, trie, room.runs())


def scan(
    op: Operation,
    trie: Trie,
    term: Term,
    pending: cython.int,
    quoted: cython.int,
    pruned: tuple[int, ...],
    *,
    ends: cython.bint,
) -> Scan:
    """Scan all but the subtrees at the sorted nodes `pruned`. Only with `ends` does it say where each token leads."""
    flat: FlatTrie = trie.flat
    heap: Heap = borrow_heap(op)
    path: Places = new_records(records.Place, flat.longest + 1)
    path[0] = Place(heap.state(term), pending, 0)
    found: Scan = Scan()
    found.ends = np.empty((len(flat.ids), 4), np.int32) if ends else None
    found.terms, found._trie, found._ids = heap.terms, trie, None
    summary: Summary | None = None if ends else summary_of(op, trie)
    found._room = scratch(flat.size)
    found.exits = found._room.counted_exits(_scan(found, flat, summary, heap, path, quoted, pruned))
    give_back(heap)
    op.spend(found._room.entry_count // 10)
    if ends:  # its users go on to run other kernels
        found.ends, found.exits, found._ids = found.ends[: found._room.entry_count], found.exits.copy(), found.ids
    return found


@cython.cfunc
def _scan(
    found: Scan,
    trie: FlatTrie,
    summary: Summary | None,
    heap: Heap,
    path: Places,
    quoted: cython.int,
    pruned: tuple[int, ...],
) -> cython.int:
    """Fill in `found`, and return the count of exits. `path` has the place at each depth, from the root's."""
    room: Scratch = found._room
    has_ends: cython.bint = found.ends is not None
    ends: IntTable = found.ends
    exit_count: cython.int = 0
    passed: cython.Py_ssize_t = 0  # of `pruned`
    next_pruned: cython.int = 0
    character: cython.int
    entry: cython.int
    found.ceiling = found.latest_exit = found.farthest = 0
    node: cython.int = 1 if path[0].state else trie.node_count
    while node < trie.node_count:
        while next_pruned < node:
            next_pruned = pruned[passed] if passed < len(pruned) else _FAR
            passed += 1
        skip: cython.int = trie.skip[node]
        state: cython.int = path[trie.depth[node] - 1].state
        pending: cython.int = path[trie.depth[node] - 1].pending
        count: cython.int = path[trie.depth[node] - 1].count
        rest: cython.int = _FAR + 1  # the characters that must still follow
        stop: cython.int = node + 1  # the nodes up to here are accepted
        character = _PARTIAL
        if (
            summary is not None
            and not pending
            and next_pruned >= skip
            and _is_safe(heap, state, summary.subtrees[node], quoted)
        ):
            rest = heap.states[state].run_farthest
            if summary.subtrees[node].low & _NON_ASCII:  # and a partial character
                rest += 1
            count, stop = count + summary.subtrees[node].height, skip
        elif next_pruned != node:
            pending, character = decode(pending, trie.label[node], quoted)
            if character >= 0:
                state = heap.move(state, character)
                count, rest = count + 1, heap.states[state].distance
            elif character == _PARTIAL:
                rest = _partial_distance(heap, state, pending)
            elif character == _CLOSED and heap.states[state].distance == 0:
                rest = state = 0
                found.latest_exit = max(found.latest_exit, count)
        if rest > _FAR:
            node = skip
            continue
        found.ceiling, found.farthest = max(found.ceiling, count + rest), max(found.farthest, rest)
        if has_ends:
            for entry in range(room.entry_count, room.entry_count + trie.first_entry[stop] - trie.first_entry[node]):
                ends[entry, 0], ends[entry, 1], ends[entry, 2], ends[entry, 3] = state, pending, count, count + rest
        room.add_run(trie.first_entry[node], trie.first_entry[stop])
        if skip > node + 1 and (character == _CLOSED or (character >= 0 and not rest and not quoted)):
            room.exits[exit_count], room.exit_counts[exit_count] = node, count
            exit_count += 1
        path[trie.depth[node]] = Place(state, pending, count)
        node = skip if character == _CLOSED else stop
    return exit_count


@cython.cfunc
@cython.inline
def _is_safe(heap: Heap, state: cython.int, subtree: Subtree, quoted: cython.int) -> cython.bint:
    """Whether every token of a subtree stays inside."""
    if quoted and subtree.low & _SPECIAL_LOW | subtree.high & _SPECIAL_HIGH:
        return False
    return heap.survives(state, subtree)


@cython.cfunc
def _partial_distance(heap: Heap, state: cython.int, pending: cython.int) -> cython.int:
    """The fewest characters that finish a state, the partial one included, or more than FAR if none do."""
    low: cython.int
    high: cython.int
    is_astral_too: cython.bint
    low, high, is_astral_too = span(pending)
    rest: cython.int = _FAR + 1
    while low < 0x80 and pending >= _PLAIN_ESCAPE:  # only some of these may be escaped
        if low <= high and not is_needless(pending, low):
            target: cython.int = heap.move(state, low)
            rest = min(rest, heap.states[target].distance)
        low += 1
    if low <= high:
        rest = min(rest, heap.nearest(state, low, high))
    if is_astral_too:
        rest = min(rest, heap.nearest(state, 0x10000, 0x10FFFF))
    return rest if rest == _FAR else rest + 1
