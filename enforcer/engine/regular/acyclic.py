"""Finite languages as automata in flat arrays, for those that belong to one constraint and are too large for terms."""

from __future__ import annotations

from typing import Any

import cython
import numpy as np

from enforcer.engine.kernels.views import as_records, new_ints, new_records
from enforcer.engine.regular import decoding, records
from enforcer.engine.regular.heap import FAR
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.vocabulary.trie import Trie

if not cython.compiled:
    from enforcer.engine.kernels.tries import FlatTrie, Scratch, scratch
    from enforcer.engine.kernels.views import ConstIntView, IntTable, IntView
    from enforcer.engine.regular.decoding import decode, is_needless, span
    from enforcer.engine.regular.heap import Heap, borrow_heap, give_back
    from enforcer.engine.regular.records import Arrival, Arrivals, Edge, Edges, Place, Places, Vertices

_FAR = cython.declare(cython.int, FAR)
_PARTIAL = cython.declare(cython.int, decoding.PARTIAL)
_CLOSED = cython.declare(cython.int, decoding.CLOSED)
_STEPS_PER_WORK = 20


@cython.final
@cython.cclass
class Acyclic:
    """An acyclic automaton from state 0. Every edge leads to a later state, from which some word can be finished.

    A negative `most`, in any method, sets no limit on a word's length.
    """

    states: Vertices  # with one more, past the end
    edges: Edges
    # The fields of those, for Python.
    first_edges = cython.declare(memoryview, visibility="readonly")
    nearest = cython.declare(memoryview, visibility="readonly")
    farthest = cython.declare(memoryview, visibility="readonly")
    characters = cython.declare(memoryview, visibility="readonly")
    targets = cython.declare(memoryview, visibility="readonly")
    gap = cython.declare(cython.int, visibility="readonly")  # no state is further than this from an end
    widest = cython.declare(cython.int, visibility="readonly")  # the most bytes of a character in a JSON string
    nbytes = cython.declare(cython.Py_ssize_t, visibility="readonly")

    def __init__(self, origins: Ints, characters: Ints, targets: Ints, accepts: Ints) -> None:
        """Build it from edges in any order, which may lead nowhere."""
        order = np.argsort(origins.astype(np.int64) << 21 | characters, kind="stable")
        origins, characters, targets = origins[order], characters[order], targets[order]
        states = np.zeros((len(accepts) + 1, 3), np.int32)
        first_edges, nearest, farthest = states.T
        first_edges[1:] = np.bincount(origins, minlength=len(accepts)).cumsum()
        self.states = as_records(records.Vertex, states)
        self._measure(targets, accepts)
        is_live = nearest[targets] < FAR
        first_edges[1:] = np.bincount(origins[is_live], minlength=len(accepts)).cumsum()
        used = characters[is_live]
        edges = np.stack([used, targets[is_live]], axis=1)
        self.edges = as_records(records.Edge, edges)
        self.first_edges, self.nearest, self.farthest = first_edges.data, nearest.data, farthest.data
        self.characters, self.targets = edges[:, 0].data, edges[:, 1].data
        self.gap = int(nearest.max(where=nearest < FAR, initial=0))
        is_escaped_at_length = (used < 32) & ~np.isin(used, [*b"\b\t\n\f\r"])
        self.widest = 6 if is_escaped_at_length.any() else 4 if (used > 127).any() else 2
        self.nbytes = 500 + states.nbytes + edges.nbytes

    def _measure(self, targets: ConstIntView, accepts: ConstIntView) -> None:
        state: cython.int
        edge: cython.int
        for state in range(len(accepts) - 1, -1, -1):
            nearest: cython.int = 0 if accepts[state] else _FAR
            farthest: cython.int = 0
            for edge in range(self.states[state].first_edge, self.states[state + 1].first_edge):
                if self.states[targets[edge]].nearest < _FAR:
                    nearest = min(nearest, self.states[targets[edge]].nearest + 1)
                    farthest = max(farthest, self.states[targets[edge]].farthest + 1)
            self.states[state].nearest, self.states[state].farthest = nearest, farthest

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def edge_from(self, state: cython.int, character: cython.int) -> cython.int:
        """The state's first edge by this character or a later one."""
        low: cython.int = self.states[state].first_edge
        high: cython.int = self.states[state + 1].first_edge
        while low < high:
            middle: cython.int = (low + high) >> 1
            if self.edges[middle].character < character:
                low = middle + 1
            else:
                high = middle
        return low

    @cython.ccall
    @cython.exceptval(-2, check=False)
    def target(self, state: cython.int, character: cython.int) -> cython.int:
        """Where a character leads, or 0."""
        edge: cython.int = self.edge_from(state, character)
        if edge < self.states[state + 1].first_edge and self.edges[edge].character == character:
            return self.edges[edge].target
        return 0

    def count(self, op: Operation, state: cython.int, pending: cython.int, least: Any, most: Any, wanted: Any) -> int:
        """How many words lead on from a state, up to `wanted`. It is exact about none, and may be short of many."""
        search: _Search = _Search(op, self, state)
        found = search.count(state, pending, _clamped(least), _clamped(most), wanted)
        search.charge(op)
        return found

    def short_word(self, op: Operation, state: cython.int, pending: cython.int, least: Any, most: Any) -> str:
        """A word from a state, which must have one: the shortest, unless that is shorter than `least`."""
        search: _Search = _Search(op, self, state)
        word = search.short_word(state, pending, _clamped(least), _clamped(most))
        search.charge(op)
        return word

    def walk(
        self,
        op: Operation,
        trie: Trie,
        quoting: cython.int,
        state: cython.int,
        pending: cython.int,
        least: Any,
        most: Any,
    ) -> tuple[Ints, Ints, Ints]:
        """Run the automaton over every token of a trie.

        Returns the entries that stay inside; for each its state (-1 once a string is closed), partial character and
        count of characters; and the nodes at which a word may end and some token goes on.
        """
        flat: FlatTrie = trie.flat
        search: _Search = _Search(op, self, state)
        room: Scratch = scratch(flat.size)
        found = np.empty((len(flat.ids), 4), np.int32)
        ends: IntTable = found
        path: Places = new_records(records.Place, flat.longest + 1)  # by depth
        path[0] = Place(state, pending, 0)
        fewest: cython.longlong = _clamped(least)
        longest: cython.longlong = _clamped(most)
        size: cython.int = 0
        exit_count: cython.int = 0
        node: cython.int = 1
        character: cython.int
        entry: cython.int
        while node < flat.node_count:
            state = path[flat.depth[node] - 1].state
            count: cython.int = path[flat.depth[node] - 1].count
            pending, character = decode(path[flat.depth[node] - 1].pending, flat.label[node], quoting)
            is_alive: cython.bint = character == _PARTIAL
            if character >= 0:
                state, count = self.target(state, character), count + 1
                is_alive = state != 0
            is_done: cython.bint = self.states[state].nearest == 0 and fewest <= count <= longest
            if character == _CLOSED:
                is_alive, state = is_done, -1
            elif is_alive:
                is_alive = search.count(state, pending, fewest - count, longest - count, 1) > 0
            if is_alive:
                for entry in range(flat.first_entry[node], flat.first_entry[node + 1]):
                    ends[size, 0], ends[size, 1], ends[size, 2], ends[size, 3] = entry, state, pending, count
                    size += 1
                if (
                    is_done
                    and flat.skip[node] > node + 1
                    and (character == _CLOSED or (character >= 0 and not quoting))
                ):
                    room.exits[exit_count] = node
                    exit_count += 1
                path[flat.depth[node]] = Place(state, pending, count)
            node = node + 1 if is_alive and character != _CLOSED else flat.skip[node]
        search.charge(op)
        return found[:size, 0].copy(), found[:size, 1:].copy(), room.counted_exits(exit_count)[:, 0].copy()

    def within(self, op: Operation, term: Term) -> Acyclic:
        """Intersect the automaton with a term."""
        product: _Product = _Product(op, self, term)
        state: cython.int
        for state in range(len(self.states) - 1):
            product.visit(state)
        return product.finish()


