"""Terms' automata in flat arrays, for kernels. A state gets its transitions when a kernel first asks for one."""

import itertools
from typing import Any

import cython

from enforcer.engine.kernels.views import new_ints, new_records
from enforcer.engine.regular import decoding, records, runs
from enforcer.engine.regular.search import distance, edges, shortest
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.engine.vocabulary.trie import Trie

if not cython.compiled:
    from enforcer.engine.kernels.tries import FlatTrie
    from enforcer.engine.kernels.views import IntView
    from enforcer.engine.regular.decoding import decode
    from enforcer.engine.regular.records import Range, Ranges, States, Subtree, Subtrees, Visits

FAR = (1 << 30) - 1  # lengths are clamped to this, so that two can be added
_FAR = cython.declare(cython.int, FAR)
_INVALID = cython.declare(cython.int, decoding.INVALID)
_ODD = cython.declare(cython.int, runs.ODD)
_NON_ASCII = cython.declare(cython.int, runs.NON_ASCII)
_SPACES = cython.declare(frozenset, frozenset(runs.NON_ASCII_SPACES))
_SUMMARISED = 300  # a trie with fewer nodes is scanned faster than it is summarised
_LONGEST_MEASURED = 4096
_SERIALS = itertools.count()
_SPARE_HEAPS = Table[Any, None](0, is_shared=True)
_PARTS = Table[tuple[int, int], int](lambda _, size: size, is_shared=True)  # counts the bytes of what heaps hold
_SUMMARIES = Table[Any, Any](lambda _, summary: summary.nbytes, is_shared=True)


class Heap:
    """Numbered states and their transitions. State 0 is dead: it has no term, and is never expanded.

    Its arrays are replaced as they grow, so one operation at a time borrows it, and keeps no view of them.
    """

    def __init__(self) -> None:
        self.serial = next(_SERIALS)
        self.terms: list[Any] = [None]  # by state
        self._op: Any = None  # the borrower
        self._numbers: dict[int, int] = {}  # by a term's serial
        self._partitions: dict[Any, tuple[int, int]] = {}  # where each one's classes of ASCII and its ranges start
        self.states: States = new_records(records.State, 256)
        self.ranges: Ranges = new_records(records.Range, 1024)
        self.cells: IntView = new_ints(4096)  # lists of classes and lists of targets
        self.path: Visits = new_records(records.Visit, 256)  # for the borrower's scan, by depth
        self.last_range = self._range_count = self._cell_count = 0
        self.states[0].distance = _FAR + 1

    def state(self, term: Term) -> cython.int:
        """The number of a term's state, which is 0 if it has no word."""
        known = self._numbers.get(term.serial)
        if known is not None:
            return known
        found: cython.int = self._add_state(term)
        state: cython.int = found
        while state and (follower := self.terms[state].follower(self._op)):
            known = self._numbers.get(follower.serial)
            following: cython.int = self._add_state(follower) if known is None else known
            self.states[state].follower = following
            state = following if known is None else 0
        return found

    def _add_state(self, term: Term) -> cython.int:
        length = distance(self._op, term)
        state: cython.int = 0 if length == NEVER else len(self.terms)
        _PARTS.keep(self._op, (self.serial, len(self._numbers)), 200)
        if state:
            if state == len(self.states):
                self.states = new_records(records.State, 2 * state, self.states)
            self.states[state].distance, self.states[state].byte_length = min(length, FAR), -1
            self.terms.append(term)
        self._numbers[term.serial] = state
        return state

    def _add_cells(self, values: Any) -> cython.int:
        start: cython.int = self._cell_count
        if start + len(values) > len(self.cells):
            self.cells = new_ints(2 * (start + len(values)), self.cells)
        for value in values:
            self.cells[self._cell_count] = value
            self._cell_count += 1
        return start

    def _partition(self, classes: Any) -> tuple[int, int]:
        found = self._partitions.get(classes)
        if found is None:
            count = len(classes.cuts)
            _PARTS.keep(self._op, (self.serial, -1 - len(self._partitions)), 8 * (128 + 2 * count))
            found = self._partitions[classes] = self._add_cells(classes.of_ascii), self._range_count
            if self._range_count + count > len(self.ranges):
                size = 2 * (self._range_count + count)
                self.ranges = new_records(records.Range, size, self.ranges)
            for start, kind in zip(classes.cuts, classes.classes, strict=True):
                self.ranges[self._range_count] = Range(start, kind)
                self._range_count += 1
        return found

    def expand(self, state: cython.int) -> cython.int:
        """Give a live state its transitions and its run, unless it has them."""
        if self.states[state].is_expanded:
            return 0
        term = self.terms[state]
        classes, targets = edges(self._op, term)
        first_target: cython.int = self._add_cells([self.state(target) for target in targets])
        first_ascii, first_range = self._partition(classes)
        byte_set, longest, farthest, _ = runs.widest_run(self._op, term)
        self.states[state].first_ascii, self.states[state].first_target = first_ascii, first_target
        self.states[state].first_range, self.states[state].range_count = first_range, len(classes.cuts)
        self.states[state].run_high, self.states[state].run_low = byte_set >> 64, byte_set & 0xFFFF_FFFF_FFFF_FFFF
        self.states[state].run_longest = min(longest, FAR) if farthest < FAR // 2 else 0
        self.states[state].run_farthest, self.states[state].is_expanded = min(farthest, FAR), True
        return 0

    def move(self, state: cython.int, character: cython.int) -> cython.int:
        """The state after a character, from a live one. Past ASCII, it sets `last_range` to the character's."""
        if not self.states[state].is_expanded:
            self.expand(state)
        kind: cython.int
        if character < 128:
            kind = self.cells[self.states[state].first_ascii + character]
        else:
            self.last_range = self._range_of(state, character)
            kind = self.ranges[self.last_range].kind
        return self.cells[self.states[state].first_target + kind]

    def _range_of(self, state: cython.int, character: cython.int) -> cython.int:
        """The range that a character is in, among those of an expanded state."""
        low: cython.int = self.states[state].first_range
        high: cython.int = low + self.states[state].range_count
        while high - low > 1:
            middle: cython.int = (low + high) >> 1
            if self.ranges[middle].start <= character:
                low = middle
            else:
                high = middle
        return low

    def nearest(self, state: cython.int, low: cython.int, high: cython.int) -> cython.int:
        """The least distance among the states that a character from `low` to `high` leads to."""
        self.expand(state)
        best: cython.int = _FAR + 1
        index: cython.int = self._range_of(state, low)
        stop: cython.int = self.states[state].first_range + self.states[state].range_count
        while best and index < stop and self.ranges[index].start <= high:
            target: cython.int = self.cells[self.states[state].first_target + self.ranges[index].kind]
            best = min(best, self.states[target].distance)
            index += 1
        return best

    def byte_length(self, state: cython.int) -> cython.int:
        """The bytes of a live state's shortest word, or a bound on them if it is very long."""
        if self.states[state].byte_length < 0:
            length = distance(self._op, self.terms[state])
            size = 4 * length if length > _LONGEST_MEASURED else len(shortest(self._op, self.terms[state]).encode())
            self.states[state].byte_length = min(size, FAR)
        return self.states[state].byte_length

    def survives(self, state: cython.int, subtree: Subtree) -> cython.bint:
        """Whether a subtree fits a live state's run, so that all its tokens stay inside."""
        if not self.states[state].is_expanded:
            self.expand(state)
        if subtree.height > self.states[state].run_longest:
            return False
        return not (subtree.low & ~self.states[state].run_low | subtree.high & ~self.states[state].run_high)


