"""Terms' automata in one integer array, for kernels. A state gets its transitions when a kernel first lacks them."""

import itertools
import struct

import numpy as np

from enforcer.regular.charsets import Partition
from enforcer.regular.decoding import INVALID, decode
from enforcer.regular.runs import NON_ASCII, ODD, is_odd_space, widest_run
from enforcer.regular.search import distance, edges, shortest
from enforcer.regular.terms import NEVER, Term
from enforcer.runtime.native import INT, TABLE, Ints, inlined, kernel
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import Table, remembered, shared
from enforcer.vocabulary.trie import DEPTH, LABEL, SKIP, Trie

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
    """It grows in place, so a scan takes one out of the table of spares. Threads each fill their own."""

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
        of_ascii = map(classes.class_of, range(CUT_COUNT))
        return self.append([*of_ascii, len(classes.cuts), *classes.cuts, *classes.classes])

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


NO_SUMMARY = np.zeros((0, 5), np.int32)


def summary_of(op: Operation, trie: Trie) -> Ints:
    return NO_SUMMARY if trie.nodes.shape[1] < _SUMMARISED else _summary(op, trie)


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
def survives(heap: Ints, state: int, summary: Ints, node: int, quoted: bool) -> bool:
    """Whether the subtree fits the state's run, so that all its tokens stay inside."""
    stray = int(summary[node, 4] > heap[state + _RUN_LONGEST])
    for word in range(4):
        stray |= summary[node, word] & ~heap[state + _RUN + word]
    if quoted:  # control characters, the quote and the backslash are not themselves in a string
        stray |= summary[node, 0] & ~(1 << NON_ASCII)
        stray |= summary[node, 1] & 1 << 34 - 32 | summary[node, 2] & 1 << 92 - 64
    return not stray


@inlined
def range_of(heap: Ints, classes: int, character: int) -> int:
    cuts = classes + CUT_COUNT + 1
    low, high = 0, int(heap[cuts - 1])
    while high - low > 1:
        middle = (low + high) >> 1
        if heap[cuts + middle] <= character:
            low = middle
        else:
            high = middle
    return low
