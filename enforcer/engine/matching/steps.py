"""The way from a matcher into the machine, which remembers each state's mask and where each token leads from it."""

from array import array
from collections.abc import Iterator, Sequence

from enforcer.engine.lexemes.lexeme import OneOff, Split, Stops
from enforcer.engine.lexemes.one_token import OneToken
from enforcer.engine.lexemes.text import ANY_PLAIN_STRING, ANY_STRING
from enforcer.engine.matching.machine import Machine, Past, State, extended
from enforcer.engine.matching.masks import fold
from enforcer.engine.matching.rules import Frame
from enforcer.engine.runtime.operation import Operation, too_deep
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.runtime.tables import SPREAD, Table
from enforcer.engine.vocabulary.trie import SINGLE_BYTES
from enforcer.engine.vocabulary.vocabulary import SPECIAL

LONGEST_FORCED = 4096

MOVES = Table[int, State](0, is_shared=False)  # by a state's serial and a token
_ONE_OFF_MASKS = Table[tuple[Split, Frame], Split](lambda _, mask: mask.nbytes, is_shared=False)


class Step:
    """A link in an output's history. Forks share it, so nothing in it changes."""

    __slots__ = ("before", "count", "state", "token")

    def __init__(self, state: State, token: int = -1, before: "Step | None" = None) -> None:
        self.state, self.token = state, token  # and the token that led to it
        self.count: int = before.count + 1 if before else 0
        if before:
            self.before: Step = before

    def past(self, texts: Sequence[bytes]) -> Iterator[bytes]:
        step = self
        while step.count:
            yield texts[step.token]
            step = step.before


class Steps:
    def __init__(self, machine: Machine, store: ConstraintStore, *, counts_tokens: bool) -> None:
        self.machine, self.index, self.store, self._counts_tokens = machine, machine.index, store, counts_tokens
        self.hits = self.misses = 0
        self.start = Step(machine.start)
        self._prefixed = machine.start if self.index.dummy_prefix else None

    def find_mask(self, state: State) -> Split:
        self.misses += 1
        op, machine = Operation(self.store), self.machine
        trie = self.index.opening_trie if state is machine.start else self.index.trie
        try:  # quicker than `with`
            mask = fold(op, machine, state, trie)
        except RecursionError:
            raise too_deep() from None
        if state is self._prefixed:  # a lone dummy prefix writes nothing
            mask = Split(mask.ids + trie.ids[trie.entries(0)].tobytes(), mask.row, (), mask.doubtful)
        only = state.threads[0][0] if len(state.threads) == 1 else None
        state.mask, state.is_free_text = mask, only is ANY_STRING or only is ANY_PLAIN_STRING
        self.store.nbytes += mask.nbytes
        return mask

    def find_move(self, state: State, token: int, past: Past) -> State | None:
        """The state that `token` leads to, or None if the constraint forbids it."""
        texts = self.index.texts
        data = texts[token] if 0 <= token < len(texts) else b""
        op, machine = Operation(self.store), self.machine
        try:
            if not data:
                found = machine.finished(op) if token in self.index.end_tokens and machine.can_end(state) else None
            elif state is self._prefixed:
                opened, data = machine.state(op, state.threads), data.removeprefix(b" ")
                found = machine.advance(op, opened, data, past) if data else opened
            elif isinstance(state.threads[0][0], OneOff) and (found := self._one_off(op, state, data)):
                return found
            else:
                found = machine.advance(op, state, data, past)
        except RecursionError:
            raise too_deep() from None
        if found is None:
            return None
        if self._counts_tokens:
            found = machine.count_token(op, found)
        return found if op.has_read_text else MOVES.keep(op, state.serial + SPREAD * token, found)

    def _one_off(self, op: Operation, state: State, data: bytes) -> State | None:
        """The next state, with its mask, if the token stays inside the only lexeme."""
        stops: Stops = []
        lexeme, frame = state.threads[0]
        after = len(state.threads) == 1 and not self._counts_tokens and lexeme.consume(op, data, 0, stops)
        if not after or stops:
            return None
        state, key = State(((after, frame),)), (after.split(op, self.index.trie), frame)
        mask = op.own[_ONE_OFF_MASKS].get(key)
        state.mask = mask or _ONE_OFF_MASKS.keep(op, key, fold(op, self.machine, state, self.index.trie))
        return state

    def mask(self, state: State) -> Split:
        return state.mask or self.find_mask(state)

    def move(self, step: Step, token: int) -> State | None:
        if step.state.is_free_text and 0 <= token < len(self.index.is_ordinary) and self.index.is_ordinary[token]:
            return step.state
        found: State | None = self.store.tables[MOVES].get(step.state.serial + SPREAD * token)
        return found or self.find_move(step.state, token, step.past)

    def decided(self, step: Step, mask: Split) -> bytes:
        """The mask's ids, with those of its doubtful tokens that the text so far allows."""
        allowed = [token for token in mask.doubtful.listed() if self.move(step, token)] if mask.doubtful else []
        return mask.ids + array("i", allowed).tobytes()

    def forced(self, step: Step) -> bytes:
        machine, state, text = self.machine, step.state, b""
        while len(text) < LONGEST_FORCED and not machine.can_end(state):
            if any(isinstance(lexeme, OneToken) for lexeme, _ in state.threads):
                break
            with Operation(self.store) as op:
                options = bytes(fold(op, machine, state, SINGLE_BYTES).listed())
                if len(options) != 1 or options == SPECIAL:
                    break
                after = machine.advance(op, state, options, extended(step.past, text))
            assert after is not None
            state, text = after, text + options
        return text
