"""A state's mask, as a fold over its lexemes' splits.

    mask(threads, trie) = the tokens inside each lexeme, and mask(what follows it, what is left of the others)

The splits depend only on the vocabulary and the lexeme, so nearly all are shared between constraints. A
mask is kept as one shared row and a short list of further ids.
"""

import numpy as np

from enforcer.automata.lexeme import ROW_THRESHOLD, Row, set_bits, unpack
from enforcer.matching.machine import Machine
from enforcer.matching.state import Fold, State
from enforcer.native import BYTES, INTS, Ints, kernel
from enforcer.vocabulary.trie import Trie

NO_ROW = np.zeros(0, np.int32)
_MOST_ID_BYTES = 8 * ROW_THRESHOLD


def fold(machine: Machine, state: State, trie: Trie) -> Fold:
    row: Row = None
    ids = doubtful = b""
    for lexeme, frame in state.threads:
        more_row, more_ids, exits, more_doubtful = trie.splits.get(lexeme) or lexeme.split(trie)
        ids += more_ids
        if more_doubtful:
            doubtful += more_doubtful
        if more_row is not None:
            row = more_row if row is None else _either(machine, row, more_row)
        for tag, rest in exits:
            after: State = frame.resumed.get(tag) or machine.resume(frame, tag)
            tail = after.folds.get(rest)
            if tail is None:
                tail = fold(machine, after, rest)
                machine.pool.keep(after.folds, rest, tail, 250 + len(tail[1]) + len(tail[2]))
            more_row, more_ids, more_doubtful = tail
            ids += more_ids
            if more_doubtful:
                doubtful += more_doubtful
            if more_row is not None:
                row = more_row if row is None else _either(machine, row, more_row)
        if len(ids) > _MOST_ID_BYTES:  # many threads can bring the same ids again and again
            row = np.zeros(trie.words, np.int32) if row is None else row.copy()
            set_bits(row, unpack(ids))
            machine.pool.used += row.nbytes
            ids = b""
    return row, ids, doubtful


def _either(machine: Machine, first: Ints, second: Ints) -> Ints:
    if first is second:
        return first
    machine.pool.used += first.nbytes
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
