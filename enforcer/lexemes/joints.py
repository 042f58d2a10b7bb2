"""The lexemes between JSON's values: whitespace, a comma or colon, and the byte that opens what comes next.

Taking the opening byte too keeps small what is left of the tokens that run past a joint. Numbers and words
have no such byte, so a joint ends just before them. There are few joints, and all schemas share them.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enforcer.kinds import ARRAY, BARE, OBJECT, STRING
from enforcer.lexemes.lexeme import SPLITS, Exit, Lexeme, Split, Stops, split_of
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import remembered, shared
from enforcer.tokens import tails
from enforcer.tokens.sets import TokenSet
from enforcer.vocabulary.trie import Trie

LONGEST_WHITESPACE = 40
WHITESPACE_STYLES = ("flexible", "compact", "spaced")  # inside the engine, a number is "flexible" up to that length

# A joint's tag is the kinds of value that it has opened, or CLOSE.
CLOSE = 0
OPENERS = {STRING: b'"', ARRAY: b"[", OBJECT: b"{", BARE: b""}
_BARE_STARTS = bytes(byte in b"-0123456789tfn" for byte in range(256))


class Joint:
    __slots__ = ("is_bare", "moves")
    is_shared, nbytes = True, 0

    def __init__(self, moves: dict[int, "Joint | int"], is_bare: bool) -> None:
        self.moves = moves  # to another state, or to a tag
        self.is_bare = is_bare  # a number or a word may start here

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Joint | None":
        state, offset = self, start
        for byte in data[start:]:
            move = state.moves.get(byte)
            if not isinstance(move, Joint):
                if move is not None:
                    stops.append((offset + 1, move))
                elif state.is_bare and offset > start:
                    stops.append((offset, BARE))
                return None
            state = move
            offset += 1
        if state.is_bare:
            stops.append((offset, BARE))
        return state

    def walk(self, trie: Trie) -> Iterator[tuple[int, "Joint | int"]]:
        stack = [(0, self)]
        while stack:
            node, state = stack.pop()
            for byte, below in trie.children(node, bytes(state.moves)):
                move = state.moves[byte]
                yield below, move
                if isinstance(move, Joint):
                    stack.append((below, move))

    def split(self, op: Operation, trie: Trie) -> Split:
        return SPLITS.keep(op, (self, trie), self._split(op, trie))

    @remembered()
    def _split(self, op: Operation, trie: Trie) -> Split:
        entries: list[int] = []
        ends: dict[int, list[int]] = {}
        for node, move in self.walk(trie):
            entries += trie.entries(node)
            if not isinstance(move, Joint) or move.is_bare:
                ends.setdefault(BARE if isinstance(move, Joint) else move, []).append(node)
        exits = []
        for tag, nodes in sorted(ends.items()):
            follow = _BARE_STARTS if tag == BARE else tails.ANY_BYTE
            if rest := tails.rest(op, trie, np.array(sorted(nodes), np.int32), follow):
                exits.append(Exit(tag, rest))
        return Split.around(TokenSet.of(trie.ids[entries], trie.words), tuple(exits))


@functools.cache
def joint(style: str, lead: bytes, kinds: int, closer: bytes) -> Joint:
    """Either `closer`, or `lead` and then the opening of a value of one of `kinds`. Any of them may be missing."""
    tags = [tag for tag in OPENERS if tag & kinds]
    moves: dict[int, Joint | int] = {OPENERS[tag][0]: tag for tag in tags if tag != BARE}
    is_bare = BARE in tags
    if lead and tags:
        for byte in reversed(lead + b" " * (style == "spaced")):
            moves = {byte: _after_whitespace(style, moves, is_bare)}
            is_bare = False
    if closer:
        moves = {**moves, closer[0]: CLOSE}
    return _after_whitespace(style, moves, is_bare)


def _after_whitespace(style: str, moves: dict[int, Joint | int], is_bare: bool) -> Joint:
    state = Joint(moves, is_bare)
    for _ in range(LONGEST_WHITESPACE if style == "flexible" else int(style) if style.isdigit() else 0):
        state = Joint({**moves, **dict.fromkeys(b" \t\n\r", state)}, is_bare)
    return state


class Doubt(NamedTuple):
    """Stands in a mask for what depends on a key or item still being written: its tokens are tried one by one."""

    within: Lexeme | None = None  # no token that this refuses needs trying

    @property
    def nbytes(self) -> int:
        return 60

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> None:
        raise AssertionError("a real step knows its text")

    def split(self, op: Operation, trie: Trie) -> Split:
        return _doubts(op, self.within, trie)


@shared()
def _doubts(op: Operation, within: Lexeme | None, trie: Trie) -> Split:
    if within is None:
        return Split(doubtful=TokenSet(trie.ids.tobytes()))
    split = split_of(op, within, trie)
    doubtful = TokenSet.union(split, *[TokenSet(rest.ids.tobytes()) for _, rest in split.exits])
    return Split(doubtful=None if doubtful.is_empty() else doubtful)
