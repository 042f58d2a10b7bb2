"""The rule that parses any context-free grammar, by its left corners.

To read a rule (the goal), it reads a terminal that can open it, and climbs from there through the
productions that open with what it has. So left recursion is a loop within one frame, and frames never form
a cycle. The machine merges the frames of an ambiguous parse.
"""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

from enforcer.budget.endings import Finishable, first_ending, joined
from enforcer.grammar.productions import Bnf, Production, Symbol, names_in
from enforcer.lexemes.literals import Literals
from enforcer.lexemes.text import RAW, Text
from enforcer.matching.rules import Frame, Thread, push
from enforcer.regular.search import distance
from enforcer.regular.terms import EMPTY_TEXT, NEVER, Term, either, repeat
from enforcer.runtime.operation import Operation
from enforcer.runtime.tables import footprint, remembered

# A production's number, and how many of its symbols have been read.
Item = tuple[int, int]


class Place(NamedTuple):
    goal: str
    items: frozenset[Item] | None  # None before the goal's first terminal


class _Next(NamedTuple):
    """What may happen at a place, wherever it is on the stack."""

    is_complete: bool
    literals: Literals | None
    after_literal: dict[bytes, Place]
    patterns: list[tuple[Text, Place]]
    calls: list[tuple[Place, Place]]  # a new goal, and the place to return to


class GrammarRule(Finishable):
    def __init__(self, op: Operation, bnf: Bnf) -> None:
        self.shortest = _shortest_texts(op, bnf)
        # The top production has a name of its own, so that the start rule may be recursive or empty.
        every = [("", (bnf.start,)), *((name, body) for name, bodies in bnf.rules.items() for body in bodies)]
        self._productions: list[tuple[str, Production]] = [
            (name, tuple(symbol for symbol in body if symbol is not EMPTY_TEXT))
            for name, body in every
            if all(symbol in self.shortest for symbol in body)
        ]
        self._by_name: dict[str, list[int]] = {}
        for number, (name, _) in enumerate(self._productions):
            self._by_name.setdefault(name, []).append(number)
        self._top = Place("", frozenset([(0, 0)]))
        self._gap = Gap(op, self, bnf.ignored)
        texts = set(self.shortest.values())
        self.nbytes = sum(200 + 100 * len(body) for _, body in self._productions) + footprint(*texts)

    @remembered(lambda _, found: 200 + 150 * sum(map(len, found.values())))
    def _corners_of(self, op: Operation, goal: str) -> dict[Symbol, list[Item]]:
        """For each symbol that can open the goal, the items just after it."""
        found: dict[Symbol, list[Item]] = {}
        names = [goal]
        for name in names:
            for number in self._by_name[name]:
                for dot, symbol in enumerate(self._productions[number][1], 1):
                    if isinstance(symbol, str) and symbol not in found and symbol != goal:
                        names.append(symbol)
                    found.setdefault(symbol, []).append((number, dot))
                    if self.shortest[symbol]:
                        break
        return found

    @remembered(lambda _, found: 500 + 500 * (len(found.after_literal) + len(found.patterns) + len(found.calls)))
    def next(self, op: Operation, place: Place) -> _Next:
        corners, completed = self._corners_of(op, place.goal), set()
        moves: dict[Symbol, list[Item]]
        moves = {} if place.items else {first: items for first, items in corners.items() if not isinstance(first, str)}
        queue = sorted(place.items or ())
        for number, dot in queue:
            name, body = self._productions[number]
            for after, symbol in enumerate(body[dot:], dot + 1):
                moves.setdefault(symbol, []).append((number, after))
                if self.shortest[symbol]:
                    break
            else:
                if name not in completed:
                    completed.add(name)
                    queue += corners.get(name, ())
        places = {symbol: Place(place.goal, frozenset(items)) for symbol, items in moves.items()}
        after_literal = {symbol: after for symbol, after in places.items() if isinstance(symbol, bytes)}
        op.spend(50 * len(places) + 5 * len(queue))
        literals = Literals.of(after_literal, tagged=True) if after_literal else None
        patterns = [(Text(symbol, RAW), after) for symbol, after in places.items() if isinstance(symbol, Term)]
        calls = [(Place(symbol, None), after) for symbol, after in places.items() if isinstance(symbol, str)]
        return _Next(place.goal in completed, literals, after_literal, patterns, calls)

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        if frame.position is None:
            return ((None, push(op, self._gap, self._top, frame.parent)),)
        step = self.next(op, frame.position)
        threads = self._terminals(op, frame.position, frame.parent)
        for goal, after in step.calls:
            threads += self._terminals(op, goal, self._returning_to(op, after, frame.parent))
        return threads + [(None, frame.parent)] * step.is_complete

    def _returning_to(self, op: Operation, place: Place, parent: Frame) -> Frame:
        """A frame with nothing left to do is left out, so that right recursion does not grow the stack."""
        step = self.next(op, place)
        return push(op, self, place, parent) if step.literals or step.patterns or step.calls else parent

    def _terminals(self, op: Operation, place: Place, parent: Frame) -> list[Thread]:
        step = self.next(op, place)
        threads: list[Thread] = [(lexeme, push(op, self._gap, after, parent)) for lexeme, after in step.patterns]
        if step.literals:
            threads.append((step.literals, push(op, self._gap, place, parent)))
        return threads

    def _rest_of(self, item: Item) -> bytes:
        return joined(map(self.shortest.__getitem__, self._productions[item[0]][1][item[1] :]))

    @remembered()
    def _climbs_to(self, op: Operation, goal: str) -> dict[Symbol, bytes]:
        """The shortest text from each finished corner to the finished goal."""
        below: dict[str, list[tuple[str, Item]]] = {}
        for symbol, items in self._corners_of(op, goal).items():
            for item in items if isinstance(symbol, str) else ():
                below.setdefault(self._productions[item[0]][0], []).append((str(symbol), item))
        found: dict[Symbol, bytes] = {}
        queue = [(0, b"", goal)]
        while queue:
            _, text, name = heapq.heappop(queue)
            if name not in found:
                found[name] = text
                for corner, item in below.get(name, ()):
                    longer = joined((self._rest_of(item), text))
                    heapq.heappush(queue, (len(longer), longer, corner))
        return found

    @remembered(lambda _, text: len(text))
    def ending(self, op: Operation, position: Place | None, tag: Any) -> bytes:
        place = position or self._top
        climbs = self._climbs_to(op, place.goal)
        texts = (joined((self._rest_of(i), climbs[self._productions[i[0]][0]])) for i in sorted(place.items or ()))
        return min(texts, key=len, default=b"")


