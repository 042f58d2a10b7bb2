"""Proves that a parse cannot be finished, from terminals that run together or hide each other.

A search cannot show that where endless texts lead up to the fault, as in `"(" expression NAME NAME`. What the lexer
allows at a place is summed up as an *outlook*: a bit for each terminal that it might read next. All higher bits are
set, so only a place that cannot be reached has 0. An outlook may hold too much and never too little, so a parse that
fails here is surely dead.
"""

import functools
import operator
from collections.abc import Iterable, Iterator

from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, footprint
from enforcer.languages.grammar.engine.packed import Item, Packed, Thread, contents
from enforcer.languages.grammar.engine.patterns import Pattern, is_match
from enforcer.languages.grammar.engine.records import RANKED
from enforcer.languages.grammar.engine.tables import Tables

_ANYTHING = -1
# For some symbols in a row: each outlook that their text can leave, and the terminals that such a text opens with.
_Ways = dict[int, int]


def _union(bits: Iterable[int]) -> int:
    return functools.reduce(operator.or_, bits, 0)


class _Neighbours:
    """What each pattern, and the rest of each production, does to the outlook."""

    def __init__(self, op: Operation, tables: Tables) -> None:
        self._tables = tables
        self._body, self._owners = tables.body, tables.owners
        hiders = {pattern: list(tables.joining.hiders(op, pattern)) for pattern in tables.patterns.values()}
        self._after = self._outlooks(op, {one for one, own in hiders.items() if any(rival.is_ignored for rival in own)})
        self._unhidden = self._find_unhidden(op, hiders)
        self._rests: list[_Ways] = [{} for _ in self._body]
        self._passed = list(self._unhidden)  # what is left of an outlook if a rest has no text; 0 if it must have some
        self.can_fail = any(outlook != _ANYTHING for outlook in (*self._after.values(), *self._unhidden))
        if self.can_fail:
            self._find_rests(op)
        self.nbytes = footprint(self._rests) + 200 * len(self._body)

    def _outlooks(self, op: Operation, unreadable: set[Pattern]) -> dict[int, int]:
        """After each pattern, by its index."""
        tables = self._tables
        openers = {index: one.onward(op, one.start) for index, one in tables.patterns.items()}
        readable = [index for index, one in tables.patterns.items() if one not in unreadable]
        lexed = _union(1 << one.terminal for one in tables.patterns.values() if not one.is_ignored)

        @functools.cache
        def outlook(absorbed: int, skipped: frozenset[int]) -> int:
            op.spend(len(readable))
            found = ~lexed
            for index in readable:
                pattern = tables.patterns[index]
                if openers[index] & ~absorbed:
                    if not pattern.is_ignored:
                        found |= 1 << pattern.terminal
                    if self._may_be_skipped(index) and pattern.absorbed not in skipped:
                        found |= outlook(pattern.absorbed, skipped | {pattern.absorbed})
            return found

        return {index: outlook(one.absorbed, frozenset()) for index, one in tables.patterns.items()}

    def _find_unhidden(self, op: Operation, hiders: dict[Pattern, list[Pattern]]) -> list[int]:
        """By position, all terminals but those that lose to one which the same rule offers there too."""
        hidden_by: dict[int, list[int]] = {}  # for each pattern of a terminal, the terminals that hide it
        for pattern, rivals in hiders.items():
            if not pattern.is_ignored:
                bits = _union(1 << rival.terminal for rival in rivals if not rival.is_ignored)
                hidden_by.setdefault(pattern.terminal, []).append(bits)
        hidden_by = {terminal: own for terminal, own in hidden_by.items() if all(own)}
        if not hidden_by:
            return [_ANYTHING] * len(self._body)
        prefixes: dict[tuple[int, int], int] = {}  # productions that open alike are read together
        offered: dict[int, int] = {}
        places, prefix = [], None
        for symbol, rule, firsts in zip(self._body, self._owners, self._firsts(op), strict=True):
            prefix = -1 - rule if prefix is None else prefix
            offered[prefix] = offered.get(prefix, 0) | firsts
            places.append(prefix)
            prefix = None if symbol < 0 else prefixes.setdefault((prefix, symbol), len(prefixes))
        found = []
        for symbol, rule, place in zip(self._body, self._owners, places, strict=True):
            op.spend(5 + len(hidden_by))
            bits = offered[place]
            if symbol < 0 and (-1 - rule, rule) in prefixes:  # a left recursion may go round again
                bits |= offered[prefixes[-1 - rule, rule]]
            found.append(~_union(1 << one for one, own in hidden_by.items() if all(bits & hider for hider in own)))
        return found

    def _firsts(self, op: Operation) -> list[int]:
        """By position, the terminals that the rest may open with."""
        body, nullable = self._body, self._tables.nullable
        by_symbol = [1 << symbol if symbol < self._tables.leaves else 0 for symbol in range(len(nullable))]
        found, before = [0] * len(body), None
        while found != before:
            op.spend(3 * len(body))
            before = list(found)
            for position, symbol in reversed(list(enumerate(body))):
                if symbol >= 0:
                    found[position] = by_symbol[symbol] | (found[position + 1] if nullable[symbol] else 0)
                    if not position or body[position - 1] < 0:
                        by_symbol[self._owners[position]] |= found[position]
        return found

    def _may_be_skipped(self, index: int) -> bool:
        pattern = self._tables.patterns.get(index)
        return pattern is None or pattern.is_ignored or pattern.terminal == self._tables.newline

    def _find_rests(self, op: Operation) -> None:
        tables, body = self._tables, self._body
        ways: dict[int, _Ways] = {}
        for index, pattern in tables.patterns.items():
            if not pattern.is_ignored:
                ways.setdefault(pattern.terminal, {})[self._after[index]] = 1 << pattern.terminal
        for leaf in range(tables.leaves):
            ways.setdefault(leaf, {_ANYTHING: 1 << leaf})
        users: dict[int, list[int]] = {}
        for position in reversed(range(len(body))):
            if (symbol := body[position]) >= 0:
                users.setdefault(symbol, []).append(position)
                self._passed[position] &= self._passed[position + 1] if tables.nullable[symbol] else 0
        waiting = dict.fromkeys(position for position, symbol in enumerate(body) if symbol >= 0)
        while waiting:
            position, _ = waiting.popitem()
            symbol, rest = body[position], self._rests[position + 1]
            found = dict(rest) if tables.nullable[symbol] else {}
            for between, firsts in ways.get(symbol, {}).items():
                op.spend(5 + len(rest))
                afters = [after for after, nexts in rest.items() if nexts & between]
                for after in filter(None, [*afters, between & self._passed[position + 1]]):
                    found[after] = found.get(after, 0) | firsts
            found = {after: left for after, firsts in found.items() if (left := firsts & self._unhidden[position])}
            if found == self._rests[position]:
                continue
            self._rests[position] = found
            if position and body[position - 1] >= 0:
                waiting[position - 1] = None
                continue
            own = ways.setdefault(self._owners[position], {})
            if grown := {after: bits | own.get(after, 0) for after, bits in found.items() if bits & ~own.get(after, 0)}:
                own.update(grown)
                waiting.update(dict.fromkeys(users.get(self._owners[position], ())))

    def _past(self, position: int, outlook: int) -> int:
        """The outlook at the end of a production, or 0 if its rest cannot be written."""
        found = _union(after for after, firsts in self._rests[position].items() if firsts & outlook)
        return found | (outlook & self._passed[position])

    def _waiters(self, op: Operation, number: int, items: list[Item]) -> dict[int, list[Item]]:
        """A set's items, with those that it predicts, by the symbol that each takes next."""
        found: dict[int, list[Item]] = {}
        items = list(items)
        for item in items:  # grows as it goes
            symbol = self._body[item.position]
            if symbol not in found:
                items += [Item(after - 1, number, symbol) for after in self._tables.openings[symbol]]
            found.setdefault(symbol, []).append(item)
        op.spend(5 * len(items))
        return found

    def _contenders(self, threads: list[Thread]) -> Iterator[Thread]:
        """Under the ranked lexer, a thread that has matched beats all later ones but its keywords."""
        tables, winner = self._tables, None
        for thread in threads:
            pattern = tables.patterns.get(thread.pattern)
            if winner is None or (pattern and pattern.hosted_by & winner.hosts):
                yield thread
            if winner is None and pattern and tables.flat.lexer == RANKED and not pattern.is_watching:
                state = thread.state
                if is_match(state if isinstance(state, Term) else tables.literal_left(thread.pattern, state)):
                    winner = pattern

    def can_finish(self, op: Operation, packed: Packed) -> bool:
        sets, threads = contents(packed)
        op.spend(10 * len(sets))
        waiters = functools.cache(lambda number: self._waiters(op, number, sets[number].items))
        finished: list[tuple[int, int, int]] = []  # a symbol, the set where it began, and the outlook after it
        for index, _, number in self._contenders(threads):
            outlook = self._after.get(index, _ANYTHING)
            if self._may_be_skipped(index):
                if sets[number].is_complete:
                    return True
                finished += [(goal, origin, self._past(at, outlook)) for at, origin, goal in sets[number].items]
            if index in self._after and not self._tables.patterns[index].is_ignored:
                finished.append((self._tables.patterns[index].terminal, number, outlook))
        seen: dict[tuple[int, int], int] = {}
        while finished:
            symbol, number, outlook = finished.pop()
            op.spend(10)
            if outlook & ~seen.get((symbol, number), 0):
                if not number:
                    return True
                seen[symbol, number] = seen.get((symbol, number), 0) | outlook
                taking = waiters(number).get(symbol, ())
                finished += [(goal, origin, self._past(at + 1, outlook)) for at, origin, goal in taking]
        return False


_NEIGHBOURS = Table[Tables, _Neighbours](lambda _, found: found.nbytes, is_shared=False)


def is_surely_dead(op: Operation, tables: Tables, packed: Packed) -> bool:
    neighbours = _NEIGHBOURS.entries(op).get(tables) or _NEIGHBOURS.keep(op, tables, _Neighbours(op, tables))
    return neighbours.can_fail and not neighbours.can_finish(op, packed)
