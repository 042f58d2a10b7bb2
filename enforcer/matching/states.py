"""Interns each set of threads as a state that remembers its mask and its moves, so that a warm step is a lookup."""

from enforcer.automata.distinct import ANY_STRING
from enforcer.automata.lexeme import unpack
from enforcer.caches import OPERATION
from enforcer.matching.machine import Machine, Past, Threads, extended
from enforcer.matching.masks import NO_ROW, Mask, Masks
from enforcer.vocabulary.trie import Trie
from enforcer.vocabulary.vocabulary import SPECIAL

LONGEST_FORCED = 4096
_SINGLE_BYTES = Trie.of([bytes([byte]) for byte in range(256)])


class State:
    __slots__ = ("is_in_string", "mask", "moves", "reach", "threads", "trie")

    def __init__(self, threads: Threads, trie: Trie) -> None:
        self.threads = threads
        self.trie = trie  # the vocabulary's, or its variant for the first token
        self.mask: Mask | None = None
        self.moves: dict[int, State] = {}
        self.reach: int | None = None  # for the budget
        # Free text has too many tokens to remember, and most of them change nothing.
        self.is_in_string = len(threads) == 1 and threads[0][0] == ANY_STRING


class States:
    def __init__(self, machine: Machine, *, counts_tokens: bool) -> None:
        self._counts_tokens = counts_tokens
        self.machine, self.index, self.pool = machine, machine.index, machine.pool
        self._masks = Masks(machine)
        self._known: dict[Threads, State] = {}
        self.start = State(machine.start, self.index.opening_trie)

    def _intern(self, threads: Threads) -> State:
        found = self._known.get(threads)
        if found is None:
            found = self.pool.keep(self._known, threads, State(threads, self.index.trie), 400 + 250 * len(threads))
        return found

    def mask(self, state: State) -> Mask:
        if state.mask is None:
            with OPERATION:
                trie = state.trie
                row, ids, doubtful = self._masks.of(state.threads, trie)
                if trie is not self.index.trie:  # a lone dummy prefix writes nothing
                    ids += trie.ids[trie.entries(0)].tobytes()
                tokens = tuple(set(unpack(doubtful).tolist())) if doubtful else ()
                self.pool.used += 250 + len(ids) + 40 * len(tokens)
                state.mask = (NO_ROW if row is None else row, ids, tokens)
        return state.mask

    def forced(self, state: State, past: Past) -> bytes:
        threads, text = state.threads, b""
        with OPERATION:
            while len(text) < LONGEST_FORCED and not self.machine.can_end(threads):
                options = set(unpack(self._masks.of(threads, _SINGLE_BYTES)[1]).tolist())
                if len(options) != 1 or bytes(options) == SPECIAL:
                    break
                threads = self.machine.advance(threads, bytes(options), extended(past, text))
                text += bytes(options)
        return text

    def after(self, state: State, token: int, past: Past) -> State | None:
        """The state that `token` leads to, or None if the constraint forbids it."""
        index, machine = self.index, self.machine
        data = index.texts[token] if 0 <= token < len(index.texts) else b""
        with OPERATION:
            self.pool.trim()
            reads = machine.reads
            if not data:
                threads = machine.finished if token in index.end_tokens and machine.can_end(state.threads) else ()
            elif state.trie is index.trie or (data := data.removeprefix(b" ")):
                threads = machine.advance(state.threads, data, past)
            else:
                threads = state.threads
            if not threads:
                return None
            found = self._intern(machine.count_token(threads) if self._counts_tokens else threads)
            if machine.reads == reads:  # otherwise the move depends on the text so far
                self.pool.keep(state.moves, token, found, 100 if state.moves else 300)
            return found
