"""The lexeme for a finite set of texts: keys, enum values, choices.

The texts are kept sorted in one byte string, so that narrowing them by a token takes two searches and
one replacement, each in C, and equal sets hash alike in every schema.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from enforcer.automata.lexeme import Endings, Group, Row, Split, Tag, size_of, token_set
from enforcer.caches import SHARED
from enforcer.native import BYTES, INT, TABLE, Ints, kernel
from enforcer.vocabulary.trie import FIRST, SKIP, Trie, child

_GAP = b"\xfe"  # never part of UTF-8
_ENDED = _GAP + _GAP


class Literals(NamedTuple):
    blob: bytes  # what is left of each text, between gaps
    read: bytes | None  # the bytes so far, if the whole text is wanted as the tag

    @classmethod
    def of(cls, texts: Iterable[bytes], *, tagged: bool = False) -> "Literals":
        """The texts are distinct, and none is empty."""
        return tuple.__new__(cls, (_GAP + _GAP.join(sorted(texts)) + _GAP, b"" if tagged else None))

    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> "Literals | None":
        blob, read = self
        first = 0
        for stop in range(start + 1, len(data) + 1):
            prefix = _GAP + data[start:stop]
            first = blob.find(prefix, first)
            if first < 0:
                return None
            if blob[first + len(prefix)] == 0xFE:
                exits.append((stop, None if read is None else read + prefix[1:]))
        rest = blob[first : blob.index(_GAP, blob.rfind(prefix) + 1) + 1].replace(prefix, _GAP)
        if rest.startswith(_ENDED):
            if rest == _ENDED:
                return None
            rest = rest[1:]
        return tuple.__new__(Literals, (rest, None if read is None else read + prefix[1:]))

    def split(self, trie: Trie) -> Split:
        blob, read = self
        row, ids, exits = trie.memo.get((blob, read is None)) or self._walked(trie)
        if exits and read is not None:
            exits = tuple([(read + (text or b""), rest) for text, rest in exits])
        return row, ids, exits, b""

    def _walked(self, trie: Trie) -> tuple[Row, bytes, tuple[tuple[bytes | None, Trie], ...]]:
        blob, read = self
        entries, nodes = _along(trie, blob)
        if not len(entries) and not len(nodes):
            return None, b"", ()
        exits: list[tuple[bytes | None, Trie | None]] = []
        if len(nodes) and read is None:
            exits = [(None, trie.rest(nodes))]
        elif len(nodes):
            exits = [(trie.path(node), trie.rest(nodes[i : i + 1])) for i, node in enumerate(nodes.tolist())]
        row, ids = token_set(trie, trie.ids[entries])
        found = (row, ids, tuple([(text, rest) for text, rest in exits if rest]))
        return SHARED.keep(trie.memo, (blob, read is None), found, size_of(row, ids) + len(blob))

    def texts(self) -> list[bytes]:
        return self.blob[1:-1].split(_GAP)

    def endings(self) -> Endings:
        return self._endings(self.texts(), 0)

    def _endings(self, texts: list[bytes], skip: int) -> Endings:
        if self.read is None:
            return ((min(texts, key=len)[skip:], None),)
        return tuple([(text[skip:], self.read + text) for text in texts])

    def groups(self, trie: Trie) -> list[Group]:
        texts = self.texts()
        found: list[Group] = []
        for entry in _along(trie, self.blob)[0].tolist():
            prefix = trie.text(entry)
            matching = texts[bisect_left(texts, prefix) : bisect_left(texts, prefix + b"\xff\xff")]
            found.append((self._endings(matching, len(prefix)), None, trie.ids[entry].tobytes()))
        return found

    def reach(self, trie: Trie) -> int:
        return len(self.blob) if len(self.blob) < 64 else max(map(len, self.texts()))


_scratch = np.empty((3, 0), np.int32)  # returning new arrays from a kernel costs more than the walk


def _along(trie: Trie, blob: bytes) -> tuple[Ints, Ints]:
    """The entries along the texts, and the nodes where one ends and a token goes on. Valid until the next call."""
    global _scratch
    size = max(len(trie.ids), trie.nodes.shape[1])
    if size > _scratch.shape[1]:
        _scratch = np.empty((3, size), np.int32)
    entries, exits = divmod(_walk(trie.nodes, blob, trie.longest, _scratch), 1 << 32)
    return _scratch[0, :entries], _scratch[1, :exits]


@kernel(TABLE, BYTES, INT, TABLE, allocates=False)
def _walk(nodes: Ints, blob: bytes, longest: int, out: Ints) -> int:
    for level in range(longest + 1):
        out[2, level] = 0  # the last node reached at each depth
    node = depth = entries = exits = 0
    alive = True
    for offset in range(1, len(blob)):
        byte = blob[offset]
        if byte == 0xFE:
            if alive and nodes[SKIP, node] > node + 1:
                out[1, exits] = node
                exits += 1
            node = depth = 0
            alive = True
        elif alive:
            node = child(nodes, node, byte)
            alive = node != 0
            if alive and out[2, depth] != node:  # sorted texts share a prefix only with their neighbours
                out[2, depth] = node
                for entry in range(nodes[FIRST, node], nodes[FIRST, node + 1]):
                    out[0, entries] = entry
                    entries += 1
            depth += 1
    return entries << 32 | exits
