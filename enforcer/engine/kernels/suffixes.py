"""Builds the suffix automaton of a text, one label at a time (Blumer and others, 1985)."""

from typing import Any

import cython
import numpy as np

if not cython.compiled:
    from enforcer.engine.kernels.views import ConstIntView, IntView


@cython.final
@cython.cclass
class _Builder:
    """A text of n labels has under 2n states and 3n edges. State 0 is the start, and edge 0 stands for none."""

    state_count: cython.int
    length: IntView  # by state: of its longest text
    link: IntView  # the state of its longest suffix that is in another state, or -1
    newest_edge: IntView
    accepts: IntView
    edge_count: cython.int
    origin: IntView  # by edge
    label: IntView
    target: IntView
    older_edge: IntView  # of the same origin
    slots: IntView  # a hash table of the edges, a power of two in size and never full

    def __init__(self, states: Any, edges: Any) -> None:
        self.length, self.link, self.newest_edge, self.accepts = states
        self.origin, self.label, self.target, self.older_edge = edges
        self.slots = np.zeros(1 << (5 * edges.shape[1] // 3).bit_length(), np.int32)
        self.state_count, self.edge_count, self.link[0] = 1, 1, -1

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def slot(self, state: cython.int, label: cython.int) -> cython.Py_ssize_t:
        """Where the hash table has that edge, or would have it."""
        mixed: cython.longlong = cython.cast(cython.longlong, state) * 0x1E3779B1
        slot: cython.Py_ssize_t = (mixed + cython.cast(cython.longlong, label) * 0x45EBCA6B) >> 11
        while True:
            slot &= len(self.slots) - 1
            edge: cython.int = self.slots[slot]
            if not edge or (self.origin[edge] == state and self.label[edge] == label):
                return slot
            slot += 1

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def edge(self, state: cython.int, label: cython.int) -> cython.int:
        return self.slots[self.slot(state, label)]

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def add_edge(self, state: cython.int, label: cython.int, target: cython.int) -> cython.int:
        edge: cython.int = self.edge_count
        self.slots[self.slot(state, label)] = edge
        self.origin[edge], self.label[edge], self.target[edge] = state, label, target
        self.older_edge[edge], self.newest_edge[state] = self.newest_edge[state], edge
        self.edge_count += 1
        return edge

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def add_state(self, length: cython.int, link: cython.int) -> cython.int:
        self.length[self.state_count], self.link[self.state_count] = length, link
        self.state_count += 1
        return self.state_count - 1

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def extend(self, state: cython.int, label: cython.int) -> cython.int:
        """Add a label to the text whose state is `state`. Returns the state of the longer text."""
        whole: cython.int = self.add_state(self.length[state] + 1, 0)
        while state >= 0 and not self.edge(state, label):
            self.add_edge(state, label, whole)
            state = self.link[state]
        if state < 0:
            return whole
        known: cython.int = self.target[self.edge(state, label)]
        self.link[whole] = known
        if self.length[known] == self.length[state] + 1:
            return whole
        clone: cython.int = self.add_state(self.length[state] + 1, self.link[known])
        self.link[known] = self.link[whole] = clone
        edge: cython.int = self.newest_edge[known]
        while edge:
            self.add_edge(clone, self.label[edge], self.target[edge])
            edge = self.older_edge[edge]
        while state >= 0:
            edge = self.edge(state, label)
            if self.target[edge] != known:
                break
            self.target[edge], state = clone, self.link[state]
        return whole


def suffix_automaton(labels: ConstIntView, ends: ConstIntView) -> tuple[Any, Any]:
    """The automaton of the substrings that stop after a label which `ends` flags.

    Returns each state's length and whether it accepts; and each edge's origin, label and target.
    """
    states, edges = np.zeros((4, 2 * len(labels) + 1), np.int32), np.zeros((4, 3 * len(labels) + 2), np.int32)
    built: _Builder = _Builder(states, edges)
    state: cython.int = 0
    offset: cython.int
    for offset in range(len(labels)):
        state = built.extend(state, labels[offset])
        built.accepts[state] = ends[offset]
    first: cython.int
    for first in range(1, built.state_count):  # a text may end wherever one that it is a suffix of may
        state = built.link[first] if built.accepts[first] else 0
        while state and not built.accepts[state]:
            built.accepts[state], state = 1, built.link[state]
    return states[[0, 3], : built.state_count], edges[:3, 1 : built.edge_count]
