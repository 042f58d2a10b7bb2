"""Masks under a limit on tokens.

The cost of a state is the fewest tokens that spell its shortest ending, and an end token. A token is
allowed if the cost after it fits in what is left. The matcher also keeps a plan, an ending known to fit,
whose next token is always allowed: so some token always is, however the costs were estimated.
"""

from bisect import bisect_right
from typing import NamedTuple

from enforcer.budget.endings import UNKNOWN_BYTE, endings_of
from enforcer.budget.finisher import Finisher
from enforcer.budget.groups import groups_of
from enforcer.lexemes.lexeme import split_of
from enforcer.matching.machine import Machine, Past, State, Threads, extended
from enforcer.regular.terms import NEVER
from enforcer.runtime.native import Ints
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import Table, remembered
from enforcer.tokens.sets import TokenSet
from enforcer.vocabulary.trie import UNSPELLABLE, Trie

# With more tokens left than this, the budget removes none that the state surely allows.
REACHES = Table[State, int](0, is_shared=False)


class Option(NamedTuple):
    """Tokens that share an ending."""

    cost: int  # of the ending, with its end token
    ending: bytes
    tokens: TokenSet


class Budget:
    is_shared = False

    def __init__(self, machine: Machine) -> None:
        self.machine, self.index = machine, machine.index
        self._finisher = Finisher(machine)

    def find_reach(self, op: Operation, state: State) -> int:
        trie = self.machine.trie_at(state)
        return REACHES.keep(op, state, self._finisher.reach(op, state, trie) + 1 if trie is self.index.trie else NEVER)

    @remembered(lambda key, _: 40 + len(key[1] or b""))
    def cost(self, op: Operation, ending: bytes | None) -> int:
        return UNSPELLABLE if ending is None else self.index.spell(ending).tokens + 1

    def plan(self, op: Operation, state: State | None, past: Past) -> bytes | None:
        """The cheapest of the state's endings, with no unknown bytes."""
        written = b""
        while state is not None:
            endings = (self._finisher.finish(op, endings_of(op, lexeme), frame) for lexeme, frame in state.threads)
            known = [ending for ending in endings if ending is not None and not ending.startswith(UNKNOWN_BYTE)]
            if not known:
                return None
            head, unknown, _ = min(known, key=lambda ending: (self.cost(op, ending), ending)).partition(UNKNOWN_BYTE)
            written += head
            if not unknown:
                return written
            op.spend(100)
            state, past = self.machine.advance(op, state, head, past), extended(past, head)
        return None

    @remembered(lambda _, found: sum([110 + len(one.ending) + one.tokens.__sizeof__() for one in found]))
    def options(self, op: Operation, state: State) -> list[Option]:
        """Every token that the state surely allows, cheapest first. The end tokens are not among them."""
        groups: dict[bytes, list[TokenSet]] = {}
        self._gather(op, state.threads, self.machine.trie_at(state), groups)
        found = [Option(self.cost(op, text), text, TokenSet.union(*parts)) for text, parts in groups.items()]
        return sorted((option for option in found if not option.tokens.is_empty()), key=lambda option: option[:2])

    def _gather(self, op: Operation, threads: Threads, trie: Trie, groups: dict[bytes, list[TokenSet]]) -> None:
        for lexeme, frame in threads:
            for endings, tokens in groups_of(op, lexeme, trie):
                text = self._finisher.finish(op, endings, frame)
                if text is not None:
                    op.spend(10)
                    groups.setdefault(text, []).append(tokens)
            for tag, rest in split_of(op, lexeme, trie).exits:
                self._gather(op, self.machine.resume(op, frame, tag).threads, rest, groups)

    def affordable(self, op: Operation, state: State, left: int) -> Ints:
        """The row of the options that fit when `left` tokens remain after them. The caller must not change it."""
        return self._cheapest(op, state, bisect_right(self.options(op, state), left, key=lambda option: option.cost))

    @remembered()
    def _cheapest(self, op: Operation, state: State, count: int) -> Ints:
        return TokenSet.union(*[option.tokens for option in self.options(op, state)[:count]]).as_row(
            self.index.trie.words
        )
