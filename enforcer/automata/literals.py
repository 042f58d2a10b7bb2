"""The lexeme for a finite set of texts: keys, enum values, choices.

The texts are kept sorted in one byte string, so that narrowing them by a token takes two searches and
one replacement, each in C, and equal sets hash alike in every schema.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from enforcer.automata.lexeme import Endings, Group, Split, Tag, size_of, token_set
from enforcer.caches import SHARED
from enforcer.native import BYTES, INTS, TABLE, Ints, kernel, unchecked
from enforcer.vocabulary.trie import FIRST, SKIP, Trie, child

_GAP = b"\xfe"  # never part of UTF-8
_ENDED = _GAP + _GAP
_FEW_TOKENS, _FEW_BYTES = 512, 512  # a walk that is within both is quicker to repeat than to keep


class Literals(NamedTuple):
    blob: bytes  # what is left of each text, between gaps
    read: bytes | None  # the bytes so far, if the whole text is wanted as the tag

    @classmethod
    def of(cls, texts: Iterable[bytes], *, tagged: bool = False) -> Self:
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
        rest = _after_prefix(blob, prefix, first)
        if rest.startswith(_ENDED):
            if rest == _ENDED:
                return None
            rest = rest[1:]
        return tuple.__new__(Literals, (rest, None if read is None else read + prefix[1:]))

    def split(self, trie: Trie) -> Split:
        blob, read = self
        key = (blob, read is None)
        found: Split | None = trie.memo.get(key)
        if found is None:
            counts = _walk(trie.nodes, trie.ids, blob, _scratch.fitting(trie))
            if counts < _FEW_TOKENS and len(blob) < _FEW_BYTES:  # and no exit, which would be in the high half
                return None, _scratch.ids[:counts].tobytes(), (), b""
            found = self._walked(trie, counts)
            SHARED.keep(trie.memo, key, found, size_of(*found[:2]) + len(blob))
        if not read or not found[2]:
            return found
        exits: Any = found[2]
        return found[0], found[1], tuple([(read + text, rest) for text, rest in exits]), b""

    def _walked(self, trie: Trie, counts: int) -> Split:
        """A tag is only what is left of its text."""
        exit_count, id_count = divmod(counts, 1 << 32)
        nodes = _scratch.table[_EXITS, :exit_count]
        exits: list[tuple[bytes | None, Trie | None]] = []
        if self.read is not None:
            exits = [(trie.path(node), trie.rest(nodes[i : i + 1])) for i, node in enumerate(nodes.tolist())]
        elif exit_count:
            exits = [(None, trie.rest(nodes))]
        row, ids = token_set(trie, _scratch.ids[:id_count])
        return row, ids, tuple([(text, rest) for text, rest in exits if rest]), b""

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
        count = _walk(trie.nodes, trie.ids, self.blob, _scratch.fitting(trie)) % (1 << 32)
        for entry in _scratch.table[_ENTRIES, :count].tolist():
            prefix = trie.text(entry)
            matching = texts[bisect_left(texts, prefix) : bisect_left(texts, prefix + b"\xff\xff")]
            found.append((self._endings(matching, len(prefix)), None, trie.ids[entry].tobytes()))
        return found

    def reach(self, trie: Trie) -> int:
        return len(self.blob) if len(self.blob) < 64 else max(map(len, self.texts()))


class Strings(Literals):
    """JSON strings after their opening quote. None opens another, so one can end only at a quote, and only once."""

    __slots__ = ()

    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> "Strings | None":
        blob, read = self
        text = data[start:]
        prefix = _GAP + text
        first = blob.find(prefix)
        if first >= 0 and blob[first + len(prefix)] != 0xFE:
            rest = _after_prefix(blob, prefix, first)
            return tuple.__new__(Strings, (rest, None if read is None else read + text))
        size = 0
        while size := text.find(34, size) + 1:
            if prefix[: size + 1] + _GAP in blob:
                exits.append((start + size, None if read is None else read + text[:size]))
                break
        return None


def _after_prefix(blob: bytes, prefix: bytes, first: int) -> bytes:
    """What is left of the texts that open with `prefix`, gap included. The first of them is at `first`."""
    return blob[first : blob.index(_GAP, blob.rfind(prefix) + 1) + 1].replace(prefix, _GAP)


# What a walk writes: the ids and entries along the texts, the nodes where one ends and a token goes on, and the last
# node reached at each depth.
_IDS, _ENTRIES, _EXITS, _PATH = range(4)


class _Scratch:
    """Returning new arrays from a kernel costs more than the walk. Its contents last until the next one."""

    def __init__(self) -> None:
        self._size = 0

    def fitting(self, trie: Trie) -> Ints:
        if trie.size > self._size:
            self.table = np.empty((4, trie.size), np.int32)
            self.ids, self._size = self.table[_IDS], trie.size
        return self.table


_scratch = _Scratch()


@unchecked
@kernel(TABLE, INTS, BYTES, TABLE, allocates=False)
def _walk(nodes: Ints, ids: Ints, blob: bytes, out: Ints) -> int:
    """Returns the count of exits in the high half, and of entries in the low."""
    node = depth = deepest = entries = exits = 0
    alive = True
    for offset in range(1, len(blob)):
        byte = blob[offset]
        if byte == 0xFE:
            if alive and nodes[SKIP, node] > node + 1:
                out[_EXITS, exits] = node
                exits += 1
            node = depth = 0
            alive = True
        elif alive:
            node = child(nodes, node, byte)
            alive = node != 0
            # Sorted texts share a prefix only with their neighbours.
            if alive and (depth >= deepest or out[_PATH, depth] != node):
                out[_PATH, depth] = node
                deepest = depth + 1
                for entry in range(nodes[FIRST, node], nodes[FIRST, node + 1]):
                    out[_IDS, entries], out[_ENTRIES, entries] = ids[entry], entry
                    entries += 1
            depth += 1
    return exits << 32 | entries
