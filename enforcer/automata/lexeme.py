"""What every lexeme offers, and sets of tokens.

A lexeme is an immutable state part-way through one regular piece of the output: a string's body, a
number, a key. It is always alive, which means that some further bytes complete it. When it ends it
gives a tag to the rule that started it.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Protocol

import numpy as np

from enforcer.native import FROZEN_INTS, INTS, Ints, kernel
from enforcer.vocabulary.trie import Trie

Tag = Hashable
# Many tokens are a bit row and a few are packed int32 ids. Both are opaque to the garbage collector.
Row = Ints | None
# The tokens that stay inside a lexeme (row, ids); what is left of those that run past its end, by tag;
# and the ids of those that only the text so far can decide.
Split = tuple[Row, bytes, tuple[tuple[Tag, Trie], ...], bytes]
# Short ways to complete a lexeme: the bytes, and the tag that they lead to.
Endings = tuple[tuple[bytes, Tag], ...]
# Tokens that stay inside a lexeme and leave it with the same endings.
Group = tuple[Endings, Row, bytes]

ROW_THRESHOLD = 2048
LONGEST_ENDING = 1 << 20  # no budget is asked to cover more bytes than this
UNKNOWN_BYTE = b"\xfe"  # in an ending: a byte that depends on text not yet written
TOO_LONG = UNKNOWN_BYTE * (LONGEST_ENDING + 1)  # stands for any ending that is too long to build


class Lexeme(Protocol):
    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> "Lexeme | None":
        """The state after `data[start:]`, if more can follow. Adds each (offset, tag) where it may end."""

    def split(self, trie: Trie) -> Split:
        """Sort the trie's tokens by whether they stay inside, run past the end, or fail."""

    def endings(self) -> Endings: ...

    def groups(self, trie: Trie) -> Sequence[Group]:
        """The tokens that stay inside, by their endings."""

    def reach(self, trie: Trie) -> int:
        """No group has an ending with more bytes than this."""


def joined(parts: Iterable[bytes], separator: bytes = b"") -> bytes:
    parts = list(parts)
    return separator.join(parts) if sum(map(len, parts)) <= LONGEST_ENDING else TOO_LONG


def token_set(trie: Trie, ids: Ints) -> tuple[Row, bytes]:
    if len(ids) < ROW_THRESHOLD:
        return None, ids.tobytes()
    row = np.zeros(trie.words, np.int32)
    set_bits(row, ids)
    return row, b""


def either_row(first: Row, second: Row) -> Row:
    """Their union, which is one of them if that will do."""
    return second if first is None else first if second is None or second is first else first | second


def size_of(row: Row, ids: bytes) -> int:
    return 300 + len(ids) + (0 if row is None else row.nbytes)


def unpack(ids: bytes) -> Ints:
    return np.frombuffer(ids, np.int32)


@kernel(INTS, FROZEN_INTS, allocates=False)
def set_bits(row: Ints, ids: Ints) -> None:
    for token in ids:
        row[token >> 5] |= 1 << (token & 31)
