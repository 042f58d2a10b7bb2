"""Tries of what is left of some tokens. Equal ones are shared, and with them all that lexemes learn about them."""

from collections.abc import Sequence

import numpy as np

from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, shared
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie

ANY_BYTE = bytes([1]) * 256

# By the blob that the tokens are in, and their ids and lengths.
_TRIES = Table[tuple[bytes, bytes, bytes], Trie](lambda _, trie: trie.nbytes + 2 * trie.ids.nbytes, is_shared=True)


def rest(op: Operation, trie: Trie, exits: Ints, follow: bytes = ANY_BYTE) -> Trie | None:
    """One trie of all that lies below the nodes `exits` and opens with a byte that `follow` flags."""
    return _rest(op, trie, exits.tobytes(), follow)


@shared(lambda key, _: len(key[1]))
def _rest(op: Operation, trie: Trie, exits: bytes, follow: bytes) -> Trie | None:
    nodes = np.frombuffer(exits, np.int32)
    return _of_tails(op, trie, *trie.flat.tails(nodes, follow))


def rest_without(op: Operation, trie: Trie, exits: Ints, tokens: TokenSet, follow: bytes) -> Trie | None:
    """The trie that `rest` gives, without some tokens."""
    ids, lengths = trie.flat.tails(exits, follow)
    is_kept = tokens.as_row(trie.words)[ids >> 5] >> (ids & 31) & 1 == 0
    return _of_tails(op, trie, ids[is_kept], lengths[is_kept])


def without(op: Operation, trie: Trie, row: Ints) -> Trie | None:
    """A leftover trie, but for the tokens of a row."""
    is_kept = row[trie.ids >> 5] >> (trie.ids & 31) & 1 == 0
    return trie if is_kept.all() else _of_tails(op, trie, trie.ids[is_kept], trie.lengths[is_kept])


def union(op: Operation, rests: Sequence[Trie]) -> Trie | None:
    if len(rests) <= 1:
        return rests[0] if rests else None
    ids, lengths = zip(*[(trie.ids, trie.lengths) for trie in rests], strict=True)
    return _of_tails(op, rests[0], np.concatenate(ids), np.concatenate(lengths))


def _of_tails(op: Operation, trie: Trie, ids: Ints, lengths: Ints) -> Trie | None:
    if not len(ids):
        return None
    key = (trie.blob, ids.tobytes(), lengths.tobytes())
    return _TRIES.entries(op).get(key) or _TRIES.keep(op, key, Trie(trie.blob, trie.ends, ids, lengths))
