"""Sets of tokens from runs of a trie's entries."""

import numpy as np

from enforcer.engine.runtime.native import INTS, Ints, kernel
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.tokens.sets import NO_ROW, ROW_THRESHOLD, TokenSet
from enforcer.engine.vocabulary.trie import Trie


def tokens_in(op: Operation, trie: Trie, bounds: Ints) -> TokenSet:
    """The tokens in some runs. `bounds` has the start and the stop of each, in order."""
    every = _every_token(op, trie) if len(trie.ids) > ROW_THRESHOLD else NO_ROW
    out = np.empty(max(trie.words, ROW_THRESHOLD), np.int32)
    count = _gather(trie.ids, bounds, every, out)
    return TokenSet(out[:count].tobytes()) if count < ROW_THRESHOLD else TokenSet(b"", out[: trie.words])


@shared()
def _every_token(op: Operation, trie: Trie) -> Ints:
    """The row of all a trie's tokens, or no row if some token has several entries."""
    row = TokenSet(trie.ids.tobytes()).as_row(trie.words)
    return row if np.unpackbits(row.view(np.uint8)).sum() == len(trie.ids) else NO_ROW


@kernel(INTS, INTS, INTS, INTS)
def _gather(ids: Ints, bounds: Ints, every: Ints, out: Ints) -> int:
    """Write a few ids, or else a row. For most of the tokens, it is quicker to take the others out of `every`."""
    count = 0
    for run in range(0, len(bounds), 2):
        count += bounds[run + 1] - bounds[run]
    is_few, is_most, written = count < ROW_THRESHOLD, len(every) > 0 and 2 * count > len(ids), 0
    if is_few:
        for run in range(0, len(bounds), 2):
            for token in ids[bounds[run] : bounds[run + 1]]:
                out[written], written = token, written + 1
        return count
    for word in range(len(out)):
        out[word] = every[word] if is_most and word < len(every) else 0
    for run in range(-1 if is_most else 0, len(bounds), 2):
        for token in ids[bounds[run] if run >= 0 else 0 : bounds[run + 1] if run + 1 < len(bounds) else len(ids)]:
            at = np.uint32(token) >> np.uint32(5)  # unsigned, so that it is not tested for its sign
            out[at] = out[at] ^ 1 << (token & 31) if is_most else out[at] | 1 << (token & 31)
    return count
