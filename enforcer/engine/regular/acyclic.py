"""Finite languages as automata in flat arrays, for those that belong to one constraint and are too large for terms."""

from bisect import bisect_left

import numpy as np

from enforcer.engine.regular.decoding import CLOSED, PARTIAL, decode, is_needless, span
from enforcer.engine.regular.heap import CLASSES, CUT_COUNT, DISTANCE, FAR, TARGETS, borrow_heap, give_back, range_of
from enforcer.engine.regular.terms import UNBOUNDED, Term
from enforcer.engine.runtime.native import INT, INTS, TABLE, Ints, cells, deferred, helper, line
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.scratch import scratch
from enforcer.engine.vocabulary.trie import DEPTH, FIRST, LABEL, SKIP, Trie

# The rows for states, which have a last column past the end: the first edge, and the lengths of the shortest and the
# longest word. Then those for edges.
FIRST_EDGE, NEAREST, FARTHEST = range(3)
CHARACTER, TARGET = range(2)
# The cells of a search: the steps that it may still take, the automaton's gap, and then its path, as edges.
FUEL, GAP, PATH = range(3)
STEPS_PER_WORK = 20


class Acyclic:
    """An acyclic automaton from state 0. Every edge leads to a later state, from which some word can be finished."""

    def __init__(self, origins: Ints, characters: Ints, targets: Ints, accepts: Ints) -> None:
        """Build it from edges in any order, which may lead nowhere."""
        order = np.argsort(origins.astype(np.int64) << 21 | characters, kind="stable")
        origins, edges = origins[order], np.array([characters[order], targets[order]], np.int32)
        self.states = states = np.zeros((3, len(accepts) + 1), np.int32)
        states[FIRST_EDGE, 1:] = np.bincount(origins, minlength=len(accepts)).cumsum()
        _measure(states, edges, accepts)
        is_live = states[NEAREST, edges[TARGET]] < FAR
        states[FIRST_EDGE, 1:] = np.bincount(origins[is_live], minlength=len(accepts)).cumsum()
        self.edges = np.ascontiguousarray(edges[:, is_live])
        self.gap = int(states[NEAREST].max(where=states[NEAREST] < FAR, initial=0))  # no state is further from an end
        used = self.edges[CHARACTER]
        is_escaped_at_length = (used < 32) & ~np.isin(used, [*b"\b\t\n\f\r"])
        self.widest = 6 if is_escaped_at_length.any() else 4 if (used > 127).any() else 2  # bytes, in a JSON string
        self.nbytes = 500 + states.nbytes + self.edges.nbytes

        self.first_edges, self.nearest, self.farthest = (row.data for row in states)
        self.characters, self.targets = (row.data for row in self.edges)

    def target(self, state: int, character: int) -> int:
        """Where a character leads, or 0."""
        stop = self.first_edges[state + 1]
        edge = bisect_left(self.characters, character, self.first_edges[state], stop)
        return self.targets[edge] if edge < stop and self.characters[edge] == character else 0

    def walk(
        self, op: Operation, trie: Trie, quoting: int, state: int, pending: int, least: int, most: int
    ) -> tuple[Ints, Ints, Ints]:
        search, stack, out = self.search(op, state), np.empty((trie.longest + 1, 3), np.int32), scratch(trie.size).table
        exits, stack[0] = np.empty(trie.size, np.int32), (state, pending, 0)
        counts = _walk(
            trie.nodes, self.states, self.edges, search, stack, out, exits, quoting, least, FAR if most < 0 else most
        )
        charge(op, search)
        exit_count, found = divmod(counts, 1 << 32)
        return out[0, :found].copy(), out[1:4, :found].T.copy(), exits[:exit_count]

    def search(self, op: Operation, state: int) -> Ints:
        """Allocate room for searches from a state, with all the operation's work as fuel. Pass it to `charge`."""
        room = np.empty(PATH + 2 + self.states[FARTHEST, state], np.int32)
        room[FUEL], room[GAP] = _fuel(op), self.gap
        return room

    def count(self, op: Operation, state: int, pending: int, least: int, most: int, wanted: int) -> int:
        """How many words lead on from a state, up to `wanted`. It is exact about none, and may be short of many."""
        search = self.search(op, state)
        found = _count(self.states, self.edges, search, state, pending, least, FAR if most < 0 else most, wanted)
        charge(op, search)
        return found

    def short_word(self, op: Operation, state: int, pending: int, least: int, most: int) -> str:
        """A word from a state, which must have one: the shortest, unless that is shorter than `least`."""
        search = self.search(op, state)
        size = _short_word(self.states, self.edges, search, state, pending, least, FAR if most == UNBOUNDED else most)
        charge(op, search)
        return search[PATH : PATH + size].astype("<u4").tobytes().decode("utf-32-le")

    def within(self, op: Operation, term: Term) -> "Acyclic":
        """Intersect the automaton with a term."""
        heap, size = borrow_heap(op), self.states.shape[1]
        inboxes, made = np.full(size, -1, np.int32), np.zeros((_MADE_ROWS, 1024), np.int32)
        cursor, numbers = np.array([0, 0, 1], np.int32), np.zeros(0, np.int32)
        inboxes[0], made[_NEXT, 0], made[_TERM, 0] = 0, -1, heap.state(op, term)  # an edge that leads to the start
        while True:
            if len(numbers) < len(heap.cells):
                numbers = np.full(len(heap.cells), -1, np.int32)
            lacking = _intersect(self.states, self.edges, heap.cells, numbers, inboxes, cursor, made)
            if lacking == _DONE:
                break
            if lacking == _FULL:
                op.spend(made.shape[1])
                made = np.concatenate([made, np.zeros_like(made)], axis=1)
            else:
                heap.expand(op, lacking)
        give_back(op, heap)
        _, state_count, edge_count = cursor
        origins, characters, targets = made[:_TERM, 1:edge_count]
        return Acyclic(origins, characters, targets, made[_ACCEPTS, : max(state_count, 1)].copy())


