"""Earley's parser. A set keeps only the items that have read something.

Its other items follow from one array, made on demand: for each symbol that may come next, the cost of finishing the
output after it.
"""

from typing import Any

import cython
import numpy as np

from enforcer.engine.kernels.views import new_ints, new_records
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.engine import records

if not cython.compiled:
    from enforcer.engine.kernels.views import IntView, LongView
    from enforcer.languages.grammar.engine.records import (
        Completion,
        Completions,
        Item,
        Items,
        ItemSet,
        ItemSets,
        Letters,
        Memo,
        Memos,
        PatternTable,
        Positions,
        Stamp,
        Stamps,
        Successors,
        Symbols,
    )

_HUGE = cython.declare(cython.longlong, records.HUGE)
_ABSENT = cython.declare(cython.longlong, records.ABSENT)
_SPREAD = cython.declare(cython.longlong, 1 << 24)  # positions and symbols are below this
_ALL_BITS = cython.declare(cython.ulonglong, 0xFFFF_FFFF_FFFF_FFFF)  # Python's integers do not wrap by themselves
_ODD_FACTOR = cython.declare(cython.ulonglong, 0x2545F4914F6CDD1D)
# The kinds of memo. Kind 0 is left to other modules.
_DRAFTED = cython.declare(cython.int, 1)
_SCANNED = cython.declare(cython.int, 2)
_UNITED = cython.declare(cython.int, 3)


def mixed(digest: cython.ulonglong, value: cython.longlong) -> cython.ulonglong:
    """Add a value to a hash of 64 bits."""
    digest = (digest + value) * _ODD_FACTOR & _ALL_BITS
    return digest ^ digest >> 29


class NotLoaded(Exception):
    """A rule has ended that began in one of the parse's outer sets, which were left out."""


class FlatGrammar:
    """A grammar as the kernels read it. It never changes."""

    def __init__(self, tables: Any, arrays: dict[str, Any], *, lexer: cython.int, has_exits: cython.bint) -> None:
        self.lexer: int = lexer
        self.has_exits: bool = has_exits  # a token may run past its end, or into a rule from outside
        self.has_unsure: bool = tables.has_unsure
        self.symbol_count: int = len(tables.nullable)
        self.terminal_count: int = tables.leaves
        self.first_external: int = tables.first_external
        # These three are negative unless indentation counts.
        self.newline: int = tables.newline
        self.indent: int = tables.indent
        self.dedent: int = tables.dedent
        self.positions: Positions = arrays["positions"]
        self.symbols: Symbols = arrays["symbols"]
        self.corners: IntView = arrays["corners"]
        self.openings: IntView = arrays["openings"]
        self.patterns: PatternTable = arrays["patterns"]
        self.letters: Letters = arrays["letters"]
        self.successors: Successors = arrays["successors"]
        # By ASCII character, and then for all others: the patterns that may open with it, in rank order.
        self.first_starter: IntView = arrays["first_starter"]
        self.starters: IntView = arrays["starters"]