def borrow_heap(op: Operation) -> Heap:
    """Take a heap from the vocabulary's spares. One that is not given back, as after an error, is simply dropped."""
    heap: Heap
    try:
        heap = _SPARE_HEAPS.entries(op).popitem()[0]
    except KeyError:
        heap = Heap()
    heap._op = op
    return heap


def give_back(heap: Heap) -> None:
    op, heap._op = heap._op, None
    _SPARE_HEAPS.entries(op)[heap] = None


class Summary:
    """The subtree at each branch of a trie. Siblings lie together, so accepting many reads little memory."""

    def __init__(self, trie: FlatTrie) -> None:
        self.subtrees: Subtrees = new_records(records.Subtree, trie.node_count)
        self.nbytes = 500 + 32 * trie.node_count
        pendings: IntView = new_ints(trie.longest + 1)  # by depth
        branches: IntView = new_ints(trie.node_count)  # by node, the one that leads to it
        branch: cython.int
        for branch in range(trie.node_count - 1):
            branches[trie.branch_node[branch]] = branch
        one: cython.ulonglong = 1
        node: cython.int
        character: cython.int
        for node in range(1, trie.node_count):
            byte: cython.int = cython.cast(cython.int, trie.label[node])
            pendings[trie.depth[node]], character = decode(pendings[trie.depth[node] - 1], byte, 0)
            is_odd: cython.bint = character == _INVALID or byte <= _ODD or (character >= 0x80 and character in _SPACES)
            bit: cython.int = _ODD if is_odd else _NON_ASCII if byte >= 0x80 else byte
            low: cython.ulonglong = one << bit if bit < 64 else 0
            high: cython.ulonglong = one << (bit - 64) if bit >= 64 else 0
            stop: cython.int = trie.skip[node]
            self.subtrees[branches[node]] = Subtree(low, high, 1, trie.first_entry[node], trie.first_entry[stop], stop)
        for node in range(trie.node_count - 1, 0, -1):
            own: cython.int = branches[node]
            for branch in range(trie.first_branch[node], trie.first_branch[node + 1]):
                self.subtrees[own].low |= self.subtrees[branch].low
                self.subtrees[own].high |= self.subtrees[branch].high
                self.subtrees[own].height = max(self.subtrees[own].height, self.subtrees[branch].height + 1)


def summary_of(op: Operation, trie: Trie) -> Summary | None:
    """A trie's summary, or None if it is too small to need one."""
    flat: FlatTrie = trie.flat
    if flat.node_count + 1 < _SUMMARISED:
        return None
    found: Summary = _SUMMARIES.entries(op).get(trie) or _SUMMARIES.keep(op, trie, Summary(flat))
    return found
