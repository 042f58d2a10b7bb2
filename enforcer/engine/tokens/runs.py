"""Sets of tokens from runs of a trie's entries."""

import numpy as np

from enforcer.engine.kernels.rows import gather
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.tokens.sets import NO_ROW, ROW_THRESHOLD, TokenSet
from enforcer.engine.vocabulary.trie import Trie


def tokens_in(op: Operation, trie: Trie, bounds: Ints) -> TokenSet:
    """The tokens in some runs. `bounds` has the start and the stop of each, in order."""
    every = _every_token(op, trie) if len(trie.ids) > ROW_THRESHOLD else NO_ROW
    out = np.empty(max(trie.words, ROW_THRESHOLD), np.int32)
    count = gather(trie.ids, bounds, every, ROW_THRESHOLD, out)
    return TokenSet(out[:count].tobytes()) if count < ROW_THRESHOLD else TokenSet(b"", out[: trie.words])


@shared()
def _every_token(op: Operation, trie: Trie) -> Ints:
    """The row of all a trie's tokens, or no row if some token has several entries."""
    row = TokenSet(trie.ids.tobytes()).as_row(trie.words)
    return row if np.unpackbits(row.view(np.uint8)).sum() == len(trie.ids) else NO_ROW
