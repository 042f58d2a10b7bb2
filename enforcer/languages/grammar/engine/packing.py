"""Moves a parse between the form that `packed` describes and the lexer's and the chart's arrays."""

from typing import Any

import cython

from enforcer.languages.grammar.engine import packed, records
from enforcer.languages.grammar.engine.packed import Packed

if not cython.compiled:
    from enforcer.engine.kernels.views import IntView
    from enforcer.languages.grammar.engine.earley import Chart, FlatGrammar, mixed
    from enforcer.languages.grammar.engine.lexer import Lexer
    from enforcer.languages.grammar.engine.records import Item, Thread, ThreadRange

_ABSENT = cython.declare(cython.longlong, records.ABSENT)
_IN_HEAP = cython.declare(cython.int, packed.IN_HEAP)
_HEADER_CELLS = cython.declare(cython.int, packed.HEADER_CELLS)
_SET_CELLS = cython.declare(cython.int, packed.SET_CELLS)
_ITEM_CELLS = cython.declare(cython.int, packed.ITEM_CELLS)
_THREAD_CELLS = cython.declare(cython.int, packed.THREAD_CELLS)
# A set's use: it is only returned to when a rule ends, or a thread began in it.
_AS_ORIGIN = cython.declare(cython.int, 1)
_WHOLE = cython.declare(cython.int, 2)
_FEW_ITEMS = cython.declare(cython.int, 6)  # in a larger set, it pays to find out which items can still be returned to
_MAY_STILL_END = cython.declare(cython.longlong, -1)  # replaces a rule's cost, which nothing reads after packing
_new_tuple: Any = cython.declare(object, tuple.__new__)


