"""The lexeme for a span of a source: as raw text, or as the body and closing quote of a JSON string.

Its states recur in no other constraint, so what it learns stays out of the vocabulary's tables.
"""

import dataclasses
import heapq
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from enforcer.engine.lexemes.lexeme import Lexeme, Split, Stops
from enforcer.engine.lexemes.text import QUOTING, Mode, spelled, split_at
from enforcer.engine.regular import decoding
from enforcer.engine.regular.acyclic import Acyclic
from enforcer.engine.regular.decoding import CLOSED, PARTIAL, decode
from enforcer.engine.regular.heap import FAR
from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.engine.regular.wordsets import NO_WORDS, WordSet, after_prefix
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie

_SPLITS = Table[tuple["Span", Trie], Split](lambda key, split: key[0].nbytes + split.__sizeof__(), is_shared=False)
_CLOSED = -1  # in place of a state


@dataclasses.dataclass(unsafe_hash=True, slots=True)  # it never changes, but a frozen one is slow to make
class Span(Lexeme):
    spans: Acyclic
    mode: Mode
    least: int = 0  # characters still owed
    most: int = UNBOUNDED  # characters still allowed
    rivals: WordSet = NO_WORDS  # what is left of each string that it must not become
    state: int = 0
    pending: int = 0  # a partial character

    @property
    def nbytes(self) -> int:
        return 160 + (100 * len(self.rivals) if isinstance(self.rivals, frozenset) else 0)

    def with_rivals(self, rivals: WordSet) -> "Span":
        return Span(self.spans, self.mode, self.least, self.most, rivals, self.state, self.pending)

    def other_than(self, op: Operation, rivals: WordSet) -> "Span | None":
        """The span without some strings, or None if none is left."""
        room = self.room(op, len(rivals) + 1)
        span = self.with_rivals(rivals) if rivals or self.rivals else self
        return span if room > len(rivals) or (room and next(span.completions(op), None) is not None) else None

    def room(self, op: Operation, wanted: int) -> int:
        """A lower bound on its completions, rivals included. No more than `wanted` are counted."""
        return self.spans.count(op, self.state, self.pending, self.least, self.most, wanted)

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Span | None":
        spans, mode, least, most = self.spans, self.mode, self.least, self.most
        rivals, state, pending = self.rivals, self.state, self.pending
        quoting, count = QUOTING.get(mode, 0), 0
        for offset in range(start, len(data)):
            pending, character = decode(pending, data[offset], quoting)
            if character == PARTIAL:
                continue
            if character != CLOSED:
                if not (state := spans.target(state, character)):
                    return None
                count, rivals = count + 1, rivals and after_prefix(rivals, chr(character))
            if character == CLOSED or not quoting:
                is_done = not spans.nearest[state] and least <= count and not 0 <= most < count
                is_followed = offset + 1 == len(data) or isinstance(mode, str) or data[offset + 1] in mode
                if is_done and is_followed and "" not in rivals:
                    stops.append((offset + 1, None))
                if quoting:
                    return None
        if 0 <= most < count or not (quoting or spans.farthest[state]):
            return None
        return self._after(state, pending, count).other_than(op, rivals or NO_WORDS)

    def _after(self, state: int, pending: int, count: int) -> "Span":
        most = self.most if self.most == UNBOUNDED else self.most - count
        return Span(self.spans, self.mode, max(self.least - count, 0), most, NO_WORDS, state, pending)

    def split(self, op: Operation, trie: Trie) -> Split:
        found = _SPLITS.entries(op).get((self, trie))
        if found is None:
            walk = self._checked_walk(op, trie)
            tokens = TokenSet.of(trie.ids[walk.entries], trie.words)
            found = _SPLITS.keep(op, (self, trie), split_at(op, self.mode, trie, tokens, walk.exits))
        return found

    def _walk(self, op: Operation, trie: Trie) -> "_Walk":
        """Walk a trie as if the span had no rivals."""
        quoting = QUOTING.get(self.mode, 0)
        return _Walk(*self.spans.walk(op, trie, quoting, self.state, self.pending, self.least, self.most))

    def _checked_walk(self, op: Operation, trie: Trie) -> "_Walk":
        walk = self._walk(op, trie)
        if not self.rivals:
            return walk
        is_kept = np.ones(len(walk.entries), bool)
        for index in self._near_rivals(op, walk):
            stops: Stops = []
            is_kept[index] = bool(self.consume(op, trie.text(walk.entries[index]), 0, stops) or stops)
        exits = []
        for node in walk.exits.tolist():
            stops = []
            self.consume(op, trie.path(node), 0, stops)
            exits += [node] * len(stops)
        return _Walk(walk.entries[is_kept], walk.ends[is_kept], np.array(exits, np.int32))

    def _near_rivals(self, op: Operation, walk: "_Walk") -> list[int]:
        """The places in a walk of the tokens that may follow a rival."""
        if not self.rivals:
            return []
        near, longest = {_CLOSED, self.state}, walk.ends[:, 2].max(initial=0)
        for rival in self.rivals:
            op.spend(10 * min(len(rival), int(longest)))
            state = self.state
            for character in rival[:longest]:
                if not (state := self.spans.target(state, ord(character))):
                    break
                near.add(state)
        found: list[int] = np.flatnonzero(np.isin(walk.ends[:, 0], [*near])).tolist()
        return found

    def outcomes(self, op: Operation, trie: Trie) -> dict["Span | None", list[int]]:
        """The tokens that stay inside, by the state that they lead to, which is None once the string is closed."""
        walk = self._checked_walk(op, trie)
        near, found = set(self._near_rivals(op, walk)), dict[Span | None, list[int]]()
        op.spend(20 * len(walk.entries))
        for index, (entry, end) in enumerate(zip(walk.entries.tolist(), walk.ends.tolist(), strict=True)):
            if index in near:
                after = self.consume(op, trie.text(entry), 0, [])
            else:
                after = None if end[0] == _CLOSED else self._after(*end)
            found.setdefault(after, []).append(int(trie.ids[entry]))
        return found

    def fewest_characters(self) -> int:
        """A lower bound on the length of a completion."""
        return max(self.spans.nearest[self.state], self.least)

    def most_characters(self) -> int:
        """An upper bound on the length of `shortest` after any token."""
        bound = self.least + (len(self.rivals) + 1) * (self.spans.gap + 1)  # a longer word has enough words as prefixes
        return min(bound, self.spans.farthest[self.state], FAR if self.most == UNBOUNDED else self.most)

    def shortest(self, op: Operation) -> str:
        word = self.spans.short_word(op, self.state, self.pending, self.least, self.most)
        return next(self.completions(op)) if word in self.rivals else word

    def completions(self, op: Operation) -> Iterator[str]:
        """The characters that complete it, shortest first, the partial one included."""
        spans, least, most = self.spans, self.least, FAR if self.most == UNBOUNDED else self.most
        firsts, nearest, farthest = spans.first_edges, spans.nearest, spans.farthest
        characters, targets = spans.characters, spans.targets
        allowed, order = decoding.candidates(self.pending) if self.pending else None, itertools.count()
        # Each has the least length of a word through it, and its own text as a linked list, from the end.
        queue: list[tuple[int, int, int, int, Any]] = [(0, 0, next(order), self.state, None)]
        while queue:
            _, depth, _, state, path = heapq.heappop(queue)
            size = -depth
            op.spend(10 + 10 * (firsts[state + 1] - firsts[state]))
            if not nearest[state] and size >= least and (size or not allowed):
                op.spend(size)
                if (word := _text_of(path)) not in self.rivals:
                    yield word
            for edge in range(firsts[state], firsts[state + 1]):
                target = targets[edge]
                total = max(size + 1 + nearest[target], least)
                if total <= min(most, size + 1 + farthest[target]):
                    if size or not allowed or characters[edge] in allowed:
                        heapq.heappush(queue, (total, depth - 1, next(order), target, (characters[edge], path)))

    def spelled(self, completion: str) -> bytes:
        return spelled(self.mode, self.pending, completion)


class _Walk(NamedTuple):
    entries: Ints  # of the trie
    ends: Ints  # for each: its state, its partial character, and how many characters it writes
    exits: Ints  # the nodes at which the lexeme may end and some token goes on


def _text_of(path: Any) -> str:
    backwards = []
    while path:
        character, path = path
        backwards.append(chr(character))
    return "".join(reversed(backwards))
