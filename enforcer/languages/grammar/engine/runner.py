"""What Python asks of the lexer and the parser about one parse: the next one, the way to finish, and the tokens."""

import threading
from typing import Any, NamedTuple

import cython
import numpy as np

from enforcer.engine.kernels.views import new_ints, new_records
from enforcer.engine.regular.scan import tokens_found
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.native import Longs
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.languages.grammar.engine import records
from enforcer.languages.grammar.engine.earley import NotLoaded
from enforcer.languages.grammar.engine.packed import Packed, with_fewer_sets, with_more_sets
from enforcer.languages.grammar.engine.tables import Tables

if not cython.compiled:
    from enforcer.engine.kernels.tries import FlatTrie, Scratch, scratch
    from enforcer.engine.kernels.views import IntView, LongTable
    from enforcer.engine.regular.heap import Heap, Summary, borrow_heap, give_back, summary_of
    from enforcer.engine.regular.records import Subtree
    from enforcer.languages.grammar.engine.earley import Chart, FlatGrammar, mixed
    from enforcer.languages.grammar.engine.lexer import Binding, Lexer
    from enforcer.languages.grammar.engine.packing import Packer
    from enforcer.languages.grammar.engine.records import (
        Move,
        Moves,
        Thread,
        ThreadList,
        ThreadLists,
        ThreadRange,
        Visit,
        Visits,
    )

_UNSURE = cython.declare(cython.longlong, records.UNSURE)
_ABSENT = cython.declare(cython.longlong, records.ABSENT)
_RANKED = cython.declare(cython.int, records.RANKED)
_FRESH = cython.declare(cython.int, records.FRESH)
_ROUGH_COST = cython.declare(cython.int, records.ROUGH_COST)
_EXACT_COST = cython.declare(cython.int, records.EXACT_COST)
_END_OF_TEXT = cython.declare(cython.int, -1)
_NOT_KNOWN = cython.declare(cython.int, -3)
_ALLOWANCE = cython.declare(cython.Py_ssize_t, 1 << 13)  # see `Chart.clear`
_LONG = cython.declare(cython.Py_ssize_t, 2048)  # bytes, below which a parse has too few sets to move any out
# Each set on a route has a cost for every symbol, so a long route through a large grammar is taken in parts.
_ROUTE_CELLS = cython.declare(cython.int, 1 << 19)
_FEWEST_STEPS = cython.declare(cython.int, 32)
_ADVANCE = cython.declare(cython.int, 0)
_ROUTE = cython.declare(cython.int, 1)
_WALK = cython.declare(cython.int, 2)
# The sizes of a walk's tables. The first two are powers of two.
_MOVES = cython.declare(cython.int, 1 << 14)
_LISTS = cython.declare(cython.int, 1 << 12)
_KEPT_THREADS = cython.declare(cython.int, 1 << 16)
_NONE_FOUND: Any = cython.declare(object, np.zeros((0, 3), np.int64))
_new_tuple: Any = cython.declare(object, tuple.__new__)


class Advanced(NamedTuple):
    packed: Packed | None
    ways_out: list[tuple[int, int]]  # each count of bytes after which there are any, and which they are
    cost: int  # of finishing, if the grammar has unsure terminals; ABSENT only where no text finishes the parse


class Route(NamedTuple):
    ways_out: int
    cost: int
    candidate: int  # what a partial character should become
    pattern: int
    state: Term | int
    steps: list[tuple[int, int]]  # each terminal, and the column after it; the first is the pattern's own, or -1
    is_cut: bool  # more steps may follow


class Walked(NamedTuple):
    """Its arrays last until the thread's next walk."""

    inside: TokenSet  # but for those with a label
    reach: int  # a bound on their costs
    labels: Longs  # each an entry, its cost, and a digest of its threads and of the bytes that a character lacks
    exits: Longs  # each a node, the ways out there, and their set


@cython.cfunc
@cython.inline
@cython.exceptval(-1, check=False)
def _slot(source: cython.int, pending: cython.int, byte: cython.int) -> cython.int:
    return (source * 257 + (pending >> 4) * 67 + byte) & (_MOVES - 1)


