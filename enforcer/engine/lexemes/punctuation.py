"""The lexemes between JSON's values: whitespace, a comma or colon, and the byte that opens what comes next.

Taking the opening byte too keeps small what is left of the tokens that run past a punctuation lexeme. Numbers and words
have no such byte, so it ends just before them. There are few such lexemes, and all schemas share them.
"""

# mypyc: machine

import functools
from collections.abc import Iterator
from typing import Final, NamedTuple, final

import numpy as np

from enforcer.engine.kinds import ARRAY, BARE, OBJECT, STRING
from enforcer.engine.lexemes.lexeme import Exit, Lexeme, Split, Stops
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table, shared
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie

LONGEST_WHITESPACE: Final = 40
WHITESPACE_STYLES = ("flexible", "compact", "spaced")  # inside the engine, a number is "flexible" up to that length

# A punctuation lexeme's tag is the kinds of value that it has opened, or CLOSE.
CLOSE: Final = 0
OPENERS: Final = {STRING: b'"', ARRAY: b"[", OBJECT: b"{", BARE: b""}
_WHITESPACE, _MARKS = b" \t\n\r", b' ,:"[]{}'
_BARE_STARTS: Final = bytes([byte in b"-0123456789tfn" for byte in range(256)])
_MANY_TOKENS: Final = 256  # a row is quicker to write than these ids, and so few lexemes can each have one
_SPLITS: Final = Table[tuple[Lexeme, Trie], Split](lambda _, split: split.__sizeof__(), is_shared=True)


@final
@mypyc_attr(acyclic=True)
class Punctuation(Lexeme):
    def __init__(
        self, marks: dict[int, "Punctuation | int"], is_bare: bool, after_space: "Punctuation | None" = None
    ) -> None:
        self.marks = marks  # to another state, or to a tag
        self.moves = {**marks, **dict.fromkeys(_WHITESPACE, after_space)} if after_space else marks
        self.room: int = after_space.room + 1 if after_space else 0  # for whitespace
        self.is_bare = is_bare  # a number or a word may start here

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Punctuation | None":
        state = self
        for offset in range(start, len(data)):
            move = state.moves.get(data[offset])
            if not isinstance(move, Punctuation):
                if move is not None:
                    stops.append((offset + 1, move))
                elif state.is_bare and offset > start:
                    stops.append((offset, BARE))
                return None
            state = move
        if state.is_bare:
            stops.append((len(data), BARE))
        return state

    def walk(self, op: Operation, trie: Trie, top: int = 0) -> Iterator[tuple[bytes, "Punctuation | int", list[int]]]:
        """Packed ids, the tag or the state (whitespace aside) that they lead to, and the nodes where it may end."""
        gap, room = _gap(op, trie, top), self.room
        bare = [node for depth, node in gap.before_bare if depth <= room] if self.is_bare else []
        yield b"".join(gap.ids[: room + 1]), self, bare
        for byte, move in self.marks.items():
            for depth, node in gap.before.get(byte, ()):
                if depth <= room and isinstance(move, Punctuation):
                    yield from move.walk(op, trie, node)
                elif depth <= room:
                    yield trie.ids_at(node), move, [node]

    def split(self, op: Operation, trie: Trie) -> Split:
        return _SPLITS.get(op, (self, trie)) or _SPLITS.keep(op, (self, trie), self._split(op, trie))

    def _split(self, op: Operation, trie: Trie) -> Split:
        inside = b""
        ends: dict[int, list[int]] = {}
        for ids, move, nodes in self.walk(op, trie):
            inside += ids
            if nodes:
                ends.setdefault(BARE if isinstance(move, Punctuation) else move, []).extend(nodes)
        exits = []
        for tag, nodes in sorted(ends.items()):
            follow = _BARE_STARTS if tag == BARE else tails.ANY_BYTE
            if rest := tails.rest(op, trie, np.array(sorted(nodes), np.int32), follow):
                exits.append(Exit(tag, rest))
        tokens = TokenSet(inside)
        if len(inside) >= 4 * _MANY_TOKENS:
            tokens = TokenSet(b"", tokens.as_row(trie.words))
        return Split.around(tokens, tuple(exits))


class _Gap(NamedTuple):
    """The whitespace below one node of a trie, by its length. Nearly all of a punctuation lexeme's tokens are in it."""

    ids: list[bytes]
    before: dict[int, list[tuple[int, int]]]  # for each byte that follows some: its length, and that byte's node
    before_bare: list[tuple[int, int]]  # its length and its own node, where a number or a word may follow


@shared(lambda _, gap: 400 + sum([40 + len(ids) for ids in gap.ids]) + 150 * sum(map(len, gap.before.values())))
def _gap(op: Operation, trie: Trie, top: int) -> _Gap:
    gap, level = _Gap([], {}, []), [top]
    while level and (depth := len(gap.ids)) <= LONGEST_WHITESPACE:
        gap.ids.append(b"".join([trie.ids_at(node) for node in level if node]))
        above, level = level, []
        for node in above:
            children = trie.children(node)
            if node and any(_BARE_STARTS[byte] for byte, _ in children):
                gap.before_bare.append((depth, node))
            for byte, below in children:
                if byte in _WHITESPACE:
                    level.append(below)
                if byte in _MARKS:
                    gap.before.setdefault(byte, []).append((depth, below))
    return gap


@functools.cache
def punctuation(style: str, lead: bytes, kinds: int, closer: bytes) -> Punctuation:
    """The lexeme for `closer`, or for `lead` and the opening of a value of `kinds`. Any of them may be missing."""
    tags = [tag for tag in OPENERS if tag & kinds]
    moves: dict[int, Punctuation | int] = {OPENERS[tag][0]: tag for tag in tags if tag != BARE}
    is_bare = BARE in tags
    if lead and tags:
        for byte in reversed(lead + b" " if style == "spaced" else lead):
            moves = {byte: _after_whitespace(style, moves, is_bare)}
            is_bare = False
    if closer:
        moves = {**moves, closer[0]: CLOSE}
    return _after_whitespace(style, moves, is_bare)


def _after_whitespace(style: str, moves: dict[int, Punctuation | int], is_bare: bool) -> Punctuation:
    state = Punctuation(moves, is_bare)
    for _ in range(LONGEST_WHITESPACE if style == "flexible" else int(style) if style.isdigit() else 0):
        state = Punctuation(moves, is_bare, state)
    return state


@final
@mypyc_attr(acyclic=True)
class Doubt(Lexeme):
    """Stands in a mask for what depends on a key or item still being written: its tokens are tried one by one."""

    def __init__(self, within: Lexeme | None = None) -> None:
        self.within = within  # no token that this refuses needs trying

    def __hash__(self) -> int:
        return hash(self.within)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Doubt) and self.within == other.within

    @property
    def nbytes(self) -> int:
        return 60

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> Lexeme | None:
        raise AssertionError("a real step knows its text")

    def split(self, op: Operation, trie: Trie) -> Split:
        return _doubts(op, self.within, trie)


@shared()
def _doubts(op: Operation, within: Lexeme | None, trie: Trie) -> Split:
    if within is None:
        return Split(doubtful=TokenSet(trie.ids.tobytes()))
    split = within.split(op, trie)
    doubtful = TokenSet.union(split, *[TokenSet(one.rest.ids.tobytes()) for one in split.exits])
    return Split(doubtful=None if doubtful.is_empty() else doubtful)
