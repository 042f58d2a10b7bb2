"""A state's mask, as a fold over its lexemes' splits.

    mask(threads, trie) = the tokens inside each lexeme, and mask(what follows it, what is left of the others)

The splits depend only on the vocabulary and the lexeme, so nearly all are shared between constraints. A
mask is kept as one row that is some other table's, and a short list of further ids.
"""

from collections.abc import Iterator
from typing import NamedTuple

from enforcer.engine.lexemes.lexeme import NO_TOKENS, SPLITS, Exit, Lexeme, Split, split_of
from enforcer.engine.matching.machine import RESUMED, Machine, State
from enforcer.engine.matching.rules import Frame, Rule, push
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import SPREAD, StepTable, Table
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import NO_ROW, ROW_THRESHOLD, TokenSet
from enforcer.engine.vocabulary.trie import Trie

_FEW_VISITS = 4  # most states are reached by no more leftover tries than this, and by none of them twice
_MOST_ID_BYTES = 8 * ROW_THRESHOLD


_FOLDS = StepTable[int, Split]()  # by the serials of a state and a trie
_LEAVES = Table[tuple[Lexeme, Rule, Trie], Split](is_shared=True)
# A joined row and then its parts, which must live as long as their addresses are in the key.
_ROWS = Table[tuple[int, int, bytes], tuple[Ints, ...]](lambda key, rows: len(key[2]) + rows[0].nbytes, is_shared=False)


def fold(op: Operation, machine: Machine, state: State, whole: Trie) -> Split:
    mask, ids = NO_TOKENS, b""  # plain ids are gathered apart, since most parts have nothing else
    places = [(state, whole)]
    for state, trie in places:  # grows as it goes
        for lexeme, frame in state.threads:
            if frame.rule.is_leaf:
                key = (lexeme, frame.rule, trie)
                part, frame = op.shared[_LEAVES].get(key) or split_leaf(op, machine, *key), frame.parent
            else:
                part = op.shared[SPLITS].get((lexeme, trie)) or lexeme.split(op, trie)
            if mask is NO_TOKENS:
                mask = part
            elif part.is_plain:
                ids += part.ids
            else:
                mask = _union(op, trie, mask, part)
            for tag, rest in part.exits:
                after = op.own[RESUMED].get((frame, tag)) or machine.resume(op, frame, tag)
                if after.visits < _FEW_VISITS:
                    after.visits += 1
                    places.append((after, rest))
                    continue
                place = after.serial + SPREAD * rest.serial
                tail = op.own[_FOLDS].get(place) or _FOLDS.keep(op, place, fold(op, machine, after, rest))
                if tail.is_plain:
                    ids += tail.ids
                else:
                    mask = _union(op, trie, mask, tail)
            if ids and len(ids) > _MOST_ID_BYTES:  # many threads can bring the same ids again and again
                mask, ids = _union(op, trie, mask, Split(ids)), b""
    return Split(mask.ids + ids, mask.row, (), mask.doubtful) if ids else mask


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
    found: Split | None = op.shared[_LEAVES].get((first, rule, trie))
    if found is not None:
        return found
    places = list(reached(op, machine, first, rule, trie))
    splits = [split_of(op, place.lexeme, place.trie) for place in places if place.lexeme is not machine.end]
    after = tails.union(op, list(dict.fromkeys(place.trie for place in places if place.lexeme is machine.end)))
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
        for tag, rest in split_of(op, place.lexeme, place.trie).exits:
            stack += [Reached(*thread, rest) for thread in machine.resume(op, place.frame, tag).threads]
