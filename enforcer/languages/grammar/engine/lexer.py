"""The lexer: a list of threads, one for each pattern that the text may be in, which all take each character together.

Under the ranked lexer the list is in order of preference. A thread that may end drops all after it, and those that
begin there come last, so they live only as long as no earlier thread finds a better match.
"""

from typing import Any

import cython

from enforcer.engine.kernels.views import new_records
from enforcer.engine.regular import decoding
from enforcer.languages.grammar.engine import records

if not cython.compiled:
    from enforcer.engine.regular.decoding import decode, span
    from enforcer.engine.regular.heap import Heap
    from enforcer.engine.regular.records import Subtree
    from enforcer.languages.grammar.engine.earley import Chart, FlatGrammar
    from enforcer.languages.grammar.engine.records import PatternStateTable, Thread, Threads

_RANKED = cython.declare(cython.int, records.RANKED)
_GREEDY = cython.declare(cython.int, records.GREEDY)
_LINE = cython.declare(cython.longlong, records.LINE)
_UNSURE = cython.declare(cython.longlong, records.UNSURE)
_HUGE = cython.declare(cython.longlong, records.HUGE)
_ABSENT = cython.declare(cython.longlong, records.ABSENT)
_FRESH_UNIGNORING = cython.declare(cython.int, records.FRESH_UNIGNORING)
_ROUGH_COST = cython.declare(cython.int, records.ROUGH_COST)
_MAY_END = cython.declare(cython.int, records.MAY_END)
_MAY_CALL = cython.declare(cython.int, records.MAY_CALL)
_INVALID = cython.declare(cython.int, decoding.INVALID)
_END_OF_TEXT = cython.declare(cython.int, -1)  # in place of a character
_TAB = cython.declare(cython.int, 8)  # columns, as in Lark's indenter for Python
_CANDIDATES = cython.declare(cython.int, 8)  # tried for the cheapest way to complete a partial character


class Binding:
    """A grammar, with its patterns' states in one heap."""

    def __init__(self, grammar: FlatGrammar, states: Any) -> None:
        self.grammar = grammar
        self.states: PatternStateTable = states


