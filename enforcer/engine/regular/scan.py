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
    from enforcer.engine.regular.records import Subtree, Subtrees, Visit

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
    # The nodes at which the lexeme may end and some token goes on, each with its characters. Without `ends`,
    # a node is left out if all its tokens stay inside.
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
    if len(heap.path) <= flat.longest:
        heap.path = new_records(records.Visit, 2 * flat.longest)
    root: Visit = Visit(0, 0, 0, flat.first_branch[1], heap.state(term), pending, 0)
    found: Scan = Scan()
    found.ends = np.empty((len(flat.ids), 4), np.int32) if ends else None
    found.terms, found._trie, found._ids = heap.terms, trie, None
    summary: Summary | None = None if ends else summary_of(op, trie)
    found._room = scratch(flat.size)
    found.exits = found._room.counted_exits(_scan(found, flat, summary, heap, root, quoted, pruned))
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
    here: Visit,
    quoted: cython.int,
    pruned: tuple[int, ...],
) -> cython.int:
    """Fill in `found`, and return the count of exits."""
    room: Scratch = found._room
    has_ends: cython.bint = found.ends is not None
    ends: IntTable = found.ends
    if summary is not None:
        subtrees: Subtrees = summary.subtrees
    exit_count: cython.int = 0
    passed: cython.Py_ssize_t = 0  # of `pruned`
    next_pruned: cython.int = 0
    character: cython.int
    entry: cython.int
    found.ceiling = found.latest_exit = found.farthest = 0
    depth: cython.int = 0
    # It goes by branches, whose labels lie together, so that it never touches the nodes where the term has died.
    while here.state and (depth or here.branch < here.stop_branch):
        if here.branch == here.stop_branch:
            if exit_count > here.first_exit and not has_ends and _is_all_inside(room, trie, here.node):
                exit_count = here.first_exit  # those tokens are allowed anyway
            depth -= 1
            here = heap.path[depth]
            continue
        branch: cython.int = here.branch
        byte: cython.int = cython.cast(cython.int, trie.branch_label[branch])
        here.branch += 1
        state: cython.int = here.state
        count: cython.int = here.count
        pending: cython.int = 0
        rest: cython.int = _FAR + 1  # the characters that must still follow
        if here.pending or not 0x22 < byte < 0x80 or byte == 0x5C:
            pending, character = decode(here.pending, byte, quoted)
        else:  # it stands for itself
            character = byte
        if character >= 0:
            state = heap.move(state, character)
            count, rest = count + 1, heap.states[state].distance
        elif character == _PARTIAL:
            rest = _partial_distance(heap, state, pending)
        elif character == _CLOSED and heap.states[state].distance == 0:
            rest = state = 0
        if rest > _FAR:
            continue
        node: cython.int = trie.branch_node[branch]
        while next_pruned < node:
            next_pruned = pruned[passed] if passed < len(pruned) else _FAR
            passed += 1
        if next_pruned == node:
            continue
        first: cython.int  # the entries that are accepted
        stop: cython.int
        has_more: cython.bint = False
        may_skip: cython.bint = summary is not None and not here.pending
        if (
            may_skip
            and next_pruned >= subtrees[branch].stop_node
            and _is_safe(heap, here.state, subtrees[branch], quoted)
        ):
            first, stop = subtrees[branch].first_entry, subtrees[branch].stop_entry
            count, rest = here.count + subtrees[branch].height, heap.states[here.state].run_farthest
            if subtrees[branch].low & _NON_ASCII:  # and a partial character
                rest += 1
        else:
            first, stop = trie.first_entry[node], trie.first_entry[node + 1]
            has_more = trie.first_branch[node] < trie.first_branch[node + 1]
        found.ceiling, found.farthest = max(found.ceiling, count + rest), max(found.farthest, rest)
        if character == _CLOSED:
            found.latest_exit = max(found.latest_exit, count)
        if has_ends:
            for entry in range(room.entry_count, room.entry_count + stop - first):
                ends[entry, 0], ends[entry, 1], ends[entry, 2], ends[entry, 3] = state, pending, count, count + rest
        room.add_run(first, stop)
        first_exit: cython.int = exit_count
        if has_more and (character == _CLOSED or (character >= 0 and not rest and not quoted)):
            room.exits[exit_count], room.exit_counts[exit_count] = node, count
            exit_count += 1
        if has_more and character != _CLOSED:
            heap.path[depth] = here
            here = Visit(node, first_exit, trie.first_branch[node], trie.first_branch[node + 1], state, pending, count)
            depth += 1
    return exit_count


@cython.cfunc
@cython.exceptval(-1, check=False)
def _is_all_inside(room: Scratch, trie: FlatTrie, node: cython.int) -> cython.bint:
    """Whether the latest run of entries has all those at and below a node."""
    if not room.bound_count or room.bounds[room.bound_count - 2] > trie.first_entry[node]:
        return False
    return room.bounds[room.bound_count - 1] == trie.first_entry[trie.skip[node]]


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _is_safe(heap: Heap, state: cython.int, subtree: Subtree, quoted: cython.int) -> cython.bint:
    """Whether every token of a subtree stays inside."""
    if quoted and subtree.low & _SPECIAL_LOW | subtree.high & _SPECIAL_HIGH:
        return False
    return heap.survives(state, subtree)


@cython.cfunc
@cython.exceptval(-1, check=False)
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
