"""The lexeme for a finite set of texts: keys, enum values, choices.

The texts are kept sorted in one byte string, so that narrowing them by a token takes two searches and
one replacement, each in C, and equal sets hash alike in every schema.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from enforcer.engine.lexemes.lexeme import NO_TOKENS, Exit, Split, Stops, Tag
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie

_GAP = b"\xfe"  # never part of UTF-8
_ENDED = _GAP + _GAP
_FEW_TOKENS, _FEW_BYTES = 512, 512  # a walk that is within both is quicker to repeat than to keep
# By the texts, whether they are untagged, and the trie's serial.
_SPLITS = Table[tuple[bytes, bool, int], Split](lambda key, split: len(key[0]) + split.__sizeof__(), is_shared=True)


class Literals(NamedTuple):
    blob: bytes  # what is left of each text, between gaps
    read: bytes | None  # the bytes so far, if the whole text is wanted as the tag

    @classmethod
    def of(cls, texts: Iterable[bytes], *, tagged: bool = False) -> Self:
        """The lexeme for some texts, which must be distinct and not empty."""
        return tuple.__new__(cls, (_GAP + _GAP.join(sorted(texts)) + _GAP, b"" if tagged else None))

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Literals | None":
        blob, read = self
        first = 0
        for stop in range(start + 1, len(data) + 1):
            prefix = _GAP + data[start:stop]
            first = blob.find(prefix, first)
            if first < 0:
                return None
            if blob[first + len(prefix)] == 0xFE:
                stops.append((stop, None if read is None else read + prefix[1:]))
        rest = _after_prefix(blob, prefix, first)
        if rest.startswith(_ENDED):
            if rest == _ENDED:
                return None
            rest = rest[1:]
        return tuple.__new__(Literals, (rest, None if read is None else read + prefix[1:]))

    def split(self, op: Operation, trie: Trie) -> Split:
        blob, read = self
        if not trie.opens_with[blob[1]] and blob.count(_GAP) == 2:  # most keys, to what is left of a token
            return NO_TOKENS
        key = (blob, read is None, trie.serial)
        found: Split | None = op.shared[_SPLITS].get(key)
        if found is None:
            ids, exit_nodes = trie.flat.along_texts(blob)
            if not exit_nodes and len(ids) < 4 * _FEW_TOKENS and len(blob) < _FEW_BYTES:
                return Split(ids) if ids else NO_TOKENS
            found = _SPLITS.keep(op, key, self._walked(op, trie, ids, exit_nodes))
        if not read or not found.exits:
            return found
        exits: Any = found.exits
        return Split(found.ids, found.row, tuple([tuple.__new__(Exit, (read + text, rest)) for text, rest in exits]))

    def _walked(self, op: Operation, trie: Trie, ids: bytes, exit_nodes: list[int]) -> Split:
        """The split that a walk has found. A tag is only what is left of its text."""
        nodes = np.array(exit_nodes, np.int32)
        rests: dict[Tag, Trie | None] = {}
        if self.read is not None:
            rests = {trie.path(node): tails.rest(op, trie, nodes[i : i + 1]) for i, node in enumerate(exit_nodes)}
        elif exit_nodes:
            rests = {None: tails.rest(op, trie, nodes)}
        exits = tuple([Exit(text, rest) for text, rest in rests.items() if rest])
        return Split.around(TokenSet.of(np.frombuffer(ids, np.int32), trie.words), exits)

    def entries(self, trie: Trie) -> list[int]:
        """The trie's entries that stay inside."""
        return trie.flat.entries_along_texts(self.blob)

    def first_and_last(self) -> tuple[bytes, bytes]:
        return self.blob[1 : self.blob.index(_GAP, 1)], self.blob[self.blob.rindex(_GAP, 0, -1) + 1 : -1]

    def texts(self) -> list[bytes]:
        return self.blob[1:-1].split(_GAP)

    @property
    def nbytes(self) -> int:
        return 140 + len(self.blob)


class Strings(Literals):
    """JSON strings after their opening quote. None opens another, so one can end only at a quote, and only once."""

    __slots__ = ()

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Strings | None":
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
                stops.append((start + size, None if read is None else read + text[:size]))
                break
        return None


def _after_prefix(blob: bytes, prefix: bytes, first: int) -> bytes:
    """What is left of the texts that open with `prefix`, gap included. The first of them is at `first`."""
    return blob[first : blob.index(_GAP, blob.rfind(prefix) + 1) + 1].replace(prefix, _GAP)
