"""Masks under a limit on tokens.

The cost of a state is the fewest tokens that spell its shortest ending, and an end token. A token is
allowed if the cost after it fits in what is left. The matcher also keeps a plan, an ending known to fit,
whose next token is always allowed: so some token always is, however the costs were estimated.
"""

from bisect import bisect_right
from typing import NamedTuple

from enforcer.engine.budget.endings import UNKNOWN_BYTE, endings_of
from enforcer.engine.budget.finisher import Finisher, outline_bytes
from enforcer.engine.budget.outlines import Outline, in_full
from enforcer.engine.matching.machine import Machine, Past, State, extended
from enforcer.engine.regular.terms import NEVER
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, remembered
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import UNSPELLABLE

# With more tokens left than this, the budget removes none that the state surely allows.
REACHES = Table[State, int](0, is_shared=False)


class Option(NamedTuple):
    """Tokens that share an ending."""

    cost: int  # of the ending, with its end token
    ending: Outline
    tokens: TokenSet


def has_unknown(ending: Outline) -> bool:
    return any(UNKNOWN_BYTE in text for text in ending[::2])


class Budget:
    is_shared = False

    def __init__(self, machine: Machine) -> None:
        self.machine, self.index = machine, machine.index
        self._finisher = Finisher(machine)

    def find_reach(self, op: Operation, state: State) -> int:
        trie = self.machine.trie_at(state)
        return REACHES.keep(op, state, self._finisher.reach(op, state, trie) + 1 if trie is self.index.trie else NEVER)

    def cost(self, op: Operation, ending: Outline | None) -> int:
        if ending is None:
            return UNSPELLABLE
        count = 1 + sum([self._tokens_in(op, text) for text in ending[::2]])
        for pieces, chosen in ending[1::2]:
            count += self._finisher.costs(op, pieces).total(chosen)
        return count

    @remembered(lambda key, _: 40 + len(key[1]))
    def _tokens_in(self, op: Operation, text: bytes) -> int:
        return self.index.spell(text).tokens

    def plan(self, op: Operation, state: State | None, past: Past) -> Outline | None:
        """The cheapest of the state's endings, with no unknown bytes."""
        written = b""
        while state is not None:
            endings = (self._finisher.finish(op, endings_of(op, lexeme), frame) for lexeme, frame in state.threads)
            known = [ending for ending in endings if ending and not ending[0].startswith(UNKNOWN_BYTE)]
            if not known:
                return None
            best = min(known, key=lambda ending: (self.cost(op, ending), ending[0]))
            if not has_unknown(best):
                return (written + best[0], *best[1:])
            head = in_full(best).partition(UNKNOWN_BYTE)[0]
            written += head
            op.spend(100)
            state, past = self.machine.advance(op, state, head, past), extended(past, head)
        return None

    @remembered(lambda _, found: sum([120 + outline_bytes(one.ending) + one.tokens.__sizeof__() for one in found]))
    def options(self, op: Operation, state: State) -> list[Option]:
        """Every token that the state surely allows, cheapest first. The end tokens are not among them."""
        groups = self._finisher.groups(op, state, self.machine.trie_at(state)).items()
        found = [Option(self.cost(op, ending), ending, tokens) for ending, tokens in groups if not tokens.is_empty()]
        return sorted(found, key=lambda option: (option.cost, option.ending[0]))

    def affordable(self, op: Operation, state: State, left: int) -> Ints:
        """The row of the options that fit when `left` tokens remain after them. The caller must not change it."""
        return self._cheapest(op, state, bisect_right(self.options(op, state), left, key=lambda option: option.cost))

    @remembered()
    def _cheapest(self, op: Operation, state: State, count: int) -> Ints:
        return TokenSet.union(*[option.tokens for option in self.options(op, state)[:count]]).as_row(
            self.index.trie.words
        )
