"""Masks under a limit on tokens.

The cost of a state is the fewest tokens that spell its shortest ending, and an end token. A token is
allowed if the cost after it fits in what is left. The matcher also keeps a plan, an ending known to fit,
whose next token is always allowed: so some token always is, however the costs were estimated.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from enforcer.automata.lexeme import UNKNOWN_BYTE, Row, either_row, set_bits, size_of, unpack
from enforcer.automata.terms import NEVER
from enforcer.caches import OPERATION, spend
from enforcer.matching.endings import Finisher
from enforcer.matching.machine import Machine, Past, extended
from enforcer.matching.state import State, Threads
from enforcer.native import Ints
from enforcer.vocabulary.trie import UNSPELLABLE, Trie


class Option(NamedTuple):
    """Tokens that share an ending."""

    cost: int  # of the ending, with its end token
    ending: bytes
    row: Row
    ids: bytes

    def has(self, token: int) -> bool:
        if self.row is not None and self.row[token >> 5] >> (token & 31) & 1:
            return True
        return bool(self.ids) and token in unpack(self.ids)

    def first(self) -> int:
        if self.ids:
            return int(unpack(self.ids)[0])
        assert self.row is not None
        return int(np.unpackbits(self.row.view(np.uint8), bitorder="little").argmax())


class Budget:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.index = machine, machine.index
        self._finisher = Finisher(machine)
        self._options: dict[State, list[Option]] = {}
        self._rows: dict[tuple[State, int], Ints] = {}
        self._costs: dict[bytes, int] = {}

    def reach(self, state: State) -> int:
        """With more tokens left than this, the budget removes none that the state surely allows."""
        if state.reach is None:
            with OPERATION:
                trie = self.machine.trie_at(state)
                state.reach = self._finisher.reach(state, trie) + 1 if trie is self.index.trie else NEVER
        return state.reach

    def cost(self, ending: bytes | None) -> int:
        if ending is None:
            return UNSPELLABLE
        found = self._costs.get(ending)
        if found is None:
            found = self.machine.pool.keep(self._costs, ending, self.index.trie.spell(ending)[0] + 1, 100 + len(ending))
        return found

    def plan(self, state: State | None, past: Past) -> bytes | None:
        """The cheapest of the state's endings, with no unknown bytes."""
        written = b""
        while state is not None:
            endings = (self._finisher.finish(lexeme.endings(), frame) for lexeme, frame in state.threads)
            known = [ending for ending in endings if ending is not None and not ending.startswith(UNKNOWN_BYTE)]
            if not known:
                return None
            head, unknown, _ = min(known, key=lambda ending: (self.cost(ending), ending)).partition(UNKNOWN_BYTE)
            written += head
            if not unknown:
                return written
            spend(1000)
            state, past = self.machine.advance(state, head, past), extended(past, head)
        return None

    def options(self, state: State) -> list[Option]:
        """Every token that the state surely allows, cheapest first. The end tokens are not among them."""
        found = self._options.get(state)
        if found is None:
            groups: dict[bytes, tuple[Row, list[bytes]]] = {}
            self._gather(state.threads, self.machine.trie_at(state), groups)
            found = [Option(self.cost(text), text, row, b"".join(ids)) for text, (row, ids) in groups.items()]
            found = sorted((option for option in found if _has_any(option)), key=lambda option: option[:2])
            size = sum(size_of(option.row, option.ids) + len(option.ending) for option in found)
            self.machine.pool.keep(self._options, state, found, 300 + size)
        return found

    def _gather(self, threads: Threads, trie: Trie, groups: dict[bytes, tuple[Row, list[bytes]]]) -> None:
        for lexeme, frame in threads:
            for endings, row, ids in lexeme.groups(trie):
                text = self._finisher.finish(endings, frame)
                if text is not None:
                    spend(100)
                    known_row, known_ids = groups.get(text) or (None, [])
                    known_ids.append(ids)
                    groups[text] = (either_row(known_row, row), known_ids)
            for tag, rest in lexeme.split(trie)[2]:
                self._gather(self.machine.resume(frame, tag).threads, rest, groups)

    def affordable(self, state: State, left: int) -> Ints:
        """The row of the options that fit when `left` tokens remain after them. The caller must not change it."""
        options = self.options(state)
        count = bisect_right(options, left, key=lambda option: option.cost)
        row = self._rows.get((state, count))
        if row is None:
            row = np.zeros(self.index.trie.words, np.int32)
            for option in options[:count]:
                if option.row is not None:
                    row |= option.row
            set_bits(row, unpack(b"".join(option.ids for option in options[:count])))
            self.machine.pool.keep(self._rows, (state, count), row, size_of(row, b""))
        return row


def _has_any(option: Option) -> bool:
    return bool(option.ids) or (option.row is not None and bool(option.row.any()))
