"""What every lexeme offers.

A lexeme is an immutable state part-way through one regular piece of the output: a string's body, a
number, a key. It is always alive, which means that some further bytes complete it. When it ends it
gives a tag to the rule that started it.
"""

from collections.abc import Hashable
from typing import NamedTuple, Protocol

from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.engine.tokens.sets import NO_ROW, TokenSet
from enforcer.engine.vocabulary.trie import Trie

Tag = Hashable
Stops = list[tuple[int, Tag]]  # each offset at which a lexeme may end, with its tag

LONGEST_ENDING = 1 << 20  # no text is built to complete a lexeme, or an output, if it takes more bytes than this


class Exit(NamedTuple):
    tag: Tag
    rest: Trie  # what is left of the tokens that run past that end


class Split(TokenSet):
    """The tokens that surely stay inside, and what becomes of the others. A mask is one whose exits are ignored."""

    __slots__ = ("doubtful", "exits", "is_plain", "nbytes", "where")

    def __init__(
        self, ids: bytes = b"", row: Ints = NO_ROW, exits: tuple[Exit, ...] = (), doubtful: TokenSet | None = None
    ) -> None:
        self.ids = ids
        self.row = row
        self.exits = exits
        self.doubtful = doubtful  # only the text so far can decide these
        self.where = b""  # the addresses of its parts, once a batch has written it as a mask
        self.is_plain = row is NO_ROW and doubtful is None
        self.nbytes = 240 + len(ids) + (len(doubtful.ids) if doubtful else 0)  # as a mask: its row is another table's

    @staticmethod
    def around(inside: TokenSet, exits: tuple[Exit, ...]) -> "Split":
        return Split(inside.ids, inside.row, exits) if exits or inside.ids or len(inside.row) else NO_TOKENS

    def __sizeof__(self) -> int:
        return self.nbytes + self.row.nbytes + 80 * len(self.exits)


NO_TOKENS = Split()


class Lexeme(Protocol):
    @property
    def nbytes(self) -> int:
        """What a state holds on to by having it."""

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Lexeme | None":
        """The state after `data[start:]`, if more can follow. Adds to `stops` wherever it may end."""

    def split(self, op: Operation, trie: Trie) -> Split:
        """Sort the trie's tokens by whether they stay inside, run past the end, or fail. Use `split_of` to ask."""


class OneOff:
    """A lexeme that holds the text so far. Its states never recur, so they are not kept; its splits do."""

    __slots__ = ()


# Where a mask looks first: an index of the splits that many constraints ask for, which other tables hold and count.
SPLITS = Table[tuple[Lexeme, Trie], Split](0, is_shared=True)


def split_of(op: Operation, lexeme: Lexeme, trie: Trie) -> Split:
    return SPLITS.entries(op).get((lexeme, trie)) or lexeme.split(op, trie)


class End:
    """The lexeme of a complete output: it takes the end tokens, and no text."""

    nbytes = 0

    def __init__(self, ids: bytes, tries: tuple[Trie, ...]) -> None:
        self._split, self._tries = Split(ids), tries  # those of whole tokens

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> None:
        return None

    def split(self, op: Operation, trie: Trie) -> Split:
        return self._split if trie in self._tries else NO_TOKENS
