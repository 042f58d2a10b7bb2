"""The lexeme for a finite set of texts: keys, enum values, choices.

The texts are kept sorted in one byte string, so that narrowing them by a token takes two searches and
one replacement, each in C, and equal sets hash alike in every schema.
"""

# mypyc: machine

from collections.abc import Iterable
from typing import Final, Self, cast, final

import numpy as np

from enforcer.engine.lexemes.lexeme import NO_TOKENS, Exit, Lexeme, Split, Stops, Tag
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie

_GAP: Final = b"\xfe"  # never part of UTF-8
_ENDED: Final = b"\xfe\xfe"
# A walk that is within both is quicker to repeat than to keep.
_FEW_TOKENS: Final = 512
_FEW_BYTES: Final = 512
# By the texts, whether they are untagged, and the trie's serial.
_SPLITS: Final = Table[tuple[bytes, bool, int], Split](
    lambda key, split: len(key[0]) + split.__sizeof__(), is_shared=True
)


@mypyc_attr(acyclic=True)
class Literals(Lexeme):
    def __init__(self, blob: bytes, read: bytes | None) -> None:
        self.blob = blob  # what is left of each text, between gaps
        self.read = read  # the bytes so far, if the whole text is wanted as the tag

    def __hash__(self) -> int:
        return hash((self.blob, self.read))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literals) and self.blob == other.blob and self.read == other.read

    @classmethod
    def of(cls, texts: Iterable[bytes], *, tagged: bool = False) -> Self:
        """The lexeme for some texts, which must be distinct and not empty."""
        return cls(blob_of(sorted(texts)), b"" if tagged else None)

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Literals | None":
        blob, first = self.blob, 0  # the gap before the first text that opens with the bytes so far
        for stop in range(start + 1, len(data) + 1):
            if data[stop - 1] == 0xFE:
                return None
            if blob[first + stop - start] != data[stop - 1]:
                first = blob.find(_GAP + data[start:stop], first)
                if first < 0:
                    return None
            if blob[first + stop - start + 1] == 0xFE:
                stops.append((stop, self._read_with(data, start, stop)))
        rest = _after_prefix(blob, _GAP + data[start:], first)
        if rest.startswith(_ENDED):
            if rest == _ENDED:
                return None
            rest = rest[1:]
        return Literals(rest, self._read_with(data, start, len(data)))

    def _read_with(self, data: bytes, start: int, stop: int) -> bytes | None:
        return None if self.read is None else self.read + data[start:stop]

    def split(self, op: Operation, trie: Trie) -> Split:
        blob, read = self.blob, self.read
        if not trie.opens_with[blob[1]] and blob.count(_GAP) == 2:  # most keys, to what is left of a token
            return NO_TOKENS
        key = (blob, read is None, trie.serial)
        found = _SPLITS.get(op, key)
        if found is None:
            ids, exit_nodes = trie.flat.along_texts(blob)
            if not exit_nodes and len(ids) < 4 * _FEW_TOKENS and len(blob) < _FEW_BYTES:
                return Split(ids) if ids else NO_TOKENS
            found = _SPLITS.keep(op, key, self._walked(op, trie, ids, exit_nodes))
        if not read or not found.exits:
            return found
        exits = [Exit(read + cast(bytes, one.tag), one.rest) for one in found.exits]
        return Split(found.ids, found.row, tuple(exits))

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


@final
@mypyc_attr(acyclic=True)
class Strings(Literals):
    """JSON strings after their opening quote. None opens another, so one can end only at a quote, and only once."""

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Strings | None":
        blob, text = self.blob, data[start:]
        prefix = _GAP + text
        first = blob.find(prefix)
        if first >= 0 and blob[first + len(prefix)] != 0xFE:
            return Strings(_after_prefix(blob, prefix, first), self._read_with(data, start, len(data)))
        size = 0
        while size := text.find(34, size) + 1:
            if prefix[: size + 1] + _GAP in blob:
                stops.append((start + size, self._read_with(data, start, start + size)))
                break
        return None


def blob_of(texts: list[bytes]) -> bytes:
    """Join sorted texts, as a lexeme holds them."""
    return _GAP + _GAP.join(texts) + _GAP


def _after_prefix(blob: bytes, prefix: bytes, first: int) -> bytes:
    """What is left of the texts that open with `prefix`, gap included. The first of them is at `first`."""
    end = first + len(prefix)
    while blob[end] != 0xFE:
        end += 1
    if end + len(prefix) > len(blob) or blob[end + len(prefix) - 1] != prefix[-1]:  # the next text is not one of them
        return _GAP + blob[first + len(prefix) : end + 1]
    return blob[first : blob.index(_GAP, blob.rfind(prefix) + 1) + 1].replace(prefix, _GAP)
