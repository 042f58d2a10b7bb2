"""What Python asks of the lexer and the parser about one parse: the next one, the way to finish, and the tokens."""

import threading
from typing import Any, NamedTuple

import cython
import numpy as np

from enforcer.engine.kernels.views import new_records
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
    from enforcer.engine.kernels.views import LongTable
    from enforcer.engine.regular.heap import Heap, Summary, borrow_heap, give_back, summary_of
    from enforcer.languages.grammar.engine.earley import Chart, FlatGrammar, mixed
    from enforcer.languages.grammar.engine.lexer import Binding, Lexer
    from enforcer.languages.grammar.engine.packing import Packer
    from enforcer.languages.grammar.engine.records import Thread, ThreadRange, ThreadRanges

_UNSURE = cython.declare(cython.longlong, records.UNSURE)
_ABSENT = cython.declare(cython.longlong, records.ABSENT)
_FRESH = cython.declare(cython.int, records.FRESH)
_ROUGH_COST = cython.declare(cython.int, records.ROUGH_COST)
_EXACT_COST = cython.declare(cython.int, records.EXACT_COST)
_END_OF_TEXT = cython.declare(cython.int, -1)
_ALLOWANCE = cython.declare(cython.Py_ssize_t, 1 << 13)  # see `Chart.clear`
_LONG = cython.declare(cython.Py_ssize_t, 2048)  # bytes, below which a parse has too few sets to move any out
# Each set on a route has a cost for every symbol, so a long route through a large grammar is taken in parts.
_ROUTE_CELLS = cython.declare(cython.int, 1 << 19)
_FEWEST_STEPS = cython.declare(cython.int, 32)
_ADVANCE = cython.declare(cython.int, 0)
_ROUTE = cython.declare(cython.int, 1)
_WALK = cython.declare(cython.int, 2)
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
    labels: Longs  # each an entry, its cost, and a digest of its threads
    exits: Longs  # each a node, the ways out there, and their set


@cython.final
@cython.cclass
class _Workspace:
    """One thread's arrays. Between `load` and `release` it holds one parse."""

    lexer: Lexer
    chart: Chart
    packer: Packer
    grammar: FlatGrammar
    path: ThreadRanges  # of a walk, by depth
    label_array: Any
    labels: LongTable
    exit_array: Any
    exits: LongTable

    def __init__(self) -> None:
        self.lexer = Lexer()
        self.chart, self.packer = self.lexer.chart, Packer(self.lexer)
        self.path = new_records(records.ThreadRange, 256)
        self.labels = self.exits = self.label_array = self.exit_array = _NONE_FOUND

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

    @cython.cfunc
    def digest(self, low: cython.int, high: cython.int, pending: cython.int) -> cython.longlong:
        """A hash of some threads, whose last two bits are the bytes that a partial character lacks."""
        digest: cython.ulonglong = 0
        index: cython.int
        for index in range(low, high):
            thread: Thread = self.lexer.threads[index]
            digest = mixed(mixed(mixed(digest, thread.pattern), thread.state), thread.origin)
            digest = mixed(digest, 2 * thread.column + thread.is_in_word)
        return digest >> 3 << 2 | pending & 3

    @cython.cfunc
    def walk(self, op: Operation, start: ThreadRange, trie: Trie, measure: cython.int) -> Any:
        summary: Summary | None = None if measure == _EXACT_COST else summary_of(op, trie)
        lexer: Lexer = self.lexer
        flat: FlatTrie = trie.flat
        has_unsure: cython.bint = self.grammar.has_unsure
        if len(self.path) <= flat.longest:
            self.path = new_records(records.ThreadRange, 2 * flat.longest)
        if len(self.exits) < flat.size:
            self.labels = self.label_array = np.empty((flat.size, 3), np.int64)
            self.exits = self.exit_array = np.empty((flat.size, 3), np.int64)
        room: Scratch = scratch(flat.size)
        self.path[0] = start
        reach: cython.longlong = 0
        label_count: cython.int = 0
        exit_count: cython.int = 0
        entry: cython.int
        node: cython.int = 1
        while node < flat.node_count:
            above: ThreadRange = self.path[flat.depth[node] - 1]
            skip: cython.int = flat.skip[node]
            cost: cython.longlong = 0
            if summary is not None and not above.pending:
                keeper: cython.int = lexer.keeper(above.low, above.high, summary.subtrees[node])
                if keeper >= 0 and measure:
                    farthest: cython.longlong = lexer.heap.states[lexer.threads[keeper].state].run_farthest
                    cost = lexer.cost_of(keeper, 4 * farthest + 3)
                if keeper >= 0 and (cost < _UNSURE or not has_unsure):
                    room.add_run(flat.first_entry[node], flat.first_entry[skip])
                    reach, node = max(reach, cost), skip
                    continue
            top: cython.int = lexer.take(
                above.low, above.high, above.pending, cython.cast(cython.int, flat.label[node]), measure
            )
            pending: cython.int = lexer.pending
            first: cython.int = flat.first_entry[node]
            stop: cython.int = flat.first_entry[node + 1]
            cost = lexer.cheapest(above.high, top) if measure and top > above.high and first < stop else 0
            if top == above.high or (cost == _ABSENT and not pending):
                node = skip
                continue
            if self.grammar.has_exits and skip > node + 1 and not pending:
                chart: cython.int = lexer.boundary(above.high, top, _END_OF_TEXT)
                ways: cython.int = lexer.ways_out(chart)
                if ways:
                    self.exits[exit_count, 0], self.exits[exit_count, 1], self.exits[exit_count, 2] = node, ways, chart
                    exit_count += 1
            self.path[flat.depth[node]] = (
                ThreadRange(above.low, above.high, pending) if pending else ThreadRange(above.high, top, 0)
            )
            cost += pending & 3
            if measure != _EXACT_COST and (cost < _UNSURE or not has_unsure):
                room.add_run(first, stop)
                reach = max(reach, cost)
            elif cost < _ABSENT and first < stop:
                digest: cython.longlong = self.digest(above.high, top, pending)
                for entry in range(first, stop):
                    self.labels[label_count, 0], self.labels[label_count, 1], self.labels[label_count, 2] = (
                        entry,
                        cost,
                        digest,
                    )
                    label_count += 1
            node += 1
        labels = self.label_array[:label_count] if label_count else _NONE_FOUND
        exits = self.exit_array[:exit_count] if exit_count else _NONE_FOUND
        return _new_tuple(Walked, (tokens_found(op, trie, room), reach, labels, exits))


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
                found = space.walk(op, start, subject, number)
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
