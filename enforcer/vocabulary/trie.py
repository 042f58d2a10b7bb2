"""Token bytes as a trie in flat arrays, which kernels can scan and the garbage collector never visits.

Nodes are in preorder, so a subtree is a range of nodes and its tokens are a range of entries. An entry
is the tail of one token: all of it in the vocabulary's own trie, and what is left past the end of a
lexeme in the tries of `tokens.tails`.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from enforcer.runtime.native import BYTES, INT, INTS, TABLE, Ints, inlined, kernel

# The rows of the node table. A last column stands for "past the end".
LABEL = 0  # the byte that leads to the node
DEPTH = 1
SKIP = 2  # the first node after its subtree
FIRST = 3  # its first entry; those before the next node's first end here
CHILDREN = 4  # where its children start in the CHILD row
CHILD = 5

_EVERY_BYTE = bytes(range(256))
UNSPELLABLE = 1 << 30
_SERIALS = itertools.count()


class Trie:
    __slots__ = ("blob", "ends", "ids", "lengths", "longest", "nbytes", "nodes", "serial", "size", "words")

    def __init__(self, blob: bytes, ends: Ints, ids: Ints, lengths: Ints) -> None:
        """Entry i is the last `lengths[i]` bytes of token `ids[i]`, which stops at `ends[ids[i]]` in `blob`."""
        self.blob, self.ends, self.ids, self.lengths = blob, ends, ids, lengths
        self.serial = next(_SERIALS)
        self.nodes = _build(blob, ends, ids, lengths)
        self.size = max(len(ids), self.nodes.shape[1])  # room for any list of entries or nodes
        self.longest = int(lengths.max(initial=0))
        self.words = (len(ends) + 31) // 32
        self.nbytes = 600 + self.nodes.nbytes + ids.nbytes + lengths.nbytes

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> "Trie":
        """The trie of the non-empty texts, each under its index."""
        lengths = np.fromiter(map(len, texts), np.int32, len(texts))
        ids = np.flatnonzero(lengths).astype(np.int32)
        return cls(b"".join(texts), np.cumsum(lengths, dtype=np.int32), ids, lengths[ids])

    def text(self, entry: int) -> bytes:
        end = self.ends[self.ids[entry]]
        return self.blob[end - self.lengths[entry] : end]

    def path(self, node: int) -> bytes:
        return self.text(self.nodes[FIRST, node])[: self.nodes[DEPTH, node]]

    def entries(self, node: int) -> range:
        """The entries that end at `node`."""
        return range(self.nodes[FIRST, node], self.nodes[FIRST, node + 1])

    def children(self, node: int, among: bytes | None = None) -> list[tuple[int, int]]:
        """Each byte that leads on from `node`, or each of `among` that does, and the node that it leads to."""
        return _children(self.nodes, node, _EVERY_BYTE if among is None else among)

    def along(self, text: bytes) -> Iterator[tuple[int, int]]:
        """The length and the token of each entry that `text` opens with."""
        node = 0
        for size in range(len(text) + 1):
            yield from ((size, token) for token in self.ids[self.entries(node)].tolist())
            if not (below := self.children(node, text[size : size + 1])):
                break
            node = below[0][1]

    def nodes_of(self, byte: int) -> Ints:
        """The nodes that this byte leads to, in order."""
        return np.flatnonzero(self.nodes[LABEL, 1:-1] == byte).astype(np.int32) + 1

    def through(self, nodes: Ints) -> "Trie":
        """The trie of the whole entries that pass through one of `nodes`."""
        is_kept = np.zeros(len(self.ids), bool)
        for start, stop in zip(self.nodes[FIRST, nodes], self.nodes[FIRST, self.nodes[SKIP, nodes]], strict=True):
            is_kept[start:stop] = True
        return Trie(self.blob, self.ends, self.ids[is_kept], self.lengths[is_kept])

    def spell(self, text: bytes) -> tuple[int, int]:
        """The fewest tokens that spell `text` (or UNSPELLABLE), and the first of them."""
        return _spell(self.nodes, self.ids, text)


@inlined
def child(nodes: Ints, node: int, byte: int) -> int:
    """The child of `node` along `byte`, or 0."""
    low, high = nodes[CHILDREN, node], nodes[CHILDREN, node + 1]
    while low < high:
        middle = (low + high) >> 1
        found: int = nodes[CHILD, middle]
        if nodes[LABEL, found] == byte:
            return found
        if nodes[LABEL, found] < byte:
            low = middle + 1
        else:
            high = middle
    return 0


@kernel(TABLE, INT, BYTES)
def _children(nodes: Ints, node: int, among: bytes) -> list[tuple[int, int]]:
    found = [(0, 0)][:0]
    for byte in among:
        below = child(nodes, node, byte)
        if below:
            found.append((np.intp(byte), np.intp(below)))  # type: ignore[arg-type]
    return found


@kernel(BYTES, INTS, INTS, INTS)
def _build(blob: bytes, ends: Ints, ids: Ints, lengths: Ints) -> Ints:
    """Radix-sort the entries in place, and emit a node for each bucket."""
    total, longest = 2, 0
    for length in lengths:
        total += length
        longest = max(longest, length)
    nodes = np.empty((6, total), np.int32)
    scratch = np.empty((3, len(ids)), np.int32)
    counts = np.zeros(258, np.int32)
    open_nodes = np.zeros(longest + 1, np.int32)
    stack = [(0, len(ids), 0, 0, -1)]
    size = slots = 0
    while stack:
        low, high, depth, label, slot = stack.pop()
        if size:
            for closed in range(depth, nodes[DEPTH, size - 1] + 1):
                nodes[SKIP, open_nodes[closed]] = size
            nodes[CHILD, slot] = size
        open_nodes[depth] = size
        nodes[LABEL, size], nodes[DEPTH, size], nodes[FIRST, size], nodes[CHILDREN, size] = label, depth, low, slots
        size += 1
        least, most = 257, 0
        for i in range(low, high):
            key = 0 if lengths[i] == depth else blob[ends[ids[i]] - lengths[i] + depth] + 1
            scratch[0, i], scratch[1, i], scratch[2, i] = key, ids[i], lengths[i]
            counts[key] += 1
            least, most = min(least, key), max(most, key)
        for key in range(max(least, 1), most + 1):
            slots += counts[key] > 0
        stop, slot = high, slots
        for key in range(most, least - 1, -1):
            start = stop - counts[key]
            if key and start < stop:
                slot -= 1
                stack.append((start, stop, depth + 1, key - 1, slot))
            counts[key] = stop = start
        for i in range(low, high):
            place = counts[scratch[0, i]]
            ids[place], lengths[place] = scratch[1, i], scratch[2, i]
            counts[scratch[0, i]] += 1
        for key in range(least, most + 1):
            counts[key] = 0
    for closed in range(nodes[DEPTH, size - 1] + 1):
        nodes[SKIP, open_nodes[closed]] = size
    nodes[FIRST, size], nodes[CHILDREN, size] = len(ids), slots
    return nodes[:, : size + 1].copy()


@kernel(TABLE, INTS, BYTES)
def _spell(nodes: Ints, ids: Ints, text: bytes) -> tuple[int, int]:
    costs = np.zeros(len(text) + 1, np.int32)
    token = -1
    for start in range(len(text) - 1, -1, -1):
        best, node = UNSPELLABLE, 0
        if text[start] == 0xFE:  # stands for one byte that is not known yet
            best = min(best, costs[start + 1] + 1)
        for stop in range(start, len(text)):
            node = child(nodes, node, text[stop])
            if not node:
                break
            if nodes[FIRST, node] < nodes[FIRST, node + 1] and costs[stop + 1] < best:
                best, token = costs[stop + 1] + 1, ids[nodes[FIRST, node]]
        costs[start] = best
    return int(costs[0]), token


SINGLE_BYTES = Trie.of([bytes([byte]) for byte in range(256)])  # each under its value