def _fuel(op: Operation) -> int:
    return min(op.work_left * STEPS_PER_WORK, FAR)


def charge(op: Operation, search: Ints) -> None:
    """Spend the fuel that a search used. Raises if it ran out, in which case the search's answer is wrong."""
    left = int(search[FUEL])
    op.spend(op.work_left + 1 if left < 0 else (_fuel(op) - left) // STEPS_PER_WORK)


@deferred(TABLE, TABLE, INTS)
def _measure(states: Ints, edges: Ints, accepts: Ints) -> None:
    firsts, nearest, farthest = line(states, FIRST_EDGE), line(states, NEAREST), line(states, FARTHEST)
    for state in range(len(accepts) - 1, -1, -1):
        near, far = 0 if cells(accepts)[state] else FAR, 0
        for edge in range(firsts[state], firsts[state + 1]):
            target = line(edges, TARGET)[edge]
            if nearest[target] < FAR:
                near = nearest[target] + 1 if nearest[target] < near else near
                far = farthest[target] + 1 if farthest[target] >= far else far
        nearest[state], farthest[state] = near, far


@helper
def edge_from(states: Ints, edges: Ints, state: int, character: int) -> int:
    """The state's first edge by this character or a later one."""
    low, high = line(states, FIRST_EDGE)[state] + 0, line(states, FIRST_EDGE)[state + 1] + 0
    while low < high:
        middle = (low + high) >> 1
        if line(edges, CHARACTER)[middle] < character:
            low = middle + 1
        else:
            high = middle
    return low  # type: ignore[no-any-return]


@helper
def _explore(states: Ints, edges: Ints, search: Ints, start: int, least: int, most: int, wanted: int) -> int:
    """Depth first, for words whose length is in range.

    With a positive `wanted`, it counts up to that. With 0 it stops at the first state whose shortest word will do, and
    gives the length of the path there, or -1.
    """
    firsts, nearest, farthest = line(states, FIRST_EDGE), line(states, NEAREST), line(states, FARTHEST)
    room, targets = cells(search), line(edges, TARGET)
    state, depth, found, steps = start, 0, 0, 0
    while room[FUEL] >= 0 and (found == 0 or steps < 32 * wanted):
        room[FUEL] -= 1
        steps += 1
        near, far, edge = depth + nearest[state], depth + farthest[state], firsts[state + 1] + 0
        if (near < FAR) & (near <= most) & (far >= least) & (least <= most):
            if wanted == 0 and near >= least:
                return depth
            if wanted > 0 and found + 1 == wanted and (near >= least or far <= most or least + room[GAP] <= most):
                return wanted
            found += (near == depth) & (depth >= least)
            edge = firsts[state] + 0
        while edge == firsts[state + 1]:
            if depth == 0:
                return found if wanted else -1
            depth -= 1
            state, edge = targets[room[PATH + depth - 1]] + 0 if depth else start, room[PATH + depth] + 1
        room[PATH + depth] = edge
        state, depth = targets[edge] + 0, depth + 1
    return found if wanted else -1


@helper
def count_words(
    states: Ints, edges: Ints, search: Ints, state: int, pending: int, least: int, most: int, wanted: int
) -> int:
    if not pending:
        return _explore(states, edges, search, state, least, most, wanted)
    (low, high, astral), found = span(pending), 0
    for edge in range(edge_from(states, edges, state, low), line(states, FIRST_EDGE)[state + 1]):
        character, target = line(edges, CHARACTER)[edge] + 0, line(edges, TARGET)[edge] + 0
        if found == wanted or (character > high and not astral):
            break
        if (character <= high or character > 0xFFFF) and not is_needless(pending, character):
            found += _explore(states, edges, search, target, least - 1, most - 1, wanted - found)
    return found


@deferred(TABLE, TABLE, INTS, INT, INT, INT, INT, INT)
def _count(
    states: Ints, edges: Ints, search: Ints, state: int, pending: int, least: int, most: int, wanted: int
) -> int:
    return count_words(states, edges, search, state, pending, least, most, wanted)


@deferred(TABLE, TABLE, INTS, INT, INT, INT, INT)
def _short_word(states: Ints, edges: Ints, search: Ints, state: int, pending: int, least: int, most: int) -> int:
    """Leaves its characters in place of the path, and returns how many there are."""
    firsts, nearest, room = line(states, FIRST_EDGE), line(states, NEAREST), cells(search)
    characters, targets, best, size = line(edges, CHARACTER), line(edges, TARGET), -1, 0
    if pending:
        low, high, astral = span(pending)
        for edge in range(edge_from(states, edges, state, low), firsts[state + 1]):
            character, target = characters[edge] + 0, targets[edge] + 0
            fits = (character <= high or (astral and character > 0xFFFF)) and not is_needless(pending, character)
            if fits and (best < 0 or nearest[target] < nearest[targets[best]]):
                if _explore(states, edges, search, target, least - 1, most - 1, size + 1):
                    best = edge
        if best < 0:
            return 0
        state, least, most, size = targets[best] + 0, least - 1, most - 1, 1
    depth = _explore(states, edges, search, state, least, most, size * 0)
    if depth < 0:
        return 0
    state = targets[room[PATH + depth - 1]] + 0 if depth else state
    for index in range(depth - 1, -1, -1):
        room[PATH + size + index] = characters[room[PATH + index]]
    if size:
        room[PATH] = characters[best]
    size += depth
    while nearest[state]:
        edge = firsts[state] + 0
        while nearest[targets[edge]] >= nearest[state]:
            edge += 1
        room[PATH + size], state, size = characters[edge], targets[edge] + 0, size + 1
    return size


# An intersection's rows. For each edge: its origin, character and target, the term's state there, and the edge
# before it in the same inbox. And for each state, whether it accepts.
_ORIGIN, _BY, _TO, _TERM, _NEXT, _ACCEPTS, _MADE_ROWS = range(7)
_DONE, _FULL = 0, -1


@deferred(TABLE, TABLE, INTS, INTS, INTS, INTS, TABLE)
def _intersect(states: Ints, edges: Ints, terms: Ints, known: Ints, inboxes: Ints, at: Ints, made: Ints) -> int:
    """Takes the states in order, each with the term's states that the new edges in its inbox have brought.

    Returns _DONE, _FULL or a state of the term that needs its transitions; it can then go on from the cursor `at`.
    """
    heap, numbers, inbox, cursor = cells(terms), cells(known), cells(inboxes), cells(at)
    firsts, brought, before = line(states, FIRST_EDGE), line(made, _TERM), line(made, _NEXT)
    for state in range(cursor[0], states.shape[1] - 1):
        cursor[0], first_number, needed, letter = state, cursor[1] + 0, cursor[2] + 0, inbox[state] + 0
        while letter >= 0:
            if brought[letter] and not heap[brought[letter] + CLASSES]:
                return brought[letter] + 0  # type: ignore[no-any-return]
            needed, letter = needed + firsts[state + 1] - firsts[state], before[letter] + 0
        if needed > made.shape[1]:
            return _FULL
        letter = inbox[state] + 0
        while letter >= 0:
            term = brought[letter] + 0
            if term and numbers[term] < first_number:
                numbers[term], classes = cursor[1], heap[term + CLASSES] + 0
                line(made, _ACCEPTS)[cursor[1]] = (line(states, NEAREST)[state] == 0) & (heap[term + DISTANCE] == 0)
                for edge in range(firsts[state], firsts[state + 1]):
                    cell = character = line(edges, CHARACTER)[edge] + 0
                    if character >= CUT_COUNT:
                        cell = CUT_COUNT + 1 + heap[classes + CUT_COUNT] + range_of(heap, classes, character)
                    after, new, target = (
                        heap[heap[term + TARGETS] + heap[classes + cell]],
                        cursor[2],
                        edges[TARGET, edge],
                    )
                    if after:
                        line(made, _ORIGIN)[new], line(made, _BY)[new], brought[new] = cursor[1], character, after
                        before[new], inbox[target], cursor[2] = inbox[target], new, new + 1
                cursor[1] += 1
            line(made, _TO)[letter], letter = numbers[term], before[letter] + 0
    return _DONE


@deferred(TABLE, TABLE, TABLE, INTS, TABLE, TABLE, INTS, INT, INT, INT)
def _walk(
    nodes: Ints,
    states: Ints,
    edges: Ints,
    search: Ints,
    stack: Ints,
    out: Ints,
    exits: Ints,
    quoting: int,
    least: int,
    most: int,
) -> int:
    """Returns the count of exits in the high half, and of entries in the low."""
    firsts, nearest, node, found, exit_count = line(nodes, FIRST), line(states, NEAREST), 1, 0, 0
    one = node + found  # not a literal, for which the search would be compiled again
    while node < nodes.shape[1] - 1:
        depth, stop = line(nodes, DEPTH)[node] + 0, line(nodes, SKIP)[node] + 0
        above = line(stack, depth - 1)
        state, count = above[0] + 0, above[2] + 0
        pending, character = decode(above[1] + 0, line(nodes, LABEL)[node] + 0, quoting)
        is_alive = character == PARTIAL
        if character >= 0:
            edge = edge_from(states, edges, state, character)
            if edge < line(states, FIRST_EDGE)[state + 1] and line(edges, CHARACTER)[edge] == character:
                is_alive, state, count = True, line(edges, TARGET)[edge] + 0, count + 1
        is_done = (nearest[state] == 0) & (least <= count) & (count <= most)
        if character == CLOSED:
            is_alive, state = is_done, -1
        elif is_alive:
            is_alive = count_words(states, edges, search, state, pending, least - count, most - count, one) > 0
        if is_alive:
            for entry in range(firsts[node], firsts[node + 1]):
                out[0, found], out[1, found], out[2, found], out[3, found] = entry, state, pending, count
                found += 1
            if is_done & (stop > node + 1) & ((character == CLOSED) | (quoting == 0) & (character >= 0)):
                exits[exit_count] = node
                exit_count += 1
            own = line(stack, depth)
            own[0], own[1], own[2] = state, pending, count
        node = node + 1 if is_alive & (character != CLOSED) else stop
    return exit_count << 32 | found
