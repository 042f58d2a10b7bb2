"""Some tokens sorted by what they write of items. This goes by their text alone, so all schemas share it."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.vocabulary.trie import Trie
from enforcer.languages.schema.unique.words import (
    BRACKETS,
    CLOSING,
    COMMA,
    END,
    OPENING,
    QUOTE,
    added_by,
    initial_of,
    pieces_of,
    word_of,
)

NO_CHOICE = (b"", b'"')  # every word may follow these
_SPACES = re.compile(rb"\s+")


class Alike:
    """Tokens that differ only in whitespace, or past the array's end. One of them answers for all."""

    __slots__ = ("added", "before_comma", "before_end", "data", "ids", "items", "later", "stops_inside")

    def __init__(self, data: bytes) -> None:
        self.data, self.ids = data, b""
        self.added: bytes | None = None  # to the word of the first atom, if that is known
        self.items = 0  # that it has a part in
        self.before_comma = self.before_end = -1  # how many of them, if it has such a comma or closes the array
        self.later: list[bytes | None] = []  # the items that it completes after the first; a string as its word
        self.stops_inside = False  # an item


class Suspects(NamedTuple):
    groups: list[Alike]
    ambiguous: bytes  # the ids that the trie has with several texts


def find_suspects(op: Operation, trie: Trie, ids: bytes, lead: bytes, depth: int, is_spaced: bool) -> Suspects:
    """Group the tokens that are allowed after an atom with this lead, `depth` brackets inside an item."""
    (known, order), wanted = _by_id(op, trie), np.unique(np.frombuffer(ids, np.int32))
    op.spend(20 * len(wanted))
    spans = zip(wanted.tolist(), known.searchsorted(wanted), known.searchsorted(wanted, "right"), strict=True)
    texts = {
        token: {trie.text(entry) for entry in order[low:high].tolist()} for token, low, high in spans if low < high
    }
    groups: dict[Any, tuple[Alike, list[int]]] = {}
    for token, (data, *others) in texts.items():
        if not others:
            group, outline = _read(lead, depth, data)
            key = (*outline, _SPACES.sub(b" ", data)) if is_spaced else tuple(outline)
            groups.setdefault(key, (group, []))[1].append(token)
    for group, tokens in groups.values():
        group.ids = np.array(tokens, np.int32).tobytes()
    ambiguous = np.array([token for token, own in texts.items() if len(own) > 1], np.int32)
    return Suspects([group for group, _ in groups.values()], ambiguous.tobytes())


suspects = shared(lambda key, found: 2 * len(key[1]) + 300 * len(found.groups))(find_suspects)


@shared(lambda _, found: 2 * found[0].nbytes)
def _by_id(op: Operation, trie: Trie) -> tuple[Ints, Ints]:
    """A trie's ids in order, and the entry of each."""
    order = np.argsort(trie.ids).astype(np.int32)
    return trie.ids[order], order


def _read(lead: bytes, depth: int, data: bytes) -> tuple[Alike, list[Any]]:
    group, has_atom = Alike(data), False
    outline: list[Any] = []
    group.items = int(depth > 0)
    for _, begin, stop, is_open in pieces_of(lead, data):
        text = data[begin:stop] if begin >= 0 else lead + data[:stop]
        outline.append(text)
        if text[0] == COMMA:
            group.before_comma = group.before_comma if depth else group.items
            continue
        if text[0] in CLOSING and not depth:
            group.before_end = group.items
            outline.append(stop == len(data))
            break
        group.items += not depth
        depth += (text[0] in OPENING) - (text[0] in CLOSING)
        if text[0] not in BRACKETS:
            if not has_atom and group.items == 1:
                group.added, has_atom = added_by(lead, text, is_open), True
            if is_open:
                group.stops_inside = True
                outline.append(None)
                break
        if not depth and group.items > 1:
            group.later.append(word_of(text) if text[0] == QUOTE else None)
    group.stops_inside |= depth > 0
    return group, outline


class ByWord:
    """Finds the groups that could make their first atom one of some others."""

    __slots__ = ("always", "initials", "nbytes", "sizes", "table")

    def __init__(self, lead: bytes, groups: list[Alike], always: list[Alike]) -> None:
        self.table: dict[bytes, list[Alike]] = {}
        for group in groups:
            assert group.added is not None
            self.table.setdefault(group.added, []).append(group)
        self.sizes = sorted({len(added) for added in self.table if not added.endswith(END)})
        self.always = always  # those with no word
        self.initials = 0  # of the words that they lead to, from the very start of an atom
        for word in [lead[:1] + added for added in self.table]:
            self.initials |= initial_of(word) if word not in NO_CHOICE else -1
        self.nbytes = 400 + 150 * len(groups)

    def along(self, start: bytes, words: Iterable[bytes]) -> list[Alike]:
        found: list[Alike] = []
        for word in words:
            if word.startswith(start):
                rest = word[len(start) :].rstrip(END)
                found += self.table.get(rest + END, ())
                for size in self.sizes:
                    if size > len(rest):
                        break
                    found += self.table.get(rest[:size], ())
        return found
