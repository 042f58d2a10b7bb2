"""The lexemes between JSON's values: whitespace, a comma or colon, and the byte that opens what comes next.

Taking the opening byte too keeps small what is left of the tokens that run past a joint. Numbers and words
have no such byte, so a joint ends just before them. There are few joints, and all schemas share them.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enforcer.automata.lexeme import Endings, Group, Split, Tag, size_of, token_set
from enforcer.caches import SHARED
from enforcer.schema.values import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.vocabulary.trie import ANY_BYTE, Trie, byte_set

LONGEST_WHITESPACE = 40
WHITESPACE_STYLES = ("flexible", "compact", "spaced")

# A joint's tag is the kinds of value that it has opened, or CLOSE.
BARE = NULL | BOOLEAN | NUMBER
CLOSE = 0
OPENERS = {STRING: b'"', ARRAY: b"[", OBJECT: b"{", BARE: b""}
_BARE_STARTS = byte_set(b"-0123456789tfn")


class Joint:
    __slots__ = ("_endings", "is_bare", "moves")

    def __init__(self, moves: dict[int, "Joint | int"], is_bare: bool, endings: Endings) -> None:
        self.moves = moves  # to another state, or to a tag
        self.is_bare = is_bare  # a number or a word may start here
        self._endings = endings

    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> "Joint | None":
        state, offset = self, start
        for byte in data[start:]:
            move = state.moves.get(byte)
            if not isinstance(move, Joint):
                if move is not None:
                    exits.append((offset + 1, move))
                elif state.is_bare and offset > start:
                    exits.append((offset, BARE))
                return None
            state = move
            offset += 1
        if state.is_bare:
            exits.append((offset, BARE))
        return state

    def _walk(self, trie: Trie) -> Iterator[tuple[int, "Joint | int"]]:
        stack = [(0, self)]
        while stack:
            node, state = stack.pop()
            for byte, below in trie.children(node, bytes(state.moves)):
                move = state.moves[byte]
                yield below, move
                if isinstance(move, Joint):
                    stack.append((below, move))

    def split(self, trie: Trie) -> Split:
        found: Split | None = trie.splits.get(self)
        if found is None:
            entries: list[int] = []
            ends: dict[int, list[int]] = {}
            for node, move in self._walk(trie):
                entries += trie.entries(node)
                if not isinstance(move, Joint) or move.is_bare:
                    ends.setdefault(BARE if isinstance(move, Joint) else move, []).append(node)
            rests = (
                (tag, trie.rest(np.array(sorted(nodes), np.int32), _BARE_STARTS if tag == BARE else ANY_BYTE))
                for tag, nodes in sorted(ends.items())
            )
            row, ids = token_set(trie, trie.ids[entries])
            found = (row, ids, tuple((tag, rest) for tag, rest in rests if rest), b"")
            SHARED.keep(trie.splits, self, found, size_of(row, ids))
        return found

    def endings(self) -> Endings:
        return self._endings

    def groups(self, trie: Trie) -> list[Group]:
        found: list[Group] | None = trie.memo.get(("groups", self))
        if found is None:
            entries: dict[Endings, list[int]] = {}
            for node, move in self._walk(trie):
                endings = move._endings if isinstance(move, Joint) else ((b"", move),)
                entries.setdefault(endings, []).extend(trie.entries(node))
            found = [(endings, *token_set(trie, trie.ids[group])) for endings, group in entries.items() if group]
            SHARED.keep(trie.memo, ("groups", self), found, 300 + sum(size_of(row, ids) for _, row, ids in found))
        return found

    def reach(self, trie: Trie) -> int:
        return len(b', "')


@functools.cache
def joint(style: str, lead: bytes, kinds: int, closer: bytes) -> Joint:
    """Either `closer`, or `lead` and then the opening of a value of one of `kinds`. Any of them may be missing."""
    tags = [tag for tag in OPENERS if tag & kinds]
    moves: dict[int, Joint | int] = {OPENERS[tag][0]: tag for tag in tags if tag != BARE}
    is_bare = BARE in tags
    endings: Endings = tuple((OPENERS[tag], tag) for tag in tags)
    if lead and tags:
        for byte in reversed(lead + b" " * (style == "spaced")):
            moves = {byte: _after_whitespace(style, moves, is_bare, endings)}
            is_bare, endings = False, tuple((bytes([byte]) + ending, tag) for ending, tag in endings)
    if closer:
        moves, endings = {**moves, closer[0]: CLOSE}, (*endings, (closer, CLOSE))
    return _after_whitespace(style, moves, is_bare, endings)


def _after_whitespace(style: str, moves: dict[int, Joint | int], is_bare: bool, endings: Endings) -> Joint:
    state = Joint(moves, is_bare, endings)
    for _ in range(LONGEST_WHITESPACE if style == "flexible" else 0):
        state = Joint({**moves, **dict.fromkeys(b" \t\n\r", state)}, is_bare, endings)
    return state


class Doubt(NamedTuple):
    """Stands in a mask for what depends on a key or item still being written: its tokens are tried one by one."""

    within: Joint | None = None  # no token that this joint refuses needs trying

    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> None:
        raise AssertionError("a real step knows its text")

    def split(self, trie: Trie) -> Split:
        if self.within is None:
            return None, b"", (), trie.ids.tobytes()
        entries = [entry for node, _ in self.within._walk(trie) for entry in trie.entries(node)]
        rests = [rest.ids.tobytes() for _, rest in self.within.split(trie)[2]]
        return None, b"", (), b"".join([trie.ids[entries].tobytes(), *rests])

    def endings(self) -> Endings:
        return ()

    def groups(self, trie: Trie) -> list[Group]:
        return []

    def reach(self, trie: Trie) -> int:
        return 0
