"""A state's mask, as a fold over its lexemes' splits.

    mask(threads, trie) = the tokens inside each lexeme, and mask(what follows it, what is left of the others)

The splits depend only on the vocabulary and the lexeme, so nearly all are shared between constraints. A
mask is kept as one shared row and a short list of further ids.
"""

import numpy as np

from enforcer.automata.lexeme import ROW_THRESHOLD, Row, Tag, set_bits, unpack
from enforcer.automata.rules import Frame
from enforcer.matching.machine import Machine, Threads
from enforcer.native import BYTES, INTS, Ints, kernel
from enforcer.vocabulary.trie import Trie

# A row, further ids, and the ids that only the text so far can decide.
Mask = tuple[Ints, bytes, tuple[int, ...]]
_Fold = tuple[Row, bytes, bytes]

NO_ROW = np.zeros(0, np.int32)


class Masks:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._tails: dict[tuple[Frame, Tag, Trie], _Fold] = {}

    def _union(self, row: Row, ids: bytes, trie: Trie) -> Ints:
        union = np.zeros(trie.words, np.int32) if row is None else row.copy()
        set_bits(union, unpack(ids))
        self.machine.pool.used += union.nbytes
        return union

    def of(self, threads: Threads, trie: Trie) -> _Fold:
        row: Row = None
        ids = doubtful = b""
        for lexeme, frame in threads:
            more_row, more_ids, exits, more_doubtful = lexeme.split(trie)
            ids += more_ids
            doubtful += more_doubtful
            if more_row is not None:
                row = more_row if row is None else self._either(row, more_row)
            for tag, rest in exits:
                key = (frame, tag, rest)
                tail = self._tails.get(key)
                if tail is None:
                    tail = self.of(self.machine.resume(frame, tag), rest)
                    self.machine.pool.keep(self._tails, key, tail, 300 + len(tail[1]) + len(tail[2]))
                ids += tail[1]
                doubtful += tail[2]
                if tail[0] is not None:
                    row = tail[0] if row is None else self._either(row, tail[0])
            if len(ids) > 8 * ROW_THRESHOLD:  # many threads can bring the same ids again and again
                row, ids = self._union(row, ids, trie), b""
        return row, ids, doubtful

    def _either(self, first: Ints, second: Ints) -> Ints:
        if first is second:
            return first
        self.machine.pool.used += first.nbytes
        return first | second


@kernel(INTS, INTS, BYTES)
def write(out: Ints, row: Ints, ids: bytes) -> None:
    """The caller has checked that `out` is wide enough."""
    for word in range(len(row)):
        out[word] = row[word]
    rest = out[len(row) :]
    for word in range(len(rest)):
        rest[word] = 0
    for token in np.frombuffer(ids, np.int32):
        out[token >> 5] |= 1 << (token & 31)