class Gap(Finishable):
    """After a terminal, where ignored text may stand. A literal's tag picks the place; a pattern has its own."""

    def __init__(self, op: Operation, grammar: GrammarRule, ignored: tuple[Term, ...]) -> None:
        self._grammar = grammar
        plain = repeat(op, either(op, [term for term in ignored if term.plain]), 1)
        usable = [term for term in (plain, *(t for t in ignored if not t.plain)) if distance(op, term) != NEVER]
        self._ignored = [Text(term, RAW) for term in usable]

    def _place(self, op: Operation, position: Place, tag: bytes | None) -> Place:
        return position if tag is None else self._grammar.next(op, position).after_literal[tag]

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        place = self._place(op, frame.position, tag)
        after = push(op, self._grammar, place, frame.parent)
        is_one_run = len(self._ignored) == 1 and self._ignored[0].term.plain
        again = after if is_one_run or not self._ignored else push(op, self, place, frame.parent)
        return [*((lexeme, again) for lexeme in self._ignored), (None, after)]

    def ending(self, op: Operation, position: Place, tag: Any) -> bytes:
        return self._grammar.ending(op, self._place(op, position, tag), None)

    def reach(self, op: Operation, position: Place) -> int:
        places = (position, *self._grammar.next(op, position).after_literal.values())
        return max(len(self._grammar.ending(op, place, None)) for place in places)


def _shortest_texts(op: Operation, bnf: Bnf) -> dict[Symbol, bytes]:
    """For each symbol that has any text."""
    found: dict[Symbol, bytes] = {}
    users: dict[str, list[tuple[str, Production]]] = {}
    queue = [(name, body) for name, bodies in bnf.rules.items() for body in bodies]
    for name, body in queue:
        for used in names_in([body]):
            users.setdefault(used, []).append((name, body))
        for symbol in body:
            if isinstance(symbol, bytes):
                found[symbol] = symbol
            elif isinstance(symbol, Term) and distance(op, symbol) != NEVER:
                found[symbol] = first_ending(op, Text(symbol, RAW))
    for name, body in queue:
        op.spend(5 + len(body))
        if all(symbol in found for symbol in body):
            text = joined(map(found.__getitem__, body))
            if name not in found or len(text) < len(found[name]):
                found[name] = text
                queue += users.get(name, ())
    return found
