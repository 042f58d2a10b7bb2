"""Token bytes as a trie in flat arrays, which kernels can scan and the garbage collector never visits.

Nodes are in preorder, so a subtree is a range of nodes and its tokens are a range of entries. An entry
is the tail of one token: all of it in the vocabulary's own trie, and what is left past the end of a
lexeme in the tries of `tokens.tails`.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from enforcer.engine.kernels import tries
from enforcer.engine.kernels.tries import FlatTrie
from enforcer.engine.runtime.native import Ints

# The rows of `Trie.nodes`, as `FlatTrie` describes them.
LABEL, DEPTH, SKIP, FIRST, CHILDREN, CHILD, BRANCH = range(7)

UNSPELLABLE = tries.UNSPELLABLE
_SERIALS = itertools.count()


class Trie:
    __slots__ = (
        "blob",
        "ends",
        "flat",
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
        self.flat = flat = FlatTrie(blob, ends, ids, lengths)
        self.nodes: Ints = flat.table
        self.longest, self.size = flat.longest, flat.size
        self.opens_with = flat.first_bytes()
        self.words = (len(ends) + 31) // 32
        self.nbytes = 3600 + self.nodes.nbytes + ids.nbytes + lengths.nbytes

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
        return self.text(self.entries(node).start)[: self.flat.depth_of(node)]

    def entries(self, node: int) -> range:
        """The entries that end at `node`."""
        return self.flat.entries(node)

    def ids_at(self, node: int) -> bytes:
        """Their tokens, packed."""
        entries = self.entries(node)
        return self.ids[entries.start : entries.stop].tobytes()

    def children(self, node: int, among: bytes | None = None) -> list[tuple[int, int]]:
        """List each byte that leads on from `node`, or each of `among` that does, with the node that it leads to."""
        return self.flat.children(node, among)

    def along(self, text: bytes) -> Iterator[tuple[int, int]]:
        """The length and the token of each entry that `text` opens with."""
        node = 0
        for size in range(len(text) + 1):
            yield from ((size, token) for token in self.ids[self.entries(node)].tolist())
            if size == len(text) or not (node := self.flat.child(node, text[size])):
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


SINGLE_BYTES = Trie.of([bytes([byte]) for byte in range(256)])  # each under its value