@cython.final
@cython.cclass
class _Walker:
    """Runs the lexer over a trie. Most tokens pass through the same few lists of threads, so it caches their moves.

    Both caches forget on a collision. Once the kept lists fill their room, each new one takes the slot for its depth,
    `_LISTS + depth`, and lies just past its parent's threads, as on a stack. No move from or to such a one is cached.
    """

    lexer: Lexer
    measure: cython.int
    serial: cython.longlong  # of this walk
    moves: Moves
    lists: ThreadLists
    list_count: cython.int  # of the kept ones,
    kept_threads: cython.int  # whose threads stop here
    by_digest: IntView  # a list that may have such a digest; it can be left from an earlier walk
    path: Visits  # by depth
    label_array: Any
    labels: LongTable
    exit_array: Any
    exits: LongTable

    def __init__(self, lexer: Lexer) -> None:
        self.lexer, self.serial = lexer, 0
        self.moves, self.by_digest = new_records(records.Move, _MOVES), new_ints(_LISTS)
        self.reserve(256)
        self.labels = self.exits = self.label_array = self.exit_array = _NONE_FOUND

    def reserve(self, depth: cython.int) -> None:
        self.path, self.lists = new_records(records.Visit, depth), new_records(records.ThreadList, _LISTS + depth)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def list_of(self, low: cython.int, high: cython.int, depth: cython.int) -> cython.int:
        """The number of the list that has these new threads."""
        mix: cython.ulonglong = 0
        index: cython.int
        for index in range(low, high):
            thread: Thread = self.lexer.threads[index]
            mix = mixed(mixed(mixed(mix, thread.pattern), thread.state), thread.origin)
            mix = mixed(mix, 2 * thread.column + thread.is_in_word)
        digest: cython.longlong = mix >> 3
        number: cython.int = self.by_digest[digest & (_LISTS - 1)]
        if number < self.list_count and self.lists[number].digest == digest:
            return number
        if self.list_count == _LISTS or self.kept_threads > _KEPT_THREADS:
            number = _LISTS + depth
        else:
            number = self.by_digest[digest & (_LISTS - 1)] = self.list_count
            self.list_count, self.kept_threads = number + 1, high
        self.lists[number] = ThreadList(digest, -1, 0, 0, 0, low, high, -1, False, -1, 0)
        return number

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-2, check=False)
    def known_move(self, source: cython.int, pending: cython.int, byte: cython.int) -> cython.int:
        """What `move` gave, or `_NOT_KNOWN`."""
        key: cython.int = pending << 8 | byte
        slot: cython.int = _slot(source, pending, byte)
        if self.moves[slot].walk == self.serial and self.moves[slot].source == source and self.moves[slot].key == key:
            self.lexer.pending = self.moves[slot].pending
            return self.moves[slot].target
        return _NOT_KNOWN

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def move(self, source: cython.int, pending: cython.int, byte: cython.int, depth: cython.int) -> cython.int:
        """The list after a byte, or -1. Sets the lexer's `pending`."""
        target: cython.int = self.step(source, pending, byte, depth)
        if source < _LISTS and target < _LISTS:
            slot: cython.int = _slot(source, pending, byte)
            self.moves[slot] = Move(self.serial, source, pending << 8 | byte, target, self.lexer.pending)
        return target

    @cython.cfunc
    @cython.exceptval(-2, check=False)
    def step(self, source: cython.int, pending: cython.int, byte: cython.int, depth: cython.int) -> cython.int:
        free: cython.int = max(self.kept_threads, self.lists[source].high)
        self.lexer.free = free
        top: cython.int = self.lexer.take(self.lists[source].low, self.lists[source].high, pending, byte, self.measure)
        return self.list_of(free, top, depth) if top > free else -1

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-2, check=False)
    def kept_cost(self, number: cython.int, subtree: Subtree) -> cython.longlong:
        """A bound on the cost after any token of a subtree, if one thread of the list keeps them all; otherwise -1."""
        if not self.lists[number].has_runs:
            self.unite_runs(number)
        if subtree.low & ~self.lists[number].run_low | subtree.high & ~self.lists[number].run_high:
            return -1
        keeper: cython.int = self.lexer.keeper(self.lists[number].low, self.lists[number].high, subtree)
        if keeper < 0:
            return -1
        if self.measure and keeper != self.lists[number].keeper:
            farthest: cython.longlong = self.lexer.heap.states[self.lexer.threads[keeper].state].run_farthest
            self.lists[number].keeper_cost = self.lexer.cost_of(keeper, 4 * farthest + 3)
            self.lists[number].keeper = keeper
        return self.lists[number].keeper_cost

    @cython.cfunc
    def unite_runs(self, number: cython.int) -> cython.int:
        index: cython.int
        for index in range(self.lists[number].low, self.lists[number].high):
            state: cython.int = self.lexer.threads[index].state
            if state > 0:
                self.lexer.heap.expand(state)
                self.lists[number].run_low |= self.lexer.heap.states[state].run_low
                self.lists[number].run_high |= self.lexer.heap.states[state].run_high
            if self.lexer.grammar.lexer == _RANKED:  # only its first thread can keep a subtree
                break
        self.lists[number].has_runs = True
        return 0

    @cython.cfunc
    def walk(self, op: Operation, start: ThreadRange, trie: Trie, measure: cython.int) -> Any:
        summary: Summary | None = None if measure == _EXACT_COST else summary_of(op, trie)
        lexer: Lexer = self.lexer
        flat: FlatTrie = trie.flat
        unsure: cython.longlong = _UNSURE if lexer.grammar.has_unsure else 2 * _ABSENT  # such a cost needs a label
        if len(self.path) <= flat.longest:
            self.reserve(2 * flat.longest)
        if len(self.exits) < flat.size:
            self.labels = self.label_array = np.empty((flat.size, 3), np.int64)
            self.exits = self.exit_array = np.empty((flat.size, 3), np.int64)
        room: Scratch = scratch(flat.size)
        self.serial, self.measure, self.list_count, self.kept_threads = self.serial + 1, measure, 0, 0
        here: Visit = Visit(0, flat.first_branch[1], self.list_of(start.low, start.high, 0), start.pending)
        depth: cython.int = 0
        reach: cython.longlong = 0
        label_count: cython.int = 0
        exit_count: cython.int = 0
        entry: cython.int
        while depth or here.branch < here.stop_branch:
            if here.branch == here.stop_branch:
                depth -= 1
                here = self.path[depth]
                continue
            branch: cython.int = here.branch
            byte: cython.int = cython.cast(cython.int, flat.branch_label[branch])
            here.branch += 1
            after: cython.int = self.known_move(here.threads, here.pending, byte)
            if after == -1:
                continue
            cost: cython.longlong
            if summary is not None and not here.pending:
                cost = self.kept_cost(here.threads, summary.subtrees[branch])
                if 0 <= cost < unsure:
                    room.add_run(summary.subtrees[branch].first_entry, summary.subtrees[branch].stop_entry)
                    reach = max(reach, cost)
                    continue
            if after == _NOT_KNOWN:  # only here, since a subtree that is kept whole needs no move
                after = self.move(here.threads, here.pending, byte, depth + 1)
                if after < 0:
                    continue
            pending: cython.int = lexer.pending
            node: cython.int = flat.branch_node[branch]
            first: cython.int = flat.first_entry[node]
            stop: cython.int = flat.first_entry[node + 1]
            cost = 0
            if measure and first < stop:
                if self.lists[after].cost < 0:
                    self.lists[after].cost = lexer.cheapest(self.lists[after].low, self.lists[after].high)
                cost = self.lists[after].cost
            if cost == _ABSENT and not pending:
                continue
            cost += pending & 3
            if measure != _EXACT_COST and cost < unsure:
                room.add_run(first, stop)
                reach = max(reach, cost)
            elif cost < _ABSENT:
                for entry in range(first, stop):
                    self.labels[label_count, 0], self.labels[label_count, 1] = entry, cost
                    self.labels[label_count, 2] = self.lists[after].digest << 2 | pending & 3
                    label_count += 1
            if flat.first_branch[node] == flat.first_branch[node + 1]:
                continue
            if lexer.grammar.has_exits and not pending and self.ways_out(after):
                self.exits[exit_count, 0], self.exits[exit_count, 1] = node, self.lists[after].ways_out
                self.exits[exit_count, 2] = self.lists[after].boundary
                exit_count += 1
            self.path[depth] = here
            here = Visit(
                flat.first_branch[node], flat.first_branch[node + 1], here.threads if pending else after, pending
            )
            depth += 1
        labels = self.label_array[:label_count] if label_count else _NONE_FOUND
        exits = self.exit_array[:exit_count] if exit_count else _NONE_FOUND
        return _new_tuple(Walked, (tokens_found(op, trie, room), reach, labels, exits))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def ways_out(self, number: cython.int) -> cython.int:
        if self.lists[number].ways_out < 0:
            chart: cython.int = self.lexer.boundary(self.lists[number].low, self.lists[number].high, _END_OF_TEXT)
            self.lists[number].boundary, self.lists[number].ways_out = chart, self.lexer.ways_out(chart)
        return self.lists[number].ways_out


