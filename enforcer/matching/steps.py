"""The way from a matcher into the machine, which remembers each state's mask and where each token leads from it."""

from collections.abc import Iterator
from dataclasses import dataclass

from enforcer.lexemes.lexeme import Split
from enforcer.matching.machine import Machine, Past, State, extended
from enforcer.matching.masks import fold, mask_bytes
from enforcer.runtime.operation import Operation
from enforcer.runtime.stores import ConstraintStore
from enforcer.runtime.tables import Table
from enforcer.vocabulary.trie import Trie
from enforcer.vocabulary.vocabulary import SPECIAL

LONGEST_FORCED = 4096
_SINGLE_BYTES = Trie.of([bytes([byte]) for byte in range(256)])

MASKS = Table[State, Split](mask_bytes, is_shared=False)
MOVES = Table[tuple[State, int], State](0, is_shared=False)


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """A link in an output's history. Forks share it, and nothing in it changes."""

    state: State
    token: int  # that led to it
    before: "Step | None"
    count: int  # of the tokens so far


class Steps:
    def __init__(self, machine: Machine, store: ConstraintStore, *, counts_tokens: bool) -> None:
        self.machine, self.index, self.store, self._counts_tokens = machine, machine.index, store, counts_tokens
        self.hits = self.misses = 0
        self._prefixed = machine.start if self.index.dummy_prefix else None

    def past(self, last: Step) -> Past:
        def backwards() -> Iterator[bytes]:
            step = last
            while step.before is not None:
                yield self.index.texts[step.token]
                step = step.before

        return backwards

    def find_mask(self, op: Operation, state: State) -> Split:
        trie = self.machine.trie_at(state)
        mask = fold(op, self.machine, state, trie)
        if state is self._prefixed:  # a lone dummy prefix writes nothing
            mask = Split(mask.ids + trie.ids[trie.entries(0)].tobytes(), mask.row, (), mask.doubtful)
        return MASKS.keep(op, state, mask)

    def after(self, op: Operation, step: Step, token: int) -> State | None:
        """The state that `token` leads to, or None if the constraint forbids it."""
        machine, texts, state = self.machine, self.index.texts, step.state
        data = texts[token] if 0 <= token < len(texts) else b""
        op.has_read_text = False
        if not data:
            found = machine.finished(op) if token in self.index.end_tokens and machine.can_end(state) else None
        elif state is self._prefixed:
            opened, data = machine.state(op, state.threads), data.removeprefix(b" ")
            found = machine.advance(op, opened, data, self.past(step)) if data else opened
        else:
            found = machine.advance(op, state, data, self.past(step))
        if found is None:
            return None
        if self._counts_tokens:
            found = machine.count_token(op, found)
        return found if op.has_read_text else MOVES.keep(op, (state, token), found)

    def forced(self, step: Step) -> bytes:
        machine, state, text = self.machine, step.state, b""
        while len(text) < LONGEST_FORCED and not machine.can_end(state):
            with Operation(self.store) as op:
                options = bytes(fold(op, machine, state, _SINGLE_BYTES).listed())
                if len(options) != 1 or options == SPECIAL:
                    break
                after = machine.advance(op, state, options, extended(self.past(step), text))
            assert after is not None
            state, text = after, text + options
        return text
