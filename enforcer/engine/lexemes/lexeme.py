"""What every lexeme offers.

A lexeme is an immutable state part-way through one regular piece of the output: a string's body, a
number, a key. It is always alive, which means that some further bytes complete it. When it ends it
gives a tag to the rule that started it.
"""

# mypyc: machine

from collections.abc import Hashable
from typing import Final, final

from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.tokens.sets import NO_ROW, TokenSet
from enforcer.engine.vocabulary.trie import Trie

Tag = Hashable
Stops = list[tuple[int, Tag]]  # each offset at which a lexeme may end, with its tag

LONGEST_ENDING: Final = 1 << 20  # no text is built to complete a lexeme, or an output, if it takes more bytes than this


@final
@mypyc_attr(acyclic=True)
class Exit:
    """A way for tokens to run past a lexeme's end."""

    def __init__(self, tag: Tag, rest: Trie) -> None:
        self.tag = tag
        self.rest = rest  # what is left of those tokens


@final
@mypyc_attr(acyclic=True)
class Split(TokenSet):
    """The tokens that surely stay inside, and what becomes of the others. A mask is one whose exits are ignored."""

    def __init__(
        self, ids: bytes = b"", row: Ints = NO_ROW, exits: tuple[Exit, ...] = (), doubtful: TokenSet | None = None
    ) -> None:
        self.ids = ids
        self.row = row
        self.exits = exits
        self.doubtful = doubtful  # only the text so far can decide these

    @property
    def nbytes(self) -> int:
        """Its size as a mask, whose row is another table's."""
        return 240 + len(self.ids) + (0 if self.doubtful is None else len(self.doubtful.ids))

    @staticmethod
    def around(inside: TokenSet, exits: tuple[Exit, ...]) -> "Split":
        return Split(inside.ids, inside.row, exits) if exits or inside.ids or len(inside.row) else NO_TOKENS

    def __sizeof__(self) -> int:
        return self.nbytes + self.row.nbytes + 80 * len(self.exits)


NO_TOKENS: Final = Split()


@mypyc_attr(acyclic=True, allow_interpreted_subclasses=True)
class Lexeme:
    """Equal ones take the same texts. A compiled one is hidden from the garbage collector, so must be in no cycle."""

    @property
    def nbytes(self) -> int:
        """What a state holds on to by having it."""
        return 0

    @property
    def is_one_off(self) -> bool:
        """Whether it holds the text so far. Its states then never recur, so they are not kept; its splits do."""
        return False

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Lexeme | None":
        """The state after `data[start:]`, if more can follow. Adds to `stops` wherever it may end."""
        raise NotImplementedError

    def split(self, op: Operation, trie: Trie) -> Split:
        """Sort the trie's tokens by whether they stay inside, run past the end, or fail."""
        raise NotImplementedError


@final
@mypyc_attr(acyclic=True)
class End(Lexeme):
    """The lexeme of a complete output: it takes the end tokens, and no text."""

    def __init__(self, ids: bytes, tries: tuple[Trie, ...]) -> None:
        self._split, self._tries = Split(ids), tries  # those of whole tokens

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> Lexeme | None:
        return None

    def split(self, op: Operation, trie: Trie) -> Split:
        return self._split if trie in self._tries else NO_TOKENS