@cython.final
@cython.cclass
class _Workspace:
    """One thread's arrays. Between `load` and `release` it holds one parse."""

    lexer: Lexer
    chart: Chart
    packer: Packer
    grammar: FlatGrammar
    walker: _Walker

    def __init__(self) -> None:
        self.lexer = Lexer()
        self.chart, self.packer = self.lexer.chart, Packer(self.lexer)
        self.walker = _Walker(self.lexer)

    @cython.cfunc
    def load(self, op: Operation, heap: Heap, binding: Binding, packed: Packed) -> ThreadRange:
        cells: bytes = packed.cells
        self.lexer.heap, self.lexer.binding = heap, binding
        self.lexer.grammar = self.grammar = binding.grammar
        self.chart.clear(op, self.grammar, max(_ALLOWANCE, len(self.grammar.positions), len(cells) // 16))
        return self.packer.unpack(cells, packed.states)

    @cython.cfunc
    def release(self) -> cython.int:
        """Let go of all that belongs to a constraint or a vocabulary."""
        nothing: Any = None
        self.lexer.heap = self.lexer.binding = self.lexer.grammar = nothing
        self.grammar = self.chart.grammar = self.chart._op = nothing
        if self.chart.is_oversized():
            _THREAD.space = None
        return 0

    @cython.cfunc
    def ways_out(self, low: cython.int, high: cython.int) -> cython.int:
        return self.lexer.ways_out(self.lexer.boundary(low, high, _END_OF_TEXT))

    @cython.cfunc
    def advance(self, start: ThreadRange, data: bytes, called: cython.int, outer: Any) -> Any:
        lexer: Lexer = self.lexer
        measure: cython.int = _ROUGH_COST if self.grammar.has_unsure else 0
        high: cython.int = start.high  # the threads start at 0
        top: cython.int = high
        pending: cython.int = start.pending
        ways_out: list[tuple[int, int]] = []
        offset: cython.Py_ssize_t
        thread: cython.int
        for offset in range(len(data)):
            lexer.free = high
            top = lexer.take(0, high, pending, data[offset], measure)
            pending = lexer.pending
            if top == high:
                return _new_tuple(Advanced, (None, ways_out, _ABSENT))
            if not pending:
                for thread in range(high, top):
                    lexer.threads[thread - high] = lexer.threads[thread]
                high = top = top - high
                if self.grammar.has_exits or offset + 1 == len(data) or data[offset + 1] == 0xFF:
                    ways: cython.int = self.ways_out(0, high)
                    if ways:
                        ways_out.append((offset + 1, ways))
        if called >= 0:
            chart: cython.int = self.chart.after_terminal(lexer.boundary(0, high, _END_OF_TEXT), called, 0)
            if not chart:
                return Advanced(None, ways_out, _ABSENT)
            high = top = lexer.put(0, Thread(_FRESH, 0, chart, 0, False))
        cost: cython.longlong = 0
        if measure:
            cost = lexer.cheapest(high, top) if top > high else lexer.cheapest(0, high)
        after = self.packer.pack(ThreadRange(0, high, pending), outer)
        return _new_tuple(Advanced, (after, ways_out, cost))

    @cython.cfunc
    def route(self, start: ThreadRange, below: cython.longlong) -> Route:
        lexer: Lexer = self.lexer
        grammar: FlatGrammar = self.grammar
        if start.pending:
            lexer.free = start.high
            top: cython.int = lexer.complete(0, start.high, start.pending, _EXACT_COST)
            return Route(0, lexer.cheapest(start.high, top), lexer.completion, 0, 0, [], False)
        ways: cython.int = self.ways_out(0, start.high)
        cost: cython.longlong = lexer.cheapest(0, start.high)
        if cost >= below:
            return Route(ways, cost, -1, 0, 0, [], False)
        thread: Thread = lexer.threads[lexer.cheapest_thread]
        chart: cython.int = thread.origin
        most: cython.int = max(_ROUTE_CELLS // grammar.symbol_count, _FEWEST_STEPS)
        terminal: cython.int = (
            -1 if lexer.is_skipped(thread.pattern, chart) else grammar.patterns[thread.pattern].terminal
        )
        steps: list[tuple[int, int]] = []
        while terminal < grammar.first_external:
            if terminal >= 0:
                column: cython.int = self.chart.column_of(chart) + 1 if terminal == grammar.indent else 0
                chart = self.chart.after_terminal(chart, terminal, column)
            steps.append((terminal, self.chart.column_of(chart)))
            is_layout: cython.bint = terminal in (grammar.newline, grammar.indent, grammar.dedent)
            if not chart or self.chart.sets[chart].is_complete or (len(steps) >= most and not is_layout):
                break
            if len(steps) == 1 and terminal < 0 and self.chart.may_close(chart):
                break
            if len(steps) >= 2 * _ALLOWANCE:
                self.chart._op.spend(2)
            lexer.first_terminal = -1
            if len(steps) == 1 and terminal != grammar.newline:
                lexer.cost_in_line(chart)
                if thread.pattern >= 0 and not grammar.patterns[thread.pattern].is_sure:
                    lexer.cost_past(thread.pattern, chart)
            terminal = self.cheapest_terminal(chart) if lexer.first_terminal < 0 else lexer.first_terminal
            if terminal < 0:
                break
        else:
            steps.append((terminal, 0))
        state = lexer.heap.terms[thread.state] if thread.state > 0 else thread.state
        return Route(ways, cost, -1, thread.pattern, state, steps, len(steps) >= most)

    @cython.cfunc
    def cheapest_terminal(self, chart: cython.int) -> cython.int:
        """The terminal that the cheapest way to finish from a set opens with, or -1."""
        terminal: cython.int
        for terminal in range(self.grammar.terminal_count):
            if self.grammar.symbols[terminal].cost + self.chart.cost(chart, terminal) == self.chart.cheapest(chart):
                return terminal
        return -1


class _Thread(threading.local):
    space = None


_THREAD: Any = cython.declare(object, _Thread())


@cython.cfunc
def _run(
    op: Operation, tables: Tables, packed: Packed, question: cython.int, subject: Any, number: cython.longlong
) -> Any:
    """Load a parse and ask about it, with more of its outer sets until it has all that the answer needs."""
    if _THREAD.space is None:
        _THREAD.space = _Workspace()
    space: _Workspace = _THREAD.space
    while True:
        heap: Heap = borrow_heap(op)
        try:
            start: ThreadRange = space.load(op, heap, tables.for_heap(op, heap), packed)
            if question == _ADVANCE:
                found: Any = space.advance(start, subject, number, packed.outer)
            elif question == _ROUTE:
                found = space.route(start, number)
            else:
                found = space.walker.walk(op, start, subject, number)
        except NotLoaded:
            found, packed = None, with_more_sets(packed)
        finally:
            space.release()
        give_back(heap)
        if found is not None:
            op.spend(50 + len(packed.cells) // 80 + space.chart.cells() // 200)
            return found


def advance(op: Operation, tables: Tables, packed: Packed, data: bytes, called: cython.int = -1) -> Advanced:
    """Read some bytes and then, if its terminal is given, a rule from outside."""
    found: Advanced = _run(op, tables, packed, _ADVANCE, data, called)
    after = found.packed
    if after is not None and len(after.cells) > _LONG and tables.newline < 0:  # a level of indentation must stay loaded
        return found._replace(packed=with_fewer_sets(op, after))
    return found


def route(op: Operation, tables: Tables, packed: Packed, below: cython.longlong) -> Route:
    """The cheapest way to finish. It has no steps unless its cost is below the given one.

    It stops at a rule from outside, or after many steps. For a partial character, it only has a cost and a candidate.
    """
    found: Route = _run(op, tables, packed, _ROUTE, None, below)
    return found


def walk(op: Operation, tables: Tables, packed: Packed, trie: Trie, measure: cython.int) -> Walked:
    """Run a parse over every token of a trie."""
    found: Walked = _run(op, tables, packed, _WALK, trie, measure)
    return found
