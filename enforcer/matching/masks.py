"""A state's mask, as a fold over its lexemes' splits.

    mask(threads, trie) = the tokens inside each lexeme, and mask(what follows it, what is left of the others)

The splits depend only on the vocabulary and the lexeme, so nearly all are shared between constraints. A
mask is kept as one shared row and a short list of further ids.
"""

import sys
from collections.abc import Iterator

import numpy as np

from enforcer.automata.lexeme import ROW_THRESHOLD, Lexeme, Row, Split, either_row, set_bits, size_of, unpack
from enforcer.automata.rules import Frame, Rule
from enforcer.caches import SHARED, spend
from enforcer.matching.machine import Machine
from enforcer.matching.state import State
from enforcer.native import BYTES, INTS, Ints, kernel, unchecked
from enforcer.vocabulary.trie import Trie

# A row, further ids, and the ids that only the text so far can decide.
Fold = tuple[Row, bytes, bytes]

NO_ROW = np.zeros(0, np.int32)
_SHIFTS = (0, 8, 16, 24) if sys.byteorder == "little" else (24, 16, 8, 0)
_MOST_ID_BYTES = 8 * ROW_THRESHOLD


def fold(machine: Machine, state: State, trie: Trie) -> Fold:
    row: Row = None
    ids = doubtful = b""
    for lexeme, frame in state.threads:
        if frame.rule.is_shared:
            split = trie.splits.get((lexeme, frame.rule)) or split_whole(machine, lexeme, frame.rule, trie)
            frame = frame.parent
        else:
            split = trie.splits.get(lexeme) or lexeme.split(trie)
        more_row, more_ids, exits, more_doubtful = split
        ids += more_ids
        if more_doubtful:
            doubtful += more_doubtful
        if more_row is not None:
            row = more_row if row is None else _either(machine, row, more_row)
        for tag, rest in exits:
            after: State = frame.resumed.get(tag) or machine.resume(frame, tag)
            tail = after.known.get(rest)
            if tail is None:
                tail = fold(machine, after, rest)
                machine.pool.keep(after.known, rest, tail, 250 + len(tail[1]) + len(tail[2]))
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


def split_whole(machine: Machine, first: Lexeme, rule: Rule, trie: Trie) -> Split:
    """Split as if a lexeme and all the rest of its shared rule were one lexeme. That holds for every constraint."""
    found: Split | None = trie.splits.get((first, rule))
    if found is not None:
        return found
    row: Row = None
    ids = doubtful = b""
    past_end: dict[Trie, None] = {}
    for lexeme, _frame, part in reached(machine, first, rule, trie):
        if lexeme is machine.end:
            past_end[part] = None
            continue
        more_row, more_ids, _, more_doubtful = lexeme.split(part)
        row, ids, doubtful = either_row(row, more_row), ids + more_ids, doubtful + more_doubtful
    after = trie.union(list(past_end))
    found = (row, ids, ((None, after),) if after else (), doubtful)
    return SHARED.keep(trie.splits, (first, rule), found, size_of(row, ids + doubtful))


def reached(machine: Machine, first: Lexeme, rule: Rule, trie: Trie) -> Iterator[tuple[Lexeme, Frame, Trie]]:
    """Each thread that a token gets to if the rule is the whole output, with what is left of those tokens."""
    stack = [(first, machine.push(rule, None, machine.bottom), trie)]
    while stack:
        spend(300)
        lexeme, frame, part = entry = stack.pop()
        yield entry
        for tag, rest in lexeme.split(part)[2]:
            stack += [(*thread, rest) for thread in machine.resume(frame, tag).threads]


def _either(machine: Machine, first: Ints, second: Ints) -> Ints:
    if first is second:
        return first
    machine.pool.used += first.nbytes
    return first | second


@unchecked
@kernel(INTS, INTS, BYTES, allocates=False)
def write(out: Ints, row: Ints, ids: bytes) -> None:
    """The caller has checked the type and the width of `out`."""
    for word in range(len(row)):
        out[word] = row[word]
    rest = out[len(row) :]
    for word in range(len(rest)):
        rest[word] = 0
    for start in range(0, len(ids), 4):
        token = 0
        for offset, shift in enumerate(_SHIFTS):
            token |= ids[start + offset] << shift
        out[token >> 5] |= 1 << (token & 31)