class Chart:
    """The sets of one call, numbered from 1 as they are made; 0 stands for none. A set refers only to earlier ones.

    A finished set's items never change until it is packed. The arrays are replaced as they grow, so keep no view.
    """

    def __init__(self) -> None:
        self.sets: ItemSets = new_records(records.ItemSet, 256)
        self.items: Items = new_records(records.Item, 1024)  # those from `_first_drafted` on are the draft's
        self.costs: LongView = new_ints(4096, kind=np.int64)
        self.rules: IntView = new_ints(1024)  # a queue, for one method at a time
        self._completions: Completions = new_records(records.Completion, 256)  # the draft's queue
        self._stamps: Stamps = new_records(records.Stamp, 1024)  # by position
        self._memos: Memos = new_records(records.Memo, 512)  # a power of two in size, and at most half full
        self._generation = self._draft = 0

    def clear(self, op: Operation, grammar: FlatGrammar, allowance: cython.longlong) -> cython.int:
        """Start with no sets. Past `allowance` memos, or 64 times as many cells, growth costs `op` work."""
        self._op, self.grammar, self._allowance = op, grammar, allowance
        self._generation += 1
        self.set_count, self.item_count, self._cost_count, self._memo_count = 1, 0, 0, 0
        if len(self._stamps) < len(grammar.positions):
            self._stamps = new_records(records.Stamp, 2 * len(grammar.positions))
        if len(self.rules) < grammar.symbol_count:
            self.rules = new_ints(2 * grammar.symbol_count)
        return 0

    def cells(self) -> cython.longlong:
        """A measure of the memory in use, and of the work that it took."""
        return 9 * self.set_count + 4 * self.item_count + self._cost_count

    def is_oversized(self) -> cython.bint:
        """Whether it has grown too large to keep between calls."""
        return len(self.costs) + 4 * len(self.items) + 9 * len(self.sets) + 4 * len(self._memos) > 1 << 22

    def _charge(self) -> cython.int:
        while self.cells() > 64 * self._allowance or self._memo_count > self._allowance:
            self._op.spend(4 * self._allowance)
            self._allowance *= 2
        return 0

    def _slot(self, kind: cython.int, first: cython.longlong, second: cython.longlong) -> cython.Py_ssize_t:
        """Where the hash table has a key, or would have it."""
        slot: cython.Py_ssize_t = mixed(mixed(mixed(0, kind), first), second) >> 33
        while True:
            slot &= len(self._memos) - 1
            if self._memos[slot].generation != self._generation:
                return slot
            if (
                self._memos[slot].first == first
                and self._memos[slot].second == second
                and self._memos[slot].kind == kind
            ):
                return slot
            slot += 1

    def recall(self, kind: cython.int, first: cython.longlong, second: cython.longlong) -> cython.int:
        """The value that a key was remembered with, or -1."""
        slot: cython.Py_ssize_t = self._slot(kind, first, second)
        return self._memos[slot].value if self._memos[slot].generation == self._generation else -1

    def remember(
        self, kind: cython.int, first: cython.longlong, second: cython.longlong, value: cython.int
    ) -> cython.int:
        """Give a new key a value, which is not negative, and return that."""
        slot: cython.Py_ssize_t
        self._memo_count += 1
        self._charge()
        if 2 * self._memo_count > len(self._memos):
            old: Memos = self._memos
            self._memos = new_records(records.Memo, 2 * len(old))
            index: cython.Py_ssize_t
            for index in range(len(old)):
                if old[index].generation == self._generation:
                    slot = self._slot(old[index].kind, old[index].first, old[index].second)
                    self._memos[slot] = old[index]
        slot = self._slot(kind, first, second)
        self._memos[slot] = Memo(self._generation, first, second, kind, value)
        return value

    def begin_draft(self) -> cython.int:
        """Start a new set. There is one draft at a time."""
        self._draft += 1
        self._first_drafted, self._completion_count = self.item_count, 0
        return 0

    def is_new(self, position: cython.int, origin: cython.int, goal: cython.int) -> cython.bint:
        """Whether the draft has not been asked about this item. Most positions come once, and need no memo."""
        key: cython.longlong = origin * _SPREAD + goal
        if self._stamps[position].draft != self._draft:
            self._stamps[position] = Stamp(self._draft, key)
            return True
        place: cython.longlong = self._draft * _SPREAD + position
        if self._stamps[position].key == key or self.recall(_DRAFTED, place, key) >= 0:
            return False
        self.remember(_DRAFTED, place, key, 0)
        return True

    def draft_item(self, item: Item) -> cython.int:
        if self.item_count == len(self.items):
            self.items = new_records(records.Item, 2 * self.item_count, self.items)
        self.items[self.item_count] = item
        self.item_count += 1
        return 0

    def finish_draft(
        self, brackets: cython.int, level: cython.int, column: cython.int, is_complete: cython.bint
    ) -> cython.int:
        """Make the draft a set, and return its number."""
        made: cython.int = self.set_count
        if made == len(self.sets):
            self.sets = new_records(records.ItemSet, 2 * made, self.sets)
        self.sets[made] = ItemSet(
            0, -1, self._first_drafted, self.item_count, brackets, level, column, is_complete, 0, 0
        )
        self.set_count += 1
        self._charge()
        return made

    def first_cost(self, chart: cython.int) -> cython.longlong:
        """Where a set's costs start in `costs`."""
        if self.sets[chart].first_cost < 0:
            self._predict(chart)
        return self.sets[chart].first_cost

    def cost(self, chart: cython.int, symbol: cython.int) -> cython.longlong:
        """The cost of finishing the output after a symbol that comes next in a set, or ABSENT if it may not."""
        first: cython.longlong = self.first_cost(chart)
        return self.costs[first + symbol]

    def cheapest(self, chart: cython.int) -> cython.longlong:
        """The cost of finishing the output from a set, by at least one terminal."""
        self.first_cost(chart)
        return self.sets[chart].cheapest

    def _predict(self, chart: cython.int) -> cython.int:
        grammar: FlatGrammar = self.grammar
        first: cython.longlong = self._cost_count
        self._cost_count += grammar.symbol_count
        self._charge()
        if self._cost_count > len(self.costs):
            self.costs = new_ints(2 * self._cost_count, self.costs, np.int64)
        index: cython.int
        position: cython.int
        for index in range(grammar.symbol_count):
            self.costs[first + index] = _ABSENT
        count: cython.int = 0
        for index in range(self.sets[chart].first_item, self.sets[chart].stop_item):
            position = self.items[index].position
            cost: cython.longlong = grammar.positions[position + 1].rest + self.items[index].tail
            count = self._offer(first, grammar.positions[position].symbol, cost, count)
        done: cython.int = 0
        while done < count:
            rule: cython.int = self.rules[done]
            done += 1
            for index in range(grammar.symbols[rule].first_opening, grammar.symbols[rule + 1].first_opening):
                position = grammar.openings[index]
                cost = grammar.positions[position].rest + self.costs[first + rule]
                count = self._offer(first, grammar.positions[position - 1].symbol, cost, count)
        cheapest: cython.longlong = _ABSENT
        for index in range(grammar.terminal_count):
            cheapest = min(cheapest, grammar.symbols[index].cost + self.costs[first + index])
        self.sets[chart].first_cost, self.sets[chart].cheapest = first, cheapest
        return 0

    def _offer(
        self, first_cost: cython.longlong, symbol: cython.int, cost: cython.longlong, count: cython.int
    ) -> cython.int:
        """Lower a symbol's cost, and queue it if it is a rule. Returns the new length of the queue."""
        if min(cost, _HUGE) >= self.costs[first_cost + symbol]:
            return count
        self.costs[first_cost + symbol] = min(cost, _HUGE)
        if symbol < self.grammar.terminal_count:
            return count
        if count == len(self.rules):
            self.rules = new_ints(2 * count, self.rules)
        if count >= 2 * self._allowance:
            self._op.spend(2)
        self.rules[count] = symbol
        return count + 1

    def _complete(self, origin: cython.int, symbol: cython.int) -> cython.int:
        if self._completion_count == len(self._completions):
            self._completions = new_records(records.Completion, 2 * self._completion_count, self._completions)
        self._completions[self._completion_count] = Completion(origin, symbol)
        self._completion_count += 1
        return 0

    def _advance(self, item: Item) -> cython.int:
        """Draft the item after its next symbol, and those after any nullable symbols that follow."""
        position: cython.int = item.position + 1
        while self.is_new(position, item.origin, item.goal):
            symbol: cython.int = self.grammar.positions[position].symbol
            if symbol < 0:
                return self._complete(item.origin, item.goal)
            self.draft_item(Item(position, item.origin, item.goal, item.tail))
            if not self.grammar.symbols[symbol].is_nullable:
                break
            position += 1
        return 0

    def _scan(self, chart: cython.int, terminal: cython.int, level: cython.int) -> cython.int:
        grammar: FlatGrammar = self.grammar
        is_complete: cython.bint = False
        done: cython.int = 0
        index: cython.int
        self.begin_draft()
        self._complete(chart, terminal)
        while done < self._completion_count:
            origin: cython.int = self._completions[done].origin
            symbol: cython.int = self._completions[done].symbol
            done += 1
            if origin < 0:
                raise NotLoaded
            if not origin:
                is_complete = True
                continue
            for index in range(self.sets[origin].first_item, self.sets[origin].stop_item):
                if grammar.positions[self.items[index].position].symbol == symbol:
                    self._advance(self.items[index])
            for index in range(grammar.symbols[symbol].first_corner, grammar.symbols[symbol + 1].first_corner):
                rule: cython.int = grammar.positions[grammar.corners[index]].rule
                tail: cython.longlong = self.cost(origin, rule)
                if tail != _ABSENT:
                    self._advance(Item(grammar.corners[index] - 1, origin, rule, cython.cast(cython.int, tail)))
        return self.finish_draft(
            max(self.sets[chart].brackets + grammar.symbols[terminal].nesting, 0), level, 0, is_complete
        )

    def after_terminal(self, chart: cython.int, terminal: cython.int, column: cython.int) -> cython.int:
        """The set after a terminal, or 0 if it may not come. `column` is for an indent."""
        if not chart or terminal < 0:
            return 0
        made: cython.int = self.recall(_SCANNED, chart, column * _SPREAD + terminal)
        if made >= 0:
            return made
        level: cython.int = self.sets[chart].level
        made = 0
        if self.cost(chart, terminal) != _ABSENT and (level or terminal != self.grammar.dedent):
            if terminal == self.grammar.indent:
                self.begin_draft()
                level = self.finish_draft(0, level, column, False)
            made = self._scan(chart, terminal, self.sets[level].level if terminal == self.grammar.dedent else level)
        return self.remember(_SCANNED, chart, column * _SPREAD + terminal, made)

    def united(self, first: cython.int, second: cython.int) -> cython.int:
        """The set with the items of two, either of which may be 0."""
        older: cython.int = min(first, second)
        newer: cython.int = max(first, second)
        if not older or older == newer:
            return newer
        made: cython.int = self.recall(_UNITED, older, newer)
        if made >= 0:
            return made
        self.begin_draft()
        turn: cython.int
        index: cython.int
        for turn in range(2):
            chart: cython.int = newer if turn else older
            for index in range(self.sets[chart].first_item, self.sets[chart].stop_item):
                if self.is_new(self.items[index].position, self.items[index].origin, self.items[index].goal):
                    self.draft_item(self.items[index])
        is_complete: cython.bint = self.sets[first].is_complete + self.sets[second].is_complete > 0
        made = self.finish_draft(self.sets[first].brackets, self.sets[first].level, 0, is_complete)
        return self.remember(_UNITED, older, newer, made)

    def column_of(self, chart: cython.int) -> cython.int:
        """The column of a set's innermost level of indentation. Set 0 is all zeros."""
        return self.sets[self.sets[chart].level].column

    def indented(self, chart: cython.int, column: cython.int) -> cython.int:
        """The set after the indent or the dedents that lead to a column, or 0."""
        if column > self.column_of(chart):
            return self.after_terminal(chart, self.grammar.indent, column)
        while column < self.column_of(chart):
            chart = self.after_terminal(chart, self.grammar.dedent, 0)
        return chart if column == self.column_of(chart) else 0

    def may_close(self, chart: cython.int) -> cython.bint:
        """Whether the output may end here, which closes every indented block."""
        closed: cython.int = self.indented(chart, 0)
        return self.sets[closed].is_complete != 0

    def shorten(self, item: cython.int) -> cython.int:
        """Where an item's goal can only finish one other, make that its goal: right recursion needs no stack."""
        grammar: FlatGrammar = self.grammar
        index: cython.int
        for _ in range(grammar.symbol_count):
            origin: cython.int = self.items[item].origin
            goal: cython.int = self.items[item].goal
            if origin <= 0:
                break
            count: cython.int = 0
            outer: Item = Item(0, 0, 0, 0)  # an item that waits for the goal
            for index in range(self.sets[origin].first_item, self.sets[origin].stop_item):
                if grammar.positions[self.items[index].position].symbol == goal:
                    count, outer = count + 1, self.items[index]
            for index in range(grammar.symbols[goal].first_corner, grammar.symbols[goal + 1].first_corner):
                rule: cython.int = grammar.positions[grammar.corners[index]].rule
                if self.cost(origin, rule) != _ABSENT:
                    count, outer = count + 1, Item(grammar.corners[index] - 1, origin, rule, 0)
            if count != 1 or grammar.positions[outer.position + 1].symbol >= 0:
                break
            self.items[item].origin, self.items[item].goal = outer.origin, outer.goal
        return 0
