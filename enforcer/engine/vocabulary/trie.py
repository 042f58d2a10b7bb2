"""Token bytes as a trie in flat arrays, which kernels can scan and the garbage collector never visits.

Nodes are in preorder, so a subtree is a range of nodes and its tokens are a range of entries. An entry
is the tail of one token: all of it in the vocabulary's own trie, and what is left past the end of a
lexeme in the tries of `tokens.tails`.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from enforcer.engine.runtime.native import BYTES, INTS, TABLE, Ints, bytes_in, cells, inlined, kernel, line

# The rows of the node table. A last column stands for "past the end".
LABEL = 0  # the byte that leads to the node
DEPTH = 1
SKIP = 2  # the first node after its subtree
FIRST = 3  # its first entry; those before the next node's first end here
CHILDREN = 4  # where its children start in the CHILD row
CHILD = 5
BRANCH = 6  # each child's label again, so that a search among them stays in a few lines of the cache

UNSPELLABLE = 1 << 30
_SERIALS = itertools.count()


class Trie:
    __slots__ = (
        "blob",
        "ends",
        "ids",
        "lengths",
        "longest",
        "nbytes",
        "nodes",
        "opens_with",
        "serial",
        "size",
        "words",
    )

    def __init__(self, blob: bytes, ends: Ints, ids: Ints, lengths: Ints) -> None:
        """Entry i is the last `lengths[i]` bytes of token `ids[i]`, which stops at `ends[ids[i]]` in `blob`."""
        self.blob, self.ends, self.ids, self.lengths = blob, ends, ids, lengths
        self.serial = next(_SERIALS)
        self.longest = int(lengths.max(initial=0))
        room = np.empty((7, int(lengths.sum()) + 2), np.int32)
        work = np.zeros((7, max(len(ids), self.longest, 257) + 1), np.int32)
        self.nodes = room[:, : _build(blob, ends, ids, lengths, room, work) + 1].copy()
        self.size = max(len(ids), self.nodes.shape[1])  # room for any list of entries or nodes
        flags = np.zeros(256, np.uint8)
        flags[self.nodes[BRANCH, : self.nodes[CHILDREN, 1]]] = 1
        self.opens_with = flags.tobytes()  # a flag for each byte
        self.words = (len(ends) + 31) // 32
        self.nbytes = 900 + self.nodes.nbytes + ids.nbytes + lengths.nbytes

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

    def ids_at(self, node: int) -> bytes:
        """Their tokens, packed."""
        return self.ids[self.nodes[FIRST, node] : self.nodes[FIRST, node + 1]].tobytes()

    def children(self, node: int, among: bytes | None = None) -> list[tuple[int, int]]:
        """List each byte that leads on from `node`, or each of `among` that does, with the node that it leads to."""
        labels, starts, children = self.nodes[BRANCH].data, self.nodes[CHILDREN].data, self.nodes[CHILD].data
        if among is None:
            return [(labels[slot], children[slot]) for slot in range(starts[node], starts[node + 1])]
        return [(byte, below) for byte in among if (below := child(labels, starts, children, node, byte))]

    def along(self, text: bytes) -> Iterator[tuple[int, int]]:
        """The length and the token of each entry that `text` opens with."""
        node, labels, starts, children = 0, self.nodes[BRANCH].data, self.nodes[CHILDREN].data, self.nodes[CHILD].data
        for size in range(len(text) + 1):
            yield from ((size, token) for token in self.ids[self.entries(node)].tolist())
            if size == len(text) or not (node := child(labels, starts, children, node, text[size])):
                break

    def nodes_of(self, byte: int) -> Ints:
        """The nodes that this byte leads to, in order."""
        return np.flatnonzero(self.nodes[LABEL, 1:-1] == byte).astype(np.int32) + 1

    def through(self, nodes: Ints) -> "Trie":
        """The trie of the whole entries that pass through one of `nodes`."""
        is_kept = np.zeros(len(self.ids), bool)
        for start, stop in zip(self.nodes[FIRST, nodes], self.nodes[FIRST, self.nodes[SKIP, nodes]], strict=True):
            is_kept[start:stop] = True
        return Trie(self.blob, self.ends, self.ids[is_kept], self.lengths[is_kept])


@inlined
def child(labels: Any, starts: Any, children: Any, node: int, byte: int) -> int:
    """The child of `node` along `byte`, or 0, from the rows BRANCH, CHILDREN and CHILD."""
    low, high = starts[node] + 0, starts[node + 1] + 0
    while low < high:
        middle = (low + high) >> 1
        if labels[middle] == byte:
            return children[middle] + 0  # type: ignore[no-any-return]
        if labels[middle] < byte:
            low = middle + 1
        else:
            high = middle
    return 0


@kernel(BYTES, INTS, INTS, INTS, TABLE, TABLE)
def _build(blob: bytes, token_ends: Ints, entry_ids: Ints, entry_lengths: Ints, nodes: Ints, work: Ints) -> int:
    """Radix-sort the entries in place, and emit a node for each bucket. Returns how many there are.

    A bucket's key is one more than its byte. Key 0 is for the entries that end at the node.
    """
    text, ends, ids, lengths = bytes_in(blob), cells(token_ends), cells(entry_ids), cells(entry_lengths)
    labels, depths, skips, firsts = line(nodes, LABEL), line(nodes, DEPTH), line(nodes, SKIP), line(nodes, FIRST)
    starts, children = line(nodes, CHILDREN), line(nodes, CHILD)
    keys, old_ids, old_lengths, counts = line(work, 0), line(work, 1), line(work, 2), line(work, 3)
    # For each depth on the way down: its node, where its entries stop, and its next free slot in CHILD.
    path, stops, free = line(work, 4), line(work, 5), line(work, 6)
    size, slots, depth, low, high, label = 0, 0, 0, 0, len(entry_ids), 0
    while depth >= 0:
        labels[size], depths[size], firsts[size], starts[size] = label, depth, low, slots
        path[depth], stops[depth], free[depth] = size, high, slots
        size += 1
        least, most = 256, 0
        for i in range(low, high):
            key = text[ends[ids[i]] - lengths[i] + depth] + 1 if lengths[i] > depth else 0
            keys[i], old_ids[i], old_lengths[i] = key, ids[i], lengths[i]
            slots += (key > 0) & (counts[key] == 0)
            counts[key] += 1
            least, most = key if key < least else least, key if key > most else most
        start, ended = low, counts[0]
        for key in range(least, most + 1):
            start, counts[key] = start + counts[key], start
        for i in range(low, high):
            ids[counts[keys[i]]], lengths[counts[keys[i]]] = old_ids[i], old_lengths[i]
            counts[keys[i]] += 1
        for key in range(least, most + 1):
            counts[key] = 0
        low += ended
        while depth >= 0 and low == stops[depth]:
            skips[path[depth]] = size
            depth -= 1
        if depth >= 0:
            label, high = text[ends[ids[low]] - lengths[low] + depth] + 0, low + 1
            while high < stops[depth] and text[ends[ids[high]] - lengths[high] + depth] == label:
                high += 1
            children[free[depth]], line(nodes, BRANCH)[free[depth]] = size, label
            free[depth] += 1
            depth += 1
    firsts[size], starts[size] = len(entry_ids), slots
    return size


SINGLE_BYTES = Trie.of([bytes([byte]) for byte in range(256)])  # each under its value
