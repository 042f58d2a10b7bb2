"""Terms' automata in one integer array, for kernels. A state gets its transitions when a kernel first lacks them."""

import itertools
import struct

import numpy as np

from enforcer.engine.regular.charsets import Partition
from enforcer.engine.regular.decoding import INVALID, decode
from enforcer.engine.regular.runs import NON_ASCII, ODD, is_odd_space, widest_run
from enforcer.engine.regular.search import distance, edges, shortest
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.runtime.native import INTS, TABLE, Ints, cells, helper, inlined, kernel, line
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, remembered, shared
from enforcer.engine.vocabulary.trie import DEPTH, LABEL, SKIP, Trie

FAR = (1 << 30) - 1  # lengths are clamped to this, to fit the heap

# The cells of a state. Offset 0 is the dead state. The last six are its widest run, whose byte set takes four.
# Two are for grammars: one more than the bytes of its shortest word, once asked for; and what may follow its end.
DISTANCE, BYTE_LENGTH, FOLLOWER, CLASSES, TARGETS, _RUN_LONGEST, RUN_FARTHEST, _RUN = range(8)
_STATE_CELLS = _RUN + 4
_SUMMARISED = 300  # a trie with fewer nodes is scanned faster than it is summarised
# A partition is the class of each ASCII character, a count, that many cuts, and their classes.
CUT_COUNT = 128
_LONGEST_MEASURED = 4096
_SERIALS = itertools.count()
_OFFSETS = Table[tuple[int, int], int](200, is_shared=True)  # by the serials of a heap and a term


class Heap:
    """An array of states and transitions. It grows in place, so each scan takes its own from the table of spares."""

    is_shared = True

    def __init__(self) -> None:
        self.cells = np.zeros(1 << 12, np.int32)
        self.cells[DISTANCE] = FAR + 1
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
            offset = 0 if length == NEVER else self.append([min(length, FAR), *[0] * (_STATE_CELLS - 1)])
            if offset and (follower := term.follower(op)):
                following = self.state(op, follower)
                self.cells[offset + FOLLOWER] = following
            self.terms[_OFFSETS.keep(op, (self.serial, term.serial), offset)] = term
        return offset

    @remembered(lambda key, _: 8 * (CUT_COUNT + 2 * len(key[1].cuts)))
    def partition(self, op: Operation, classes: Partition) -> int:
        return self.append([*classes.of_ascii, len(classes.cuts), *classes.cuts, *classes.classes])

    def expand(self, op: Operation, state: int) -> None:
        term = self.terms[state]
        classes, targets = edges(op, term)
        first_target, partition = self.append([self.state(op, end) for end in targets]), self.partition(op, classes)
        byte_set, longest, farthest, _ = widest_run(op, term)
        run = (min(longest, FAR) if farthest < FAR // 2 else 0, min(farthest, FAR))
        words = struct.unpack("<4i", byte_set.to_bytes(16, "little"))
        self.cells[state + CLASSES : state + _STATE_CELLS] = partition, first_target, *run, *words

    def measure(self, op: Operation, state: int) -> None:
        term = self.terms[state]
        is_long = distance(op, term) > _LONGEST_MEASURED
        self.cells[state + BYTE_LENGTH] = 1 + (
            min(4 * distance(op, term), FAR) if is_long else len(shortest(op, term).encode())
        )


_SPARE_HEAPS = Table[Heap, None](is_shared=True)  # their cells are counted as they are filled


def borrow_heap(op: Operation) -> Heap:
    try:
        return _SPARE_HEAPS.entries(op).popitem()[0]
    except KeyError:
        return Heap()


def give_back(op: Operation, heap: Heap) -> None:
    _SPARE_HEAPS.entries(op)[heap] = None


HEIGHT, SUMMARY_CELLS = 4, 5  # after the byte set
NO_SUMMARY = np.zeros((0, SUMMARY_CELLS), np.int32)


def summary_of(op: Operation, trie: Trie) -> Ints:
    return NO_SUMMARY if trie.nodes.shape[1] < _SUMMARISED else _summary(op, trie)


@shared(lambda _, summary: summary.nbytes)
def _summary(op: Operation, trie: Trie) -> Ints:
    summary = np.zeros((trie.nodes.shape[1] - 1, SUMMARY_CELLS), np.int32)
    _summarise(trie.nodes, np.zeros(trie.longest + 1, np.int32), summary)
    return summary


@kernel(TABLE, INTS, TABLE)
def _summarise(nodes: Ints, pendings: Ints, out: Ints) -> None:
    """For each subtree: the byte set of all that is in it, and its height."""
    depths, skips = line(nodes, DEPTH), line(nodes, SKIP)
    unquoted = 0 * len(out)  # not a constant, so that `decode` is compiled once for this and a scan
    for node in range(1, len(out)):
        byte = line(nodes, LABEL)[node] + 0
        cells(pendings)[depths[node]], character = decode(cells(pendings)[depths[node] - 1] + 0, byte, unquoted)
        is_odd = (character == INVALID) | (byte <= ODD) | (character >= 0x80 and is_odd_space(character))
        bit = ODD if is_odd else NON_ASCII if byte >= 0x80 else byte
        line(out, node)[bit >> 5] = 1 << (bit & 31)
    for node in range(len(out) - 1, 0, -1):
        own, below, height = line(out, node), node + 1, 0
        while below < skips[node]:
            for word in range(4):
                own[word] |= line(out, below)[word]
            height = line(out, below)[HEIGHT] + 0 if line(out, below)[HEIGHT] > height else height
            below = skips[below] + 0
        own[HEIGHT] = height + 1


@inlined
def survives(heap: Ints, state: int, summary: Ints, quoted: bool) -> bool:
    """Whether the subtree with that summary fits the state's run, so that all its tokens stay inside."""
    run = state + _RUN
    stray = summary[0] & ~heap[run] | summary[1] & ~heap[run + 1] | summary[2] & ~heap[run + 2]
    # Control characters, the quote and the backslash are not themselves in a string.
    stray |= quoted * (summary[0] & ~(1 << NON_ASCII) | summary[1] & 1 << 34 - 32 | summary[2] & 1 << 92 - 64)
    return (stray | summary[3] & ~heap[run + 3] == 0) & (summary[HEIGHT] <= heap[state + _RUN_LONGEST])  # type: ignore[no-any-return]


@helper
def range_of(heap: Ints, classes: int, character: int) -> int:
    cuts = classes + CUT_COUNT + 1
    low, high = 0, heap[cuts - 1] + 0
    while high - low > 1:
        middle = (low + high) >> 1
        if heap[cuts + middle] <= character:
            low = middle
        else:
            high = middle
    return low
