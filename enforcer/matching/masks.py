"""A state's mask, as a fold over its lexemes' splits.

    mask(threads, trie) = the tokens inside each lexeme, and mask(what follows it, what is left of the others)

The splits depend only on the vocabulary and the lexeme, so nearly all are shared between constraints. A
mask is kept as one row that is some other table's, and a short list of further ids.
"""

from collections.abc import Iterator
from typing import NamedTuple

from enforcer.lexemes.lexeme import Exit, Lexeme, Split
from enforcer.matching.machine import RESUMED, Machine, State
from enforcer.matching.rules import Frame, Rule, push
from enforcer.runtime.native import Ints
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import Table
from enforcer.tokens import tails
from enforcer.tokens.sets import NO_ROW, ROW_THRESHOLD, TokenSet
from enforcer.vocabulary.trie import Trie

_MOST_ID_BYTES = 8 * ROW_THRESHOLD


def mask_bytes(_: object, mask: Split) -> int:
    return 110 + len(mask.ids) + (len(mask.doubtful.ids) if mask.doubtful else 0)


_FOLDS = Table[tuple[State, Trie], Split](mask_bytes, is_shared=False)
_LEAVES = Table[tuple[Lexeme, Rule, Trie], Split](is_shared=True)
# A joined row and then its parts, which must live as long as their addresses are in the key.
_ROWS = Table[tuple[int, int, bytes], tuple[Ints, ...]](lambda key, rows: len(key[2]) + rows[0].nbytes, is_shared=False)


def fold(op: Operation, machine: Machine, state: State, trie: Trie) -> Split:
    parts: list[Split] = []
    for lexeme, frame in state.threads:
        if frame.rule.is_leaf:
            split, frame = split_leaf(op, machine, lexeme, frame.rule, trie), frame.parent
        else:
            split = lexeme.split(op, trie)
        parts.append(split)
        for tag, rest in split.exits:
            key = (op.own[RESUMED].get((frame, tag)) or machine.resume(op, frame, tag), rest)
            parts.append(op.own[_FOLDS].get(key) or _FOLDS.keep(op, key, fold(op, machine, key[0], rest)))
    if len(parts) == 1:
        return parts[0]
    row, ids, doubtful = NO_ROW, b"", None
    for part in parts:
        ids += part.ids
        if part.row is not NO_ROW and part.row is not row:
            row = part.row if row is NO_ROW else _joined(op, row, part.row, b"", trie)
        if part.doubtful:
            doubtful = TokenSet.union(doubtful, part.doubtful) if doubtful else part.doubtful
        if len(ids) > _MOST_ID_BYTES:  # many threads can bring the same ids again and again
            row, ids = _joined(op, row, NO_ROW, ids, trie), b""
    return Split(ids, row, (), doubtful)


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
    splits = [place.lexeme.split(op, place.trie) for place in places if place.lexeme is not machine.end]
    after = tails.union(op, list(dict.fromkeys(place.trie for place in places if place.lexeme is machine.end)))
    inside, doubts = TokenSet.union(*splits), [split.doubtful for split in splits if split.doubtful]
    found = Split(
        inside.ids, inside.row, (Exit(None, after),) if after else (), TokenSet.union(*doubts) if doubts else None
    )
    return _LEAVES.keep(op, (first, rule, trie), found)


class Reached(NamedTuple):
    lexeme: Lexeme
    frame: Frame
    trie: Trie  # what is left of the tokens that get there


def reached(op: Operation, machine: Machine, first: Lexeme, rule: Rule, trie: Trie) -> Iterator[Reached]:
    """Each thread that a token gets to if the rule is the whole output."""
    stack = [Reached(first, push(op, rule, None, machine.bottom), trie)]
    while stack:
        op.spend(30)
        yield (place := stack.pop())
        for tag, rest in place.lexeme.split(op, place.trie).exits:
            stack += [Reached(*thread, rest) for thread in machine.resume(op, place.frame, tag).threads]