class Lexer:
    """Its methods take a list of threads as the range from `low` to `high`, and write new ones from `free` on."""

    def __init__(self) -> None:
        self.chart: Chart = Chart()
        self.threads: Threads = new_records(records.Thread, 1024)  # replaced as it grows
        self.free = 0  # the caller keeps it past every thread that is in use
        self._next_cut = 0  # `_moved` lowers it to the next character past ASCII that could fare otherwise
        # Second results, each of the methods that name it.
        self.pending = self.completion = self.cheapest_thread = self.first_terminal = 0
        # Set for each call, and None between calls.
        self.grammar: FlatGrammar
        self.binding: Binding
        self.heap: Heap

    def put(self, index: cython.int, thread: Thread) -> cython.int:
        """Write a thread, at most one past the last that was written. Returns the next index."""
        if index == len(self.threads):
            self.threads = new_records(records.Thread, 2 * index, self.threads)
        self.threads[index] = thread
        return index + 1

    def _moved(self, state: cython.int, character: cython.int) -> cython.int:
        """The state after a character, or 0."""
        if state < 0:
            letter: cython.int = self.grammar.letters[-state].character
            if letter >= character >= 128:
                self._next_cut = min(self._next_cut, max(letter, character + 1))
            return state - 1 if character == letter or character == self.grammar.letters[-state].other_case else 0
        target: cython.int = self.heap.move(state, character)
        if character >= 128:
            following: cython.int = self.heap.last_range + 1
            if following < self.heap.states[state].first_range + self.heap.states[state].range_count:
                self._next_cut = min(self._next_cut, self.heap.ranges[following].start)
        return target

    def may_end(self, thread: cython.int, character: cython.int) -> cython.bint:
        """Whether a thread's pattern may end before this character."""
        state: cython.int = self.threads[thread].state
        if state <= 0:
            return not state or self.grammar.letters[-state].character < 0
        if self.heap.states[state].distance:
            return False
        follower: cython.int = self.heap.states[state].follower
        if not follower or character == _END_OF_TEXT:
            return not follower or not self.heap.states[follower].distance
        return self._moved(follower, character) != 0

    def is_ignored(self, pattern: cython.int) -> cython.bint:
        return pattern >= 0 and self.grammar.patterns[pattern].terminal < 0

    def is_lazy(self, pattern: cython.int) -> cython.bint:
        return pattern >= 0 and self.grammar.patterns[pattern].is_lazy != 0

    def is_skipped(self, pattern: cython.int, chart: cython.int) -> cython.bint:
        """Whether the parser never sees a match that begins in this set."""
        if pattern < 0 or self.is_ignored(pattern):
            return True
        return self.grammar.patterns[pattern].terminal == self.grammar.newline and self.chart.sets[chart].brackets > 0

    def _is_keyword_of(self, thread: cython.int, host: cython.int) -> cython.bint:
        """Whether it is a literal that the other pattern matches too, and gives way to if the text is exactly that."""
        if self.threads[host].pattern < 0 or self.threads[thread].origin != self.threads[host].origin:
            return False
        hosts: cython.longlong = self.grammar.patterns[self.threads[host].pattern].hosts
        return self.grammar.patterns[self.threads[thread].pattern].hosted_by & hosts != 0

    def _ended(self, thread: cython.int) -> cython.int:
        """The set after a thread's terminal, or 0."""
        own: Thread = self.threads[thread]
        if self.is_skipped(own.pattern, own.origin):
            return own.origin
        terminal: cython.int = self.grammar.patterns[own.pattern].terminal
        chart: cython.int = self.chart.after_terminal(own.origin, terminal, 0)
        if terminal != self.grammar.newline:
            return chart
        return self.chart.indented(chart, own.column - 1) if own.column else 0

    def _runs_on(self, thread: cython.int, character: cython.int) -> cython.bint:
        """Whether it is a keyword or a name, and the character would be glued to it."""
        if character == _END_OF_TEXT or not self.threads[thread].is_in_word:
            return False
        return self._moved(self.binding.states[self.threads[thread].pattern].barred, character) != 0

    def _hides_a_name(self, thread: cython.int, high: cython.int, character: cython.int) -> cython.bint:
        """Whether it won only by its priority over a name that goes on, as "ALL" may in `allowance`."""
        index: cython.int
        for index in range(thread + 1, high):
            other: Thread = self.threads[index]
            if other.state > 0 and other.origin == self.threads[thread].origin:
                if self.binding.states[other.pattern].barred and self._moved(other.state, character):
                    return True
        return False

    def boundary(self, low: cython.int, high: cython.int, character: cython.int) -> cython.int:
        """The set after a terminal ends before this character, or 0."""
        lexer: cython.int = self.grammar.lexer
        chart: cython.int = 0
        highest: cython.int = 0
        thread: cython.int
        other: cython.int
        for thread in range(low, high):
            if not self.may_end(thread, character):
                continue
            if self._runs_on(thread, character):
                if lexer != _RANKED:
                    continue
                if not self._hides_a_name(thread, high, character):
                    return 0
            if lexer == _RANKED:
                for other in range(thread + 1, high):
                    if self._is_keyword_of(other, thread) and self.may_end(other, character):
                        return self._ended(other)
                return self._ended(thread)
            standing: cython.int = 0
            if lexer == _GREEDY:  # a lazy match beats ignored text, which beats the rest
                standing = 2 * self.is_lazy(self.threads[thread].pattern) + self.is_ignored(
                    self.threads[thread].pattern
                )
            if standing > highest:
                chart, highest = 0, standing
            if standing == highest:
                chart = self.chart.united(chart, self._ended(thread))
        return chart

    def _add(
        self, first: cython.int, top: cython.int, before: Thread, state: cython.int, character: cython.int
    ) -> cython.int:
        """Add a thread, in its state after a character, to the list from `first` to `top`. Returns the new top."""
        column: cython.int = before.column
        is_in_word: cython.bint = False
        barred: cython.int = self.binding.states[before.pattern].barred
        if self.grammar.patterns[before.pattern].terminal == self.grammar.newline:
            if character == ord("\n"):
                column = 1
            elif column:
                column += 1 if character == ord(" ") else _TAB if character == ord("\t") else 0
            is_in_word = barred != 0 and column != 0
        elif barred and character < 128:
            is_in_word = 0x30 <= character <= 0x39 or 0x61 <= character | 0x20 <= 0x7A or character == ord("_")
        elif barred:
            is_in_word = self._moved(barred, character) != 0
        other: cython.int
        for other in range(first, top if state > 0 else first):  # a literal cannot catch up with itself
            if self.threads[other].state == state and self.threads[other].pattern == before.pattern:
                if self.grammar.lexer != _RANKED:
                    self.threads[other].origin = self.chart.united(self.threads[other].origin, before.origin)
                return top
        return self.put(top, Thread(before.pattern, state, before.origin, column, is_in_word))

    def step(self, low: cython.int, high: cython.int, character: cython.int) -> cython.int:
        """Write the threads after a character, and return where they end."""
        top: cython.int = self.free
        winner: cython.int = -1  # the first that may end, under the ranked lexer
        winner_lives: cython.bint = False
        matches_on: cython.bint = False
        has_match: cython.bint = False
        thread: cython.int
        for thread in range(low, high):
            if winner >= 0 and not (winner_lives and self._is_keyword_of(thread, winner)):
                continue
            target: cython.int = self._moved(self.threads[thread].state, character) if self.threads[thread].state else 0
            if target:
                top = self._add(self.free, top, self.threads[thread], target, character)
            if winner < 0 and self.may_end(thread, character):
                has_match = True
                if self.grammar.lexer == _RANKED:
                    winner, winner_lives = thread, target != 0
                    matches_on = (
                        target > 0 and not self.heap.states[target].distance and not self.heap.states[target].follower
                    )
                elif self.is_lazy(self.threads[thread].pattern):
                    top = self.free
                    break
        # A winner that matches on would drop every thread that began here.
        if not has_match or matches_on or (self.grammar.lexer == _GREEDY and top > self.free):
            return top
        return self._start(low, high, top, character)

    def _start(self, low: cython.int, high: cython.int, top: cython.int, character: cython.int) -> cython.int:
        """Add a thread for each pattern that may begin with this character. Returns the new top."""
        kind: cython.int = min(character, 128)
        chart: cython.int = 0
        index: cython.int
        for index in range(self.grammar.first_starter[kind], self.grammar.first_starter[kind + 1]):
            pattern: cython.int = self.grammar.starters[index]
            target: cython.int = self._moved(self.binding.states[pattern].start, character)
            if not target:
                continue
            chart = chart or self.boundary(low, high, character)
            if not chart:
                break
            if self.is_skipped(pattern, chart):
                if self.threads[low].pattern == _FRESH_UNIGNORING:
                    continue
                if self.grammar.lexer == _GREEDY and self.chart.cheapest(chart) >= _ABSENT:
                    continue
            elif self.chart.cost(chart, self.grammar.patterns[pattern].terminal) == _ABSENT:
                continue
            top = self._add(self.free, top, Thread(pattern, 0, chart, 0, False), target, character)
        return top

    def take(
        self, low: cython.int, high: cython.int, pending: cython.int, byte: cython.int, measure: cython.int
    ) -> cython.int:
        """Step by a byte, and set `pending`. While there is a partial character, the new threads only show a future."""
        character: cython.int = byte
        if pending or byte >= 0x80:
            pending, character = decode(pending, byte, 0)
        self.pending = pending
        if character >= 0:
            return self.step(low, high, character)
        return self.free if character == _INVALID else self.complete(low, high, pending, measure)

    def complete(self, low: cython.int, high: cython.int, pending: cython.int, measure: cython.int) -> cython.int:
        """Step by a character that a partial one may become, a cheap one if costs are measured. Sets `completion`."""
        character: cython.int
        last: cython.int
        is_astral_too: cython.bint
        character, last, is_astral_too = span(pending)
        assert not is_astral_too  # only an escape leaves that open
        least: cython.longlong = _ABSENT
        tried: cython.int = 0
        self.completion = 0
        while character <= last and tried < _CANDIDATES:
            self._next_cut = last + 1
            top: cython.int = self.step(low, high, character)
            following: cython.int = self._next_cut
            if top > self.free:
                cost: cython.longlong = self.cheapest(self.free, top) if measure else 0
                tried += 1
                if cost < least:
                    self.completion, least = character, cost
                if not measure or (measure == _ROUGH_COST and cost < _UNSURE):
                    return top
            character = following
        return self.step(low, high, self.completion) if self.completion else self.free

    def ways_out(self, chart: cython.int) -> cython.int:
        """Whether the grammar may end in a set, which may be 0, and whether it may call a rule from outside."""
        if not chart:
            return 0
        ways: cython.int = _MAY_END if self.chart.may_close(chart) else 0
        external: cython.int
        for external in range(self.grammar.first_external, self.grammar.terminal_count):
            if self.chart.cost(chart, external) != _ABSENT:
                return ways | _MAY_CALL
        return ways

    def keeper(self, low: cython.int, high: cython.int, subtree: Subtree) -> cython.int:
        """A thread that every token of a subtree stays inside, whatever the others do, or -1."""
        found: cython.int = -1
        thread: cython.int
        for thread in range(low, low + 1 if self.grammar.lexer == _RANKED else high):
            state: cython.int = self.threads[thread].state
            if high - low > 1 and self.is_lazy(self.threads[thread].pattern):
                if state <= 0 or not self.heap.survives(state, subtree):  # it may end there
                    return -1
            elif found < 0 and state > 0 and self.heap.survives(state, subtree):
                found = thread
        return found

    def cost_in_line(self, chart: cython.int) -> cython.longlong:
        """The cost to finish from a set whose indentation is settled. Sets `first_terminal`, to -1 if any will do."""
        self.first_terminal = -1
        if self.grammar.newline < 0:
            return self.chart.cheapest(chart)
        least: cython.longlong = _ABSENT
        terminal: cython.int
        for terminal in range(self.grammar.terminal_count):
            cost: cython.longlong = self.grammar.symbols[terminal].cost + self.chart.cost(chart, terminal)
            if cost < least and terminal != self.grammar.indent and terminal != self.grammar.dedent:
                least, self.first_terminal = cost, terminal
        return least

    def cost_past(self, pattern: cython.int, chart: cython.int) -> cython.longlong:
        """The cost of finishing from the set after an unsure pattern, by its successors. Sets `first_terminal`."""
        least: cython.longlong = _ABSENT
        if self.grammar.patterns[pattern].can_be_left or self.chart.sets[chart].brackets > 0:  # a line break is skipped
            least = _UNSURE + self.cost_in_line(chart)
        self.first_terminal = -1
        index: cython.int
        for index in range(
            self.grammar.patterns[pattern].first_successor, self.grammar.patterns[pattern].stop_successor
        ):
            terminal: cython.int = self.grammar.successors[index].terminal
            cost: cython.longlong = self.grammar.symbols[terminal].cost + self.chart.cost(chart, terminal)
            if self.grammar.successors[index].is_unsure:
                cost += _UNSURE
            if cost < least:
                least, self.first_terminal = cost, terminal
        if self.chart.may_close(chart):
            return 0 if self.grammar.patterns[pattern].may_be_last else _UNSURE
        return least

    def cost_of(self, thread: cython.int, left: cython.longlong) -> cython.longlong:
        """The cost to finish from a thread whose pattern needs `left` more bytes, or ABSENT if nothing can follow."""
        pattern: cython.int = self.threads[thread].pattern
        chart: cython.int = self.threads[thread].origin
        terminal: cython.int = -1 if self.is_skipped(pattern, chart) else self.grammar.patterns[pattern].terminal
        cost: cython.longlong = left + (self.grammar.patterns[pattern].slack if pattern >= 0 else 0)
        if terminal == self.grammar.newline:
            cost += _LINE
        if pattern >= 0 and not self.grammar.patterns[pattern].is_sure:
            cost += self.cost_past(pattern, self.chart.after_terminal(chart, terminal, 0) or chart)
        elif terminal >= 0:
            cost += self.chart.cost(chart, terminal)
        elif not self.chart.may_close(chart):
            cost += self.cost_in_line(chart)
        if cost >= _ABSENT:
            return _ABSENT
        if self.grammar.newline >= 0:  # room to indent each line
            lines: cython.longlong = cost % _UNSURE // _LINE
            cost += lines * (self.chart.column_of(chart) + lines + 1 - _LINE)
        return min(cost, _HUGE)

    def cheapest(self, low: cython.int, high: cython.int) -> cython.longlong:
        """The cost of finishing from a list of threads, or ABSENT at a dead end. Sets `cheapest_thread`."""
        lexer: cython.int = self.grammar.lexer
        has_ignored: cython.bint = False  # under the greedy lexer, such threads may take the others' text
        has_lazy_match: cython.bint = False
        thread: cython.int
        for thread in range(low, high if lexer == _GREEDY and self.grammar.has_unsure else low):
            if self.is_ignored(self.threads[thread].pattern):
                has_ignored = True
            elif self.is_lazy(self.threads[thread].pattern) and self.may_end(thread, _END_OF_TEXT):
                has_lazy_match = True
        least: cython.longlong = _ABSENT
        self.cheapest_thread = low
        for thread in range(low, min(low + 1, high) if lexer == _RANKED else high):
            own: Thread = self.threads[thread]
            left: cython.longlong = (
                self.heap.byte_length(own.state) if own.state > 0 else self.grammar.letters[-own.state].bytes_left
            )
            if not self.is_lazy(own.pattern) if has_lazy_match else has_ignored and not self.is_ignored(own.pattern):
                left += _UNSURE
            cost: cython.longlong = self.cost_of(thread, left)
            if cost < least:
                self.cheapest_thread, least = thread, cost
        if least < _ABSENT or lexer != _RANKED or high - low < 2:
            return least
        # The others are dropped only once the first has matched whatever comes next, and its keywords not even then.
        first: Thread = self.threads[low]
        is_watching: cython.bint = first.state > 0 and self.heap.states[first.state].follower != 0
        is_open: cython.bint = (
            is_watching or self.grammar.patterns[first.pattern].hosts != 0 or not self.may_end(low, _END_OF_TEXT)
        )
        return _HUGE if is_open else _ABSENT