class Packer:
    """The sets that it loads keep their order, so the one with the number `_outer_sets + 1` is the chart's set 1."""

    def __init__(self, lexer: Lexer) -> None:
        self.lexer = lexer
        self.chart: Chart = lexer.chart
        self._bytes = bytearray(4096)
        self._cells: IntView = memoryview(self._bytes).cast("i")
        self._at = self._outer_sets = self._loaded = 0

    def _reserve(self, size: cython.Py_ssize_t) -> cython.int:
        """Make room for so many cells, and go to the first. What they held is lost."""
        if size > len(self._cells):
            self._bytes = bytearray(8 * size)
            self._cells = memoryview(self._bytes).cast("i")
        self._at = 0
        return 0

    def _read(self) -> cython.int:
        self._at += 1
        return self._cells[self._at - 1]

    def _read_set(self) -> cython.int:
        """Read the number of a set, and return it as the chart has it."""
        number: cython.int = self._read()
        return -number if number <= self._outer_sets else number - self._outer_sets

    def _write(self, value: cython.int) -> cython.int:
        self._cells[self._at] = value
        self._at += 1
        return 0

    def _number(self, chart: cython.int) -> cython.int:
        return self.chart.sets[chart].number if chart > 0 else -chart

    def unpack(self, cells: bytes, terms: tuple[Any, ...]) -> ThreadRange:
        """Load a parse into the lexer and its empty chart."""
        self._reserve(len(cells) // 4)
        self._bytes[: len(cells)] = cells
        pending: cython.int = self._read()
        self._loaded = self._read()
        thread_count: cython.int = self._read()
        self._outer_sets = self._read()
        origin: cython.int
        for _ in range(self._loaded):
            item_count: cython.int = self._read()
            brackets: cython.int = self._read()
            level: cython.int = self._read_set()
            column: cython.int = self._read()
            is_complete: cython.bint = self._read() != 0
            self.chart.begin_draft()
            for _ in range(item_count):
                position: cython.int = self._read()
                origin = self._read_set()
                goal: cython.int = self._read()
                self.chart.draft_item(Item(position, origin, goal, self._read()))
            self.chart.finish_draft(brackets, level, column, is_complete)
        in_heap: cython.Py_ssize_t = 0
        thread: cython.int
        for thread in range(thread_count):
            pattern: cython.int = self._read()
            state: cython.int = self._read()
            if state == _IN_HEAP:
                state = self.lexer.heap.state(terms[in_heap])
                in_heap += 1
            origin = self._read_set()
            column = self._read()
            self.lexer.put(thread, Thread(pattern, state, origin, column, self._read()))
        return ThreadRange(0, thread_count, pending)

    def _is_kept(self, chart: cython.int, item: cython.int) -> cython.bint:
        """In a set that is only returned to, no terminal will be read again, and only some rules will end."""
        if self.chart.sets[chart].use == _WHOLE:
            return True
        symbol: cython.int = self.chart.grammar.positions[self.chart.items[item].position].symbol
        if symbol < self.chart.grammar.terminal_count:
            return False
        is_small: cython.bint = self.chart.sets[chart].stop_item - self.chart.sets[chart].first_item <= _FEW_ITEMS
        return is_small or self.chart.cost(chart, symbol) == _MAY_STILL_END

    def _mark_goal(self, chart: cython.int, goal: cython.int) -> cython.int:
        """Mark a set as the origin of a goal. In a large one, mark the goal, and each rule that it may open."""
        grammar: FlatGrammar = self.chart.grammar
        self.chart.sets[chart].use = max(self.chart.sets[chart].use, _AS_ORIGIN)
        if self.chart.sets[chart].stop_item - self.chart.sets[chart].first_item <= _FEW_ITEMS:
            return 0
        first: cython.longlong = self.chart.first_cost(chart)
        if self.chart.costs[first + goal] == _MAY_STILL_END:
            return 0
        self.chart.costs[first + goal], self.chart.rules[0] = _MAY_STILL_END, goal
        done: cython.int = 0
        count: cython.int = 1  # each rule comes once, and the queue has a cell for each symbol
        index: cython.int
        while done < count:
            symbol: cython.int = self.chart.rules[done]
            for index in range(grammar.symbols[symbol].first_corner, grammar.symbols[symbol + 1].first_corner):
                rule: cython.int = grammar.positions[grammar.corners[index]].rule
                if _MAY_STILL_END < self.chart.costs[first + rule] < _ABSENT:
                    self.chart.costs[first + rule], self.chart.rules[count] = _MAY_STILL_END, rule
                    count += 1
            done += 1
        return 0

    def _mark(self, threads: ThreadRange) -> cython.bint:
        """Mark what some threads still need, from the newest set back. Returns whether that includes outer sets."""
        needs_outer: cython.bint = False
        index: cython.int
        chart: cython.int
        for index in range(threads.low, threads.high):
            self.chart.sets[self.lexer.threads[index].origin].use = _WHOLE
        for chart in range(self.chart.set_count - 1, 0, -1):
            if not self.chart.sets[chart].use:
                continue
            if self.chart.sets[chart].level:
                self.chart.sets[self.chart.sets[chart].level].use = _AS_ORIGIN
            for index in range(self.chart.sets[chart].first_item, self.chart.sets[chart].stop_item):
                if self._is_kept(chart, index):
                    if chart > self._loaded:
                        self.chart.shorten(index)
                    if self.chart.items[index].origin > 0:
                        self._mark_goal(self.chart.items[index].origin, self.chart.items[index].goal)
                    elif self.chart.items[index].origin:
                        needs_outer = True
        return needs_outer

    def _write_set(self, chart: cython.int, number: cython.int) -> cython.bint:
        """Write a set under this number, unless an equal one has been written. Returns whether it was new."""
        start: cython.Py_ssize_t = self._at
        self._write(0)  # for the count of its items
        self._write(self.chart.sets[chart].brackets)
        self._write(self._number(self.chart.sets[chart].level))
        self._write(self.chart.sets[chart].column)
        self._write(self.chart.sets[chart].is_complete and self.chart.sets[chart].use == _WHOLE)
        digest: cython.ulonglong = 1
        cell: cython.Py_ssize_t
        for cell in range(start, self._at):
            digest = mixed(digest, self._cells[cell])
        self.chart.begin_draft()
        index: cython.int
        for index in range(self.chart.sets[chart].first_item, self.chart.sets[chart].stop_item):
            if not self._is_kept(chart, index):
                continue
            item: Item = self.chart.items[index]
            origin: cython.int = self._number(item.origin)
            if self.chart.is_new(item.position, origin, item.goal):
                self._write(item.position)
                self._write(origin)
                self._write(item.goal)
                self._write(item.tail)
                self._cells[start] += 1
                digest = mixed(mixed(mixed(digest, item.position), origin), item.goal)
        known: cython.int = self.chart.recall(0, digest >> 1, 0)
        if known >= 0:
            self._at, self.chart.sets[chart].number = start, known
            return False
        self.chart.sets[chart].number = self.chart.remember(0, digest >> 1, 0, number)
        return True

    def pack(self, threads: ThreadRange, outer: Any) -> Packed:
        """Pack some threads, and each set that they need once. It leaves the chart unfit for more parsing."""
        outer_sets: cython.int = self._outer_sets if self._mark(threads) else 0
        size: cython.Py_ssize_t = _SET_CELLS * self.chart.set_count + _ITEM_CELLS * self.chart.item_count
        self._reserve(_HEADER_CELLS + size + _THREAD_CELLS * (threads.high - threads.low))
        self._at = _HEADER_CELLS
        count: cython.int = 0
        index: cython.int
        for index in range(1, self.chart.set_count):
            if self.chart.sets[index].use and self._write_set(index, outer_sets + count + 1):
                count += 1
        terms = []
        for index in range(threads.low, threads.high):
            thread: Thread = self.lexer.threads[index]
            self._write(thread.pattern)
            self._write(min(thread.state, _IN_HEAP))
            self._write(self._number(thread.origin))
            self._write(thread.column)
            self._write(thread.is_in_word)
            if thread.state > 0:
                terms.append(self.lexer.heap.terms[thread.state])
        size, self._at = self._at, 0
        self._write(threads.pending)
        self._write(count)
        self._write(threads.high - threads.low)
        self._write(outer_sets)
        data: cython.p_char = self._bytes
        made: Packed = _new_tuple(Packed, (bytes(data[: 4 * size]), tuple(terms), outer if outer_sets else None))
        return made
