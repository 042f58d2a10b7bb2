"""The way from a matcher into the machine, which remembers each state's mask and where each token leads from it."""

# mypyc: machine

from array import array
from collections.abc import Iterator, Sequence
from typing import Final, final

from enforcer.engine.lexemes.lexeme import Split, Stops
from enforcer.engine.lexemes.one_token import OneToken
from enforcer.engine.matching.machine import Machine, Past, State, extended
from enforcer.engine.matching.masks import fold
from enforcer.engine.runtime.operation import Operation, too_deep
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.runtime.tables import Table
from enforcer.engine.vocabulary.trie import SINGLE_BYTES
from enforcer.engine.vocabulary.vocabulary import SPECIAL

LONGEST_FORCED: Final = 4096

_MOVES: Final = Table[int, State](0, is_shared=False)  # by `Steps._move_key`
_ONE_OFF_MASKS: Final = Table[tuple[Split, int], Split](lambda _, mask: mask.nbytes, is_shared=False)


class Step:
    """A link in an output's history. Forks share it, so nothing in it changes."""

    def __init__(self, state: State, token: int = -1, before: "Step | None" = None) -> None:
        self.state, self.token = state, token  # and the token that led to it
        self.count: int = 0 if before is None else before.count + 1
        if before is not None:
            self.before: Step = before

    def past(self, texts: Sequence[bytes]) -> Iterator[bytes]:
        step = self
        while step.count:
            yield texts[step.token]
            step = step.before


@final
class Steps:
    def __init__(self, machine: Machine, store: ConstraintStore, *, counts_tokens: bool) -> None:
        self.machine, self.index, self.store, self._counts_tokens = machine, machine.index, store, counts_tokens
        self.hits = self.misses = 0
        self.start = Step(machine.start)
        index = machine.index
        self._prefixed = machine.start if index.dummy_prefix else None
        self._texts, self._is_ordinary, self._trie = index.texts, index.is_ordinary, index.trie
        self.words = index.trie.words
        self._token_bits = len(index.texts).bit_length()

    def _move_key(self, state: State, token: int) -> int:
        """One number for both. The serial is in its low bits too, which spreads the keys over a dict's slots."""
        return (state.serial << self._token_bits) + state.serial + token

    def find_mask(self, state: State) -> Split:
        self.misses += 1
        op, machine = Operation(self.store), self.machine
        trie = machine.trie_at(state)
        try:
            mask = fold(op, machine, state, trie)
        except RecursionError:
            raise too_deep() from None
        if state is self._prefixed:  # a lone dummy prefix writes nothing
            mask = Split(mask.ids + trie.ids[trie.entries(0)].tobytes(), mask.row, (), mask.doubtful)
        state.mask = mask
        self.store.nbytes += mask.nbytes
        return mask

    def known_move(self, state: State, token: int) -> State | None:
        """The state that `token` leads to, if that is known to be allowed."""
        if not 0 <= token < len(self._texts):
            return None
        # Free text has too many tokens to remember, and most of them change nothing.
        if state.is_free_text and self._is_ordinary[token]:
            return state
        found: State | None = self.store.tables.at(_MOVES.slot).get(self._move_key(state, token))
        return found

    def find_move(self, state: State, token: int, past: Past) -> State | None:
        """The state that `token` leads to, or None if the constraint forbids it."""
        data = self._texts[token] if 0 <= token < len(self._texts) else b""
        op, machine = Operation(self.store), self.machine
        try:
            if not data:
                found = machine.finished(op) if token in self.index.end_tokens and machine.can_end(state) else None
            elif state is self._prefixed:
                opened, data = machine.state(op, state.threads), data.removeprefix(b" ")
                found = machine.advance(op, opened, data, past) if data else opened
            elif state.lexeme.is_one_off and (found := self._one_off(op, state, data)):
                return found
            else:
                found = machine.advance(op, state, data, past)
        except RecursionError:
            raise too_deep() from None
        if found is None:
            return None
        if self._counts_tokens:
            found = machine.count_token(op, found)
        return found if op.has_read_text else _MOVES.keep(op, self._move_key(state, token), found)

    def _one_off(self, op: Operation, state: State, data: bytes) -> State | None:
        """The next state, with its mask, if the token stays inside the only lexeme."""
        stops: Stops = []
        after = None if state.others or self._counts_tokens else state.lexeme.consume(op, data, 0, stops)
        if after is None or stops:
            return None
        state, key = State(after, state.frame, ()), (after.split(op, self._trie), state.frame.serial)
        mask = _ONE_OFF_MASKS.get(op, key)
        state.mask = mask or _ONE_OFF_MASKS.keep(op, key, fold(op, self.machine, state, self._trie))
        return state

    def mask(self, state: State) -> Split:
        return state.mask or self.find_mask(state)

    def move(self, step: Step, token: int) -> State | None:
        return self.known_move(step.state, token) or self.find_move(step.state, token, step.past)

    def decided(self, step: Step, mask: Split) -> bytes:
        """The mask's ids, with those of its doubtful tokens that the text so far allows."""
        allowed = [token for token in mask.doubtful.listed() if self.move(step, token)] if mask.doubtful else []
        return mask.ids + array("i", allowed).tobytes()

    def forced(self, step: Step) -> bytes:
        state, text = step.state, b""
        while len(text) < LONGEST_FORCED:
            with Operation(self.store) as op:
                byte = self._only_byte(op, state)
                after = self.machine.advance(op, state, byte, extended(step.past, text)) if byte else None
            if after is None:
                break
            state, text = after, text + byte
        return text

    def _only_byte(self, op: Operation, state: State) -> bytes:
        """The byte of text that must come next, if there is one."""
        if self.machine.can_end(state) or any(isinstance(lexeme, OneToken) for lexeme, _ in state.threads):
            return b""
        options = bytes(fold(op, self.machine, state, SINGLE_BYTES).listed())
        return options if len(options) == 1 and options != SPECIAL else b""