@cython.cfunc
def _clamped(length: Any) -> cython.longlong:
    """A limit on length as a kernel takes it."""
    return FAR if length < 0 else min(length, 2 * FAR)


@cython.final
@cython.cclass
class _Search:
    """Depth-first searches for words whose length is in a range. Their answers hold only if `charge` does not raise."""

    words: Acyclic
    path: IntView  # edges
    fuel: cython.longlong  # the steps that may still be taken
    first_fuel: cython.longlong

    def __init__(self, op: Operation, words: Acyclic, state: cython.int) -> None:
        """Prepare for searches from a state or any after it, with all the operation's work as fuel."""
        self.words, self.path = words, np.empty(words.states[state].farthest + 2, np.int32)
        self.fuel = self.first_fuel = min(op.work_left * _STEPS_PER_WORK, FAR)

    def charge(self, op: Operation) -> None:
        op.spend(op.work_left + 1 if self.fuel < 0 else (self.first_fuel - self.fuel) // _STEPS_PER_WORK)

    @cython.cfunc
    def explore(
        self, start: cython.int, least: cython.longlong, most: cython.longlong, wanted: cython.longlong
    ) -> cython.longlong:
        """Count the words from a state, up to `wanted`.

        If that is 0, stop at the first state whose shortest word will do, and give the length of the path there, or -1.
        """
        words: Acyclic = self.words
        state: cython.int = start
        depth: cython.int = 0
        found: cython.longlong = 0
        steps: cython.longlong = 0
        while self.fuel >= 0 and (found == 0 or steps < 32 * wanted):
            self.fuel -= 1
            steps += 1
            near: cython.longlong = depth + words.states[state].nearest
            far: cython.longlong = depth + words.states[state].farthest
            edge: cython.int = words.states[state + 1].first_edge
            if near < _FAR and near <= most and far >= least and least <= most:
                if wanted == 0 and near >= least:
                    return depth
                if found + 1 == wanted and (near >= least or far <= most or least + words.gap <= most):
                    return wanted
                if near == depth and depth >= least:
                    found += 1
                edge = words.states[state].first_edge
            while edge == words.states[state + 1].first_edge:
                if depth == 0:
                    return found if wanted else -1
                depth -= 1
                state = words.edges[self.path[depth - 1]].target if depth else start
                edge = self.path[depth] + 1
            self.path[depth] = edge
            state, depth = words.edges[edge].target, depth + 1
        return found if wanted else -1

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def completing(self, state: cython.int, pending: cython.int, edge: cython.int) -> cython.int:
        """The state's next edge from `edge` on whose character the partial one may become, or -1."""
        low: cython.int
        high: cython.int
        is_astral_too: cython.bint
        low, high, is_astral_too = span(pending)
        edge = edge if edge > self.words.states[state].first_edge else self.words.edge_from(state, low)
        while edge < self.words.states[state + 1].first_edge:
            character: cython.int = self.words.edges[edge].character
            if character > high and not is_astral_too:
                break
            if (character <= high or character > 0xFFFF) and not is_needless(pending, character):
                return edge
            edge += 1
        return -1

    @cython.cfunc
    def count(
        self,
        state: cython.int,
        pending: cython.int,
        least: cython.longlong,
        most: cython.longlong,
        wanted: cython.longlong,
    ) -> cython.longlong:
        if not pending:
            return self.explore(state, least, most, wanted)
        found: cython.longlong = 0
        edge: cython.int = self.completing(state, pending, 0)
        while edge >= 0 and found != wanted:
            found += self.explore(self.words.edges[edge].target, least - 1, most - 1, wanted - found)
            edge = self.completing(state, pending, edge + 1)
        return found

    @cython.cfunc
    def short_word(self, state: cython.int, pending: cython.int, least: cython.longlong, most: cython.longlong) -> str:
        words: Acyclic = self.words
        found: list[str] = []
        edge: cython.int
        if pending:
            best: cython.int = -1
            edge = self.completing(state, pending, 0)
            while edge >= 0:
                target: cython.int = words.edges[edge].target
                if best < 0 or words.states[target].nearest < words.states[words.edges[best].target].nearest:
                    if self.explore(target, least - 1, most - 1, 1):
                        best = edge
                edge = self.completing(state, pending, edge + 1)
            if best < 0:
                return ""
            found.append(chr(words.edges[best].character))
            state, least, most = words.edges[best].target, least - 1, most - 1
        length: cython.longlong = self.explore(state, least, most, 0)
        if length < 0:
            return ""
        depth: cython.longlong = 0
        while depth < length or words.states[state].nearest:
            edge = self.path[depth] if depth < length else words.states[state].first_edge
            while depth >= length and words.states[words.edges[edge].target].nearest >= words.states[state].nearest:
                edge += 1
            found.append(chr(words.edges[edge].character))
            state, depth = words.edges[edge].target, depth + 1
        return "".join(found)


@cython.final
@cython.cclass
class _Product:
    """The intersection of an acyclic automaton and a term, made by visiting the automaton's states in order."""

    op: Any
    words: Acyclic
    heap: Heap
    newest: IntView  # by state of `words`: the last arrival there, or -1
    array: Any
    arrivals: Arrivals  # the first is no edge, but leads to the start
    arrival_count: cython.int
    accepts: list[bool]  # by state of the product
    numbers: IntView  # by state of the term: one more than the latest state of the product that has it

    def __init__(self, op: Operation, words: Acyclic, term: Term) -> None:
        self.op, self.words, self.heap, self.accepts = op, words, borrow_heap(op), []
        self.newest = np.full(len(words.states), -1, np.int32)
        self.arrivals = self.array = new_records(records.Arrival, 1024)
        self.numbers = new_ints(1024)
        self.arrival_count = 0
        self.arrive(0, Edge(0, 0), self.heap.state(term))

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def arrive(self, origin: cython.int, edge: Edge, term_state: cython.int) -> cython.int:
        """Add an edge of the product, unless the term has died."""
        if not term_state:
            return 0
        if self.arrival_count == len(self.arrivals):
            self.op.spend(self.arrival_count)
            self.arrivals = self.array = new_records(records.Arrival, 2 * self.arrival_count, self.array)
        if term_state >= len(self.numbers):
            self.numbers = new_ints(2 * term_state, self.numbers)
        self.arrivals[self.arrival_count] = Arrival(origin, edge.character, 0, term_state, self.newest[edge.target])
        self.newest[edge.target] = self.arrival_count
        self.arrival_count += 1
        return 0

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def visit(self, state: cython.int) -> cython.int:
        """Make a state of the product for each state of the term that has arrived here."""
        first: cython.int = len(self.accepts)
        arrival: cython.int = self.newest[state]
        edge: cython.int
        while arrival >= 0:
            term_state: cython.int = self.arrivals[arrival].term_state
            if self.numbers[term_state] <= first:
                made: cython.int = len(self.accepts)
                self.numbers[term_state] = made + 1
                self.accepts.append(
                    self.words.states[state].nearest == 0 and self.heap.states[term_state].distance == 0
                )
                for edge in range(self.words.states[state].first_edge, self.words.states[state + 1].first_edge):
                    after: cython.int = self.heap.move(term_state, self.words.edges[edge].character)
                    self.arrive(made, self.words.edges[edge], after)
            self.arrivals[arrival].target = self.numbers[term_state] - 1
            arrival = self.arrivals[arrival].older
        return 0

    def finish(self) -> Acyclic:
        give_back(self.heap)
        origins, characters, targets, _, _ = (
            np.frombuffer(self.array, np.int32).reshape(-1, 5)[1 : self.arrival_count].T
        )
        return Acyclic(origins, characters, targets, np.array(self.accepts or [False], np.int32))
