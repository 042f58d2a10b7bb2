"""The lexeme for a whole array of unique items: a plain state, the items so far, and the one being written."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from enforcer.engine.lexemes.lexeme import Split, Stops
from enforcer.engine.lexemes.text import ANY_STRING, first_unusual
from enforcer.engine.matching.machine import State
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.engine.vocabulary.trie import Trie
from enforcer.languages.schema.unique.plain import MOVES, PlainArray
from enforcer.languages.schema.unique.suspects import NO_CHOICE, Alike, ByWord
from enforcer.languages.schema.unique.taken import Rivals, Taken
from enforcer.languages.schema.unique.views import KEPT_OF_ATOM, WITHOUT, Nested, View
from enforcer.languages.schema.unique.words import (
    BACKSLASH,
    BRACKETS,
    CLOSING,
    COMMA,
    OPENING,
    QUOTE,
    first_value,
    start_and_lead,
    word_of,
)

_LONGEST_ATOM = 48  # of a string that is known to be new, no more is carried from step to step
_SHORTENED = b'"\xfd'
_LOOKS_BACK = 12  # items
_NONE: frozenset[Alike] = frozenset()

_VIEWS = Table[tuple[State, Trie, bytes, int, int], View](lambda _, view: view.nbytes, is_shared=False)
# By the start of the open atom's word, and the serial of the items so far.
_NEAR = Table[tuple[ByWord, bytes, int], frozenset[Alike]](lambda _, found: 40 * len(found), is_shared=False)


class UniqueItems(Nested):
    """A state of the array. It links to the one before it, which is where the text of a long item is kept."""

    __slots__ = ("atom", "before", "data", "depth", "length", "peak", "plain", "rivals", "state", "taken")
    is_one_off = True
    nbytes = 900  # with its share of the items

    def __init__(
        self,
        plain: PlainArray,
        state: State,
        taken: Taken,
        rivals: Rivals = (),
        depth: int = 0,
        atom: bytes = b"",
        length: int = 0,
        data: bytes = b"",
        before: "UniqueItems | None" = None,
    ) -> None:
        self.plain, self.state, self.taken = plain, state, taken
        self.rivals = rivals  # none once the item is sure to be new
        self.depth, self.atom, self.length = depth, atom, length  # of the open item: brackets, open atom, bytes
        self.data, self.before = data, before
        self.peak = 0  # a budget's bound on the plain endings up to here, once it has asked

    def past(self, texts: Sequence[bytes] = ()) -> Iterator[bytes]:
        """The open item, in pieces from last to first."""
        left, link = self.length, self
        while left > 0 and link.before is not None:
            yield link.data[-left:]
            left, link = left - len(link.data), link.before

    def text(self) -> bytes:
        return b"".join([*self.past()][::-1])

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops | None) -> "Self | None":
        """The state after some bytes. With no `stops`, it only judges the first item, whatever the counts."""
        plain, state, taken, rivals = self.plain, self.state, self.taken, self.rivals
        depth, atom, length = self.depth, self.atom, self.length
        if start:
            data = data[start:]
        if state.lexeme is ANY_STRING and not state.others and first_unusual(data, 0) == len(data):  # the usual case
            atom, length = atom + data, length + len(data)
        else:
            move = MOVES.get(op, (state, data, not atom)) or plain.find_move(op, state, atom, data, self.past)
            moved, end, pieces = move
            if moved is None:
                return None
            state = moved
            opened, atom = -length if length else None, b""  # where the item begins in `data`
            for first, begin, stop, is_open in pieces:
                if first == COMMA:
                    if taken.size >= plain.usual_count and not depth and stops is not None:
                        if not plain.has_item_left(op, taken):
                            return None
                    continue
                if opened is None:
                    if stop == end and first in CLOSING:
                        break
                    opened = begin
                if first in BRACKETS:
                    depth += 1 if first in OPENING else -1
                    if depth:
                        continue
                    item = data[opened:stop] if opened >= 0 else self.text() + data[:stop]
                    word = first_value(item)[0]
                else:
                    item = data[begin:stop] if begin >= 0 else self.atom + data[:stop]
                    if is_open:
                        atom = item
                        break
                    if depth:
                        rivals = rivals if rivals == () else taken.narrowed(rivals, word_of(item))
                        continue
                    if len(item) < stop - opened:  # it was shortened
                        item = self.text() + data[:stop]
                    word = word_of(item)
                if rivals != () and taken.has(word):
                    return None
                if stops is None:
                    return self
                taken, rivals, opened = taken.plus(word, item), None, None
            if end:
                if stops is not None and taken.size >= plain.least:
                    stops.append((start + end, None))
                return None if stops is not None else self
            length = 0 if opened is None else len(data) - opened
        if len(atom) > 1 and atom[0] == QUOTE:
            if rivals != () and not taken.has_start(start_and_lead(atom)[0] if BACKSLASH in atom else atom):
                rivals = ()
            if len(atom) > _LONGEST_ATOM and rivals == () and BACKSLASH not in atom[-KEPT_OF_ATOM:]:
                atom = _SHORTENED
        after = type(self)(plain, state, taken, rivals, depth, atom, length, data, self)
        if rivals == () or not length or state.lexeme is ANY_STRING or plain.is_roomy(op, state, taken.plenty):
            return after
        return after if after._can_be_new(op) else None

    def _can_be_new(self, op: Operation) -> bool:
        plain, state, taken = self.plain, self.state, self.taken
        room = plain.room(op, state)
        if room > 1 and (room > taken.size or room > taken.count_starting(start_and_lead(self.atom)[0]) + 1):
            return True
        return self.shortest_new(op) is not None or plain.ending(op, state, self.text()) is None

    def shortest_new(self, op: Operation) -> tuple[bytes, bytes] | None:
        """The text that completes the open item, and its word."""
        completions = self.plain.completions(op, self.state, self.text())
        return next((found for found in completions if not self.taken.has(found[1])), None)

    def view(self, op: Operation, trie: Trie) -> View:
        key = (self.state, trie, start_and_lead(self.atom)[1], self.depth, self.taken.plenty)
        found = _VIEWS.get(op, key)
        return found or _VIEWS.keep(op, key, View(op, self.plain, *key, self.past))

    def split(self, op: Operation, trie: Trie) -> Split:
        taken, atom = self.taken, self.atom
        start, lead = (atom, b'"') if atom and atom[0] == QUOTE and BACKSLASH not in atom else start_and_lead(atom)
        view = _VIEWS.get(op, (self.state, trie, lead, self.depth, taken.plenty)) or self.view(op, trie)
        dead = view.twins.get(start, _NONE)
        if self.rivals != ():
            table = view.first or view.find_first(op, self.past)
            if taken.initials & table.initials if start in NO_CHOICE else table.initials and taken.has_start(start):
                dead |= self._dead_along(op, table, start)
            if table.always:
                dead |= self._dead(op, table.always)
        if taken.initials & view.initials:
            dead = dead.union(*[groups for word, groups in view.repeats.items() if taken.has(word)])
        for group in view.later:
            stops: Stops = []
            if self.consume(op, group.data, 0, stops) is None and not stops:
                dead |= {group}
        if not view.fewest <= taken.size < view.too_many:
            for (before_comma, before_end), groups in view.counted.items():
                is_short = before_end >= 0 and taken.size + before_end < self.plain.least
                if is_short or (before_comma >= 0 and not self.plain.has_item_left(op, taken, before_comma)):
                    dead = dead.union(groups)
        return (WITHOUT.get(op, (view, dead)) or view.without(op, dead)) if dead else view.split

    def _dead_along(self, op: Operation, table: ByWord, start: bytes) -> frozenset[Alike]:
        if self.rivals:
            return self._dead(op, table.along(start, itertools.chain(*self.rivals)))
        near = self._near(op, table, start)
        return self._dead(op, near) if self.depth else near

    def _near(self, op: Operation, table: ByWord, start: bytes) -> frozenset[Alike]:
        """The groups along some taken atom; outside containers, only the dead ones. Each item can only add to them."""
        known, serial = _NEAR.entries(op), self.taken.history[0]
        words: list[bytes] = []
        history = self.taken.history
        for _ in range(_LOOKS_BACK):
            if (found := known.get((table, start, history[0]))) is not None or history[2] is None:
                break
            words += history[1]
            history = history[2]
        if found is None:
            found, words = _NONE, [*self.taken.starting(start)]
        elif history[0] == serial:
            return frozenset(found)
        if groups := table.along(start, words):
            found = found.union(groups if self.depth else self._dead(op, set(groups) - found))
        return _NEAR.keep(op, (table, start, serial), found) if words else frozenset(found)

    def _dead(self, op: Operation, groups: Iterable[Alike]) -> frozenset[Alike]:
        return frozenset([group for group in groups if self.consume(op, group.data, 0, None) is None])
