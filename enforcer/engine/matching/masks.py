"""A state's mask, as a fold over its lexemes' splits.

    mask(threads, trie) = the tokens inside each lexeme, and mask(what follows it, what is left of the others)

The splits depend only on the vocabulary and the lexeme, so nearly all are shared between constraints. A
mask is kept as one row that is some other table's, and a short list of further ids.
"""

# mypyc: machine

from collections.abc import Iterator
from typing import Final, NamedTuple, final

from enforcer.engine.lexemes.lexeme import NO_TOKENS, Exit, Lexeme, Split
from enforcer.engine.matching.machine import Machine, State
from enforcer.engine.matching.rules import Frame, Rule, push
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import NO_ROW, ROW_THRESHOLD, TokenSet
from enforcer.engine.vocabulary.trie import Trie

_FEW_VISITS: Final = 4  # most states are reached by no more leftover tries than this, and by none of them twice
_MOST_ID_BYTES: Final = 8 * ROW_THRESHOLD

_FOLDS: Final = Table[tuple[State, int], Split](0, is_shared=False)  # by a trie's serial
_LEAVES: Final = Table[tuple[Lexeme, Rule, Trie], Split](is_shared=True)
# A joined row and then its parts, which must live as long as their addresses are in the key.
_ROWS: Final = Table[tuple[int, int, bytes], tuple[Ints, ...]](
    lambda key, rows: len(key[2]) + rows[0].nbytes, is_shared=False
)


def fold(op: Operation, machine: Machine, state: State, whole: Trie) -> Split:
    work = _Fold(op, machine)
    work.visit(state, whole)
    for after, rest in work.waiting:  # grows as it goes
        work.visit(after, rest)
    return work.result()


@final
class _Fold:
    def __init__(self, op: Operation, machine: Machine) -> None:
        self._op, self._machine = op, machine
        self.waiting: list[tuple[State, Trie]] = []
        self._mask = NO_TOKENS
        self._ids: list[bytes] = []  # gathered apart from the mask, since most parts have nothing else
        self._id_bytes = 0

    def visit(self, state: State, trie: Trie) -> None:
        self._visit_thread(state.lexeme, state.frame, trie)
        for lexeme, frame in state.others:
            self._visit_thread(lexeme, frame, trie)

    def _visit_thread(self, lexeme: Lexeme, frame: Frame, trie: Trie) -> None:
        op, machine = self._op, self._machine
        if frame.rule.is_leaf:
            part, frame = split_leaf(op, machine, lexeme, frame.rule, trie), frame.parent
        else:
            part = lexeme.split(op, trie)
        self._add(part, trie)
        for one in part.exits:
            after = machine.resume(op, frame, one.tag)
            if after.visits < _FEW_VISITS:
                after.visits += 1
                self.waiting.append((after, one.rest))
            else:
                self._add(_remembered_fold(op, machine, after, one.rest), trie)

    def _add(self, part: Split, trie: Trie) -> None:
        if self._mask is NO_TOKENS:
            self._mask = part
        elif part.row is not NO_ROW or part.doubtful is not None:
            self._mask = _union(self._op, trie, self._mask, part)
        elif part.ids:
            self._ids.append(part.ids)
            self._id_bytes += len(part.ids)
            if self._id_bytes > _MOST_ID_BYTES:  # many threads can bring the same ids again and again
                self._mask = _union(self._op, trie, self._mask, Split(b"".join(self._ids)))
                self._ids, self._id_bytes = [], 0

    def result(self) -> Split:
        mask = self._mask
        if not self._ids:
            return mask
        self._ids.append(mask.ids)
        return Split(b"".join(self._ids), mask.row, (), mask.doubtful)


def _remembered_fold(op: Operation, machine: Machine, state: State, trie: Trie) -> Split:
    key = (state, trie.serial)
    found = _FOLDS.get(op, key)
    if found is None:
        op.spend(10)
        op.descend()
        try:
            found = fold(op, machine, state, trie)
        finally:
            op.ascend()
        found = _FOLDS.keep_sized(op, key, found, found.nbytes)
    return found


def _union(op: Operation, trie: Trie, first: Split, second: Split) -> Split:
    row, ids = first.row, first.ids + second.ids
    if second.row is not NO_ROW and second.row is not row:
        row = second.row if row is NO_ROW else _joined(op, row, second.row, b"", trie)
    if len(ids) > _MOST_ID_BYTES:
        row, ids = _joined(op, row, NO_ROW, ids, trie), b""
    one, other = first.doubtful, second.doubtful
    return Split(ids, row, (), TokenSet.union(one, other) if one and other else one or other)


def _joined(op: Operation, first: Ints, second: Ints, ids: bytes, trie: Trie) -> Ints:
    key = (id(first), id(second), ids)
    found = _ROWS.entries(op).get(key)
    if found is None:
        row = TokenSet(ids, first).as_row(trie.words) if ids else first | second
        found = _ROWS.keep(op, key, (row, first, second))
    return found[0]


def split_leaf(op: Operation, machine: Machine, first: Lexeme, rule: Rule, trie: Trie) -> Split:
    """Split as if a lexeme and all the rest of its rule were one lexeme."""
    found = _LEAVES.get(op, (first, rule, trie))
    if found is not None:
        return found
    places = list(reached(op, machine, first, rule, trie))
    splits = [place.lexeme.split(op, place.trie) for place in places if place.lexeme is not machine.end]
    after = tails.union(op, list(dict.fromkeys([place.trie for place in places if place.lexeme is machine.end])))
    inside, doubts = TokenSet.union(*splits), [split.doubtful for split in splits if split.doubtful]
    exits = (Exit(None, after),) if after else ()
    found = Split(inside.ids, inside.row, exits, TokenSet.union(*doubts)) if doubts else Split.around(inside, exits)
    return _LEAVES.keep(op, (first, rule, trie), found)


class Reached(NamedTuple):
    lexeme: Lexeme
    frame: Frame
    trie: Trie  # what is left of the tokens that get there


def reached(op: Operation, machine: Machine, first: Lexeme, rule: Rule, trie: Trie) -> Iterator[Reached]:
    """Find each thread that a token gets to if the rule is the whole output."""
    stack = [Reached(first, push(op, rule, None, machine.bottom), trie)]
    while stack:
        op.spend(30)
        yield (place := stack.pop())
        for one in place.lexeme.split(op, place.trie).exits:
            threads = machine.resume(op, place.frame, one.tag).threads
            stack += [Reached(lexeme, frame, one.rest) for lexeme, frame in threads]
