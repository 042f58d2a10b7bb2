"""The way from a matcher into the machine: each call is one operation, and its result is remembered on the state."""

from enforcer.automata.lexeme import unpack
from enforcer.caches import LOCK, OPERATION, too_deep
from enforcer.matching.machine import Machine, Past, extended
from enforcer.matching.masks import NO_ROW, fold
from enforcer.matching.state import Mask, State
from enforcer.vocabulary.trie import Trie
from enforcer.vocabulary.vocabulary import SPECIAL

LONGEST_FORCED = 4096
_SINGLE_BYTES = Trie.of([bytes([byte]) for byte in range(256)])


class Steps:
    def __init__(self, machine: Machine, *, counts_tokens: bool) -> None:
        self._counts_tokens = counts_tokens
        self.machine, self.index, self.pool = machine, machine.index, machine.pool

    def mask(self, state: State) -> Mask:
        trie = state.trie
        with LOCK:
            self.pool.begin()
            try:
                row, ids, doubtful = fold(self.machine, state, trie)
            except RecursionError:
                raise too_deep() from None
            if trie is not self.index.trie:  # a lone dummy prefix writes nothing
                ids += trie.ids[trie.entries(0)].tobytes()
            self.pool.used += 250 + len(ids) + 10 * len(doubtful)
            tokens = tuple(set(unpack(doubtful).tolist())) if doubtful else ()
            state.mask = mask = (NO_ROW if row is None else row, ids, tokens)
        return mask

    def after(self, state: State, token: int, past: Past) -> State | None:
        """The state that `token` leads to, or None if the constraint forbids it."""
        index, machine = self.index, self.machine
        data = index.texts[token] if 0 <= token < len(index.texts) else b""
        with LOCK:
            self.pool.begin()
            reads = machine.reads
            try:
                if not data:
                    found = machine.finished() if token in index.end_tokens and machine.can_end(state) else None
                elif state.trie is index.trie or (data := data.removeprefix(b" ")):
                    found = machine.advance(state, data, past)
                else:
                    found = machine.state(state.threads)
            except RecursionError:
                raise too_deep() from None
            if found is not None:
                if self._counts_tokens:
                    found = machine.count_token(found)
                if machine.reads == reads:  # otherwise the move depends on the text so far
                    self.pool.keep(state.moves, token, found, 100 if state.moves else 300)
        return found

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
