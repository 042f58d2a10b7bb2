"""The fewest tokens that spell a text. Only a token budget asks."""

import numpy as np

from enforcer.engine.runtime.native import BYTES, INTS, TABLE, Ints, bytes_in, cells, deferred, line
from enforcer.engine.vocabulary.trie import BRANCH, CHILD, CHILDREN, FIRST, UNSPELLABLE, Trie, child


def fewest_tokens(trie: Trie, text: bytes) -> tuple[int, int]:
    """How many (or UNSPELLABLE), and the first of them."""
    return _spell(trie.nodes, trie.ids, text, np.empty(len(text) + 1, np.int32))


@deferred(TABLE, INTS, BYTES, INTS)
def _spell(nodes: Ints, ids: Ints, data: bytes, room: Ints) -> tuple[int, int]:
    labels, starts, children = line(nodes, BRANCH), line(nodes, CHILDREN), line(nodes, CHILD)
    firsts = line(nodes, FIRST)
    text, costs, token, start = bytes_in(data), cells(room), -1, len(data)
    costs[start] = 0
    while start:
        start -= 1
        best, node = UNSPELLABLE, 0
        if text[start] == 0xFE and costs[start + 1] < best:  # stands for one byte that is not known yet
            best = costs[start + 1] + 1
        for stop in range(start, len(data)):
            node = child(labels, starts, children, node + 0, text[stop] + 0)
            if not node:
                break
            if firsts[node] < firsts[node + 1] and costs[stop + 1] < best:
                best, token = costs[stop + 1] + 1, cells(ids)[firsts[node]] + 0
        costs[start] = best
    return costs[0] + 0, token
