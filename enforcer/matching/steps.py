"""The way from a matcher into the machine: each call is one operation, and its result is remembered on the state."""

from enforcer.automata.lexeme import unpack
from enforcer.automata.text import ANY_STRING
from enforcer.caches import LOCK, OPERATION, too_deep
from enforcer.matching.machine import Machine, Past, extended
from enforcer.matching.masks import NO_ROW, fold
from enforcer.matching.state import State
from enforcer.native import Ints
from enforcer.vocabulary.trie import Trie
from enforcer.vocabulary.vocabulary import SPECIAL

LONGEST_FORCED = 4096
_SINGLE_BYTES = Trie.of([bytes([byte]) for byte in range(256)])


class Steps:
    def __init__(self, machine: Machine, *, counts_tokens: bool) -> None:
        self._counts_tokens = counts_tokens
        self.machine, self.index, self.pool = machine, machine.index, machine.pool
        self._texts = self.index.texts
        self._prefixed = machine.start if self.index.dummy_prefix else None

    def find_mask(self, state: State) -> Ints:
        """Set the state's mask, and return its row."""
        pool, trie = self.pool, self.machine.trie_at(state)
        with LOCK:
            if state.row is not None:  # another thread was first
                return state.row
            pool.begin()
            try:
                row, ids, doubtful = fold(self.machine, state, trie)
            except RecursionError:
                raise too_deep() from None
            if state is self._prefixed:  # a lone dummy prefix writes nothing
                ids += trie.ids[trie.entries(0)].tobytes()
            state.ids = ids
            state.doubtful = tuple(set(unpack(doubtful).tolist())) if doubtful else ()
            state.is_in_string = len(state.threads) == 1 and state.threads[0][0] is ANY_STRING
            pool.used += 350 + len(ids) + 10 * len(doubtful)  # with room for the first move
            row = NO_ROW if row is None else row
            state.row = row  # last, since other threads read it without the lock
            return row

    def after(self, state: State, token: int, past: Past) -> State | None:
        """The state that `token` leads to, or None if the constraint forbids it."""
        machine, pool, texts = self.machine, self.pool, self._texts
        data = texts[token] if 0 <= token < len(texts) else b""
        with LOCK:
            pool.begin()
            reads = machine.reads
            try:
                if data and state is not self._prefixed:
                    found = machine.advance(state, data, past)
                else:
                    found = self._after_unusual(state, token, data, past)
            except RecursionError:
                raise too_deep() from None
            if found is None:
                return None
            if self._counts_tokens:
                found = machine.count_token(found)
            if machine.reads == reads:  # otherwise the move depends on the text so far
                if not state.known:
                    pool.tables.append(state.known)
                state.known[token] = found
                pool.used += 100
            return found

    def _after_unusual(self, state: State, token: int, data: bytes, past: Past) -> State | None:
        """A token that is not text, or one that may open with the dummy prefix."""
        machine = self.machine
        if not data:
            return machine.finished() if token in self.index.end_tokens and machine.can_end(state) else None
        state, data = machine.state(state.threads), data.removeprefix(b" ")
        return machine.advance(state, data, past) if data else state

    def forced(self, state: State, past: Past) -> bytes:
        text = b""
        with OPERATION:
            while len(text) < LONGEST_FORCED and not self.machine.can_end(state):
                options = bytes(set(unpack(fold(self.machine, state, _SINGLE_BYTES)[1]).tolist()))
                if len(options) != 1 or options == SPECIAL:
                    break
                after = self.machine.advance(state, options, extended(past, text))
                assert after is not None
                state, text = after, text + options
        return text
