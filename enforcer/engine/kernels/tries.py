"""Token bytes as a trie in flat arrays, and the walks that need nothing but the trie."""

from __future__ import annotations

import threading
from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from enforcer.engine.kernels.views import ByteView, ConstIntView, IntTable, IntView

UNSPELLABLE = 1 << 30
_GAP = cython.declare(cython.int, 0xFE)  # never part of UTF-8


class Scratch:
    """Rows for what a kernel finds. New arrays, and the pages behind them, cost more than most kernels' loops."""

    def __init__(self, size: cython.int) -> None:
        self.size, self._bytes = size, bytearray(6 * 4 * (size + 2))
        self.table: Any = np.frombuffer(self._bytes, np.int32).reshape(6, size + 2)
        self.ids: IntView = self.table[0]
        self.entries: IntView = self.table[1]
        self.exits: IntView = self.table[2]
        self.exit_counts: IntView = self.table[3]
        self.path: IntView = self.table[4]
        self.bounds: IntView = self.table[5]  # the start and the stop of each run of entries
        self.bound_count = self.entry_count = 0

    def packed_ids(self, count: cython.Py_ssize_t) -> bytes:
        data: cython.p_char = self._bytes
        return bytes(data[: 4 * count])

    def add_run(self, first: cython.int, stop: cython.int) -> cython.int:
        """Add some entries, which come after all those added before."""
        self.entry_count += stop - first
        if self.bound_count and self.bounds[self.bound_count - 1] == first:
            self.bounds[self.bound_count - 1] = stop
        elif first < stop:
            self.bounds[self.bound_count], self.bounds[self.bound_count + 1] = first, stop
            self.bound_count += 2
        return 0

    def ids_in_runs(self, trie: FlatTrie) -> bytes:
        """The tokens of the entries that were added, packed."""
        run: cython.int
        entry: cython.int
        count: cython.int = 0
        for run in range(self.bound_count // 2):
            for entry in range(self.bounds[2 * run], self.bounds[2 * run + 1]):
                self.ids[count] = trie.ids[entry]
                count += 1
        return self.packed_ids(count)

    def runs(self) -> Any:
        return self.table[5, : self.bound_count]

    def counted_exits(self, count: cython.int) -> Any:
        """The first exits, each with its count."""
        return self.table[2:4, :count].T


class _Thread(threading.local):
    scratch = Scratch(1)


_THREAD: Any = cython.declare(object, _Thread())


def scratch(size: cython.int) -> Scratch:
    """This thread's scratch rows, of at least this size and with no runs. They last until its next kernel."""
    found: Scratch = _THREAD.scratch
    if size > found.size:
        found = _THREAD.scratch = Scratch(size)
    found.bound_count = found.entry_count = 0
    return found


class FlatTrie:
    """A trie whose nodes are numbered in preorder, so a subtree is a range of nodes and a range of entries.

    An entry is the tail of a token. Node 0 is the root, and so is never a child. The arrays that are indexed by node
    have one more cell, for "past the end", so that `first_entry[node + 1]` and `first_branch[node + 1]` always exist.
    """

    def __init__(self, blob: bytes, ends: Any, ids: Any, lengths: Any) -> None:
        """Entry i is the last `lengths[i]` bytes of token `ids[i]`, which stops at `ends[ids[i]]` in `blob`.

        It sorts `ids` and `lengths` in place, and keeps them.
        """
        self.ids: IntView = ids
        self.lengths: IntView = lengths
        self.longest: int = 0
        total: cython.Py_ssize_t = 0
        entry: cython.Py_ssize_t
        for entry in range(len(self.lengths)):
            total += self.lengths[entry]
            self.longest = max(self.longest, cython.cast(cython.int, self.lengths[entry]))
        room = np.empty((7, total + 2), np.int32)
        self._use(room)
        self.node_count: int = _build(self, blob, ends)
        self.table: Any = room[:, : self.node_count + 1].copy()
        self._use(self.table)
        self.size: int = max(len(self.ids), self.node_count + 1)  # room for any list of entries or nodes

    def _use(self, table: IntTable) -> None:
        self.label: IntView = table[0]  # the byte that leads to the node
        self.depth: IntView = table[1]
        self.skip: IntView = table[2]  # the first node after its subtree
        self.first_entry: IntView = table[3]  # those before the next node's first end here
        self.first_branch: IntView = table[4]
        # By branch. A node's branches lie together, sorted by label, so that a search stays in a few cache lines.
        self.branch_node: IntView = table[5]
        self.branch_label: IntView = table[6]

    def find_child(self, node: cython.int, byte: cython.int) -> cython.int:
        low: cython.int = self.first_branch[node]
        high: cython.int = self.first_branch[node + 1]
        while low < high:
            middle: cython.int = (low + high) >> 1
            if self.branch_label[middle] == byte:
                return self.branch_node[middle]
            if self.branch_label[middle] < byte:
                low = middle + 1
            else:
                high = middle
        return 0

    def child(self, node: cython.int, byte: cython.int) -> int:
        """The child of `node` along `byte`, or 0."""
        return self.find_child(node, byte)

    def children(self, node: cython.int, among: bytes | None = None) -> list[tuple[int, int]]:
        """List each byte that leads on from `node`, or each of `among` that does, with the node that it leads to."""
        found = []
        if among is None:
            branch: cython.int
            for branch in range(self.first_branch[node], self.first_branch[node + 1]):
                found.append((int(self.branch_label[branch]), int(self.branch_node[branch])))
        else:
            byte: cython.uchar
            for byte in among:
                below: cython.int = self.find_child(node, byte)
                if below:
                    found.append((byte, int(below)))
        return found

    def first_bytes(self) -> bytes:
        """A flag for each byte, set if some entry opens with it."""
        flags = bytearray(256)
        branch: cython.int
        for branch in range(self.first_branch[1]):
            flags[self.branch_label[branch]] = 1
        return bytes(flags)

    def entries(self, node: cython.int) -> range:
        """The entries that end at `node`."""
        return range(self.first_entry[node], self.first_entry[node + 1])

    def entries_below(self, node: cython.int) -> range:
        """The entries that end at `node` or pass through it."""
        return range(self.first_entry[node], self.first_entry[self.skip[node]])

    def depth_of(self, node: cython.int) -> int:
        return int(self.depth[node])

    def along_texts(self, texts: bytes) -> tuple[bytes, list[int]]:
        """The packed tokens that some text opens with, and the nodes where a text ends and a token goes on.

        The texts are sorted, and each stands between two bytes 0xFE.
        """
        room: Scratch = scratch(self.size)
        exits: list[int] = []
        return room.packed_ids(_walk_texts(self, texts, room, exits)), exits

    def entries_along_texts(self, texts: bytes) -> list[int]:
        """The entries of the tokens that `along_texts` gives."""
        room: Scratch = scratch(self.size)
        count: cython.int = _walk_texts(self, texts, room, [])
        return [int(room.entries[index]) for index in range(count)]

    def tails(self, exits: ConstIntView, follow: bytes) -> tuple[Any, Any]:
        """The ids of the tokens that run past the nodes `exits` with a byte that `follow` flags, and the bytes left."""
        index: cython.Py_ssize_t
        entry: cython.int
        below: cython.int
        count: cython.Py_ssize_t = 0
        for index in range(len(exits)):
            below = exits[index] + 1
            while below < self.skip[exits[index]]:
                if follow[self.label[below]]:
                    count += self.first_entry[self.skip[below]] - self.first_entry[below]
                below = self.skip[below]
        found = np.empty(count, np.int32), np.empty(count, np.int32)
        ids: IntView = found[0]
        lengths: IntView = found[1]
        count = 0
        for index in range(len(exits)):
            below = exits[index] + 1
            while below < self.skip[exits[index]]:
                if follow[self.label[below]]:
                    for entry in range(self.first_entry[below], self.first_entry[self.skip[below]]):
                        ids[count], lengths[count] = self.ids[entry], self.lengths[entry] - self.depth[exits[index]]
                        count += 1
                below = self.skip[below]
        return found

    def fewest_tokens(self, text: bytes) -> tuple[int, int]:
        """The fewest tokens that spell a text (or UNSPELLABLE), and the first of them.

        The byte 0xFE stands for one that is not known yet.
        """
        size: cython.Py_ssize_t = len(text)
        costs: IntView = np.empty(size + 1, np.int32)  # of each suffix
        never: cython.int = UNSPELLABLE
        token: cython.int = -1
        start: cython.Py_ssize_t
        last: cython.Py_ssize_t
        costs[size] = 0
        for start in range(size - 1, -1, -1):
            best: cython.int = min(costs[start + 1] + 1, never) if text[start] == _GAP else never
            node: cython.int = 0
            for last in range(start, size):
                node = self.find_child(node, text[last])
                if not node:
                    break
                if self.first_entry[node] < self.first_entry[node + 1] and costs[last + 1] < best:
                    best, token = costs[last + 1] + 1, self.ids[self.first_entry[node]]
            costs[start] = best
        return int(costs[0]), int(token)


@cython.cfunc
@cython.exceptval(-1, check=False)
def _walk_texts(trie: FlatTrie, texts: bytes, room: Scratch, exits: list[int]) -> cython.int:
    """Write the ids and the entries along some texts to `room`, add to `exits`, and return the count of entries."""
    node: cython.int = 0  # or -1, once the text has left the trie
    depth: cython.int = 0
    known: cython.int = 0  # `room.path` has the latest node at each depth below this
    count: cython.int = 0
    offset: cython.Py_ssize_t
    entry: cython.int
    for offset in range(1, len(texts)):
        byte: cython.uchar = texts[offset]
        if byte == _GAP:
            if node >= 0 and trie.skip[node] > node + 1:
                exits.append(int(node))
            node = depth = 0
        elif node >= 0:
            node = trie.find_child(node, byte)
            if not node:
                node = -1
            elif depth >= known or room.path[depth] != node:  # sorted texts share a prefix only with their neighbours
                room.path[depth], known = node, depth + 1
                for entry in range(trie.first_entry[node], trie.first_entry[node + 1]):
                    room.ids[count], room.entries[count] = trie.ids[entry], entry
                    count += 1
            depth += 1
    return count


@cython.cfunc
@cython.exceptval(-1, check=False)
def _build(trie: FlatTrie, blob: ByteView, ends: ConstIntView) -> cython.int:
    """Radix-sort the trie's entries, and write a node for each bucket. Returns how many nodes there are."""
    work: IntTable = np.zeros((7, max(len(trie.ids), trie.longest, 257) + 1), np.int32)
    keys: IntView = work[0]  # by entry: one more than its next byte, or 0 if it ends at this node
    old_ids: IntView = work[1]
    old_lengths: IntView = work[2]
    counts: IntView = work[3]  # by key; all 0 between nodes
    path: IntView = work[4]  # by depth: the node on the way down,
    stops: IntView = work[5]  # where its entries stop,
    free: IntView = work[6]  # and its next branch to fill
    ids: IntView = trie.ids
    lengths: IntView = trie.lengths
    nodes: cython.int = 0
    branches: cython.int = 0
    depth: cython.int = 0
    label: cython.int = 0
    low: cython.int = 0  # the node's entries are from `low` to `high`
    high: cython.int = len(ids)
    entry: cython.int
    key: cython.int
    while depth >= 0:
        trie.label[nodes], trie.depth[nodes] = label, depth
        trie.first_entry[nodes], trie.first_branch[nodes] = low, branches
        path[depth], stops[depth], free[depth] = nodes, high, branches
        nodes += 1
        least: cython.int = 256
        most: cython.int = 0
        for entry in range(low, high):
            key = blob[ends[ids[entry]] - lengths[entry] + depth] + 1 if lengths[entry] > depth else 0
            keys[entry], old_ids[entry], old_lengths[entry] = key, ids[entry], lengths[entry]
            if key and not counts[key]:
                branches += 1
            counts[key] += 1
            least, most = min(least, key), max(most, key)
        start: cython.int = low
        ended: cython.int = counts[0]
        for key in range(least, most + 1):  # from counts to places
            start, counts[key] = start + counts[key], start
        for entry in range(low, high):
            ids[counts[keys[entry]]], lengths[counts[keys[entry]]] = old_ids[entry], old_lengths[entry]
            counts[keys[entry]] += 1
        for key in range(least, most + 1):
            counts[key] = 0
        low += ended
        while depth >= 0 and low == stops[depth]:
            trie.skip[path[depth]] = nodes
            depth -= 1
        if depth >= 0:
            label, high = blob[ends[ids[low]] - lengths[low] + depth], low + 1
            while high < stops[depth] and blob[ends[ids[high]] - lengths[high] + depth] == label:
                high += 1
            trie.branch_node[free[depth]], trie.branch_label[free[depth]] = nodes, label
            free[depth] += 1
            depth += 1
    trie.first_entry[nodes], trie.first_branch[nodes] = len(ids), branches
    return nodes
