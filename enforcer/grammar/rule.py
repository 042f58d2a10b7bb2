"""The rule that parses any context-free grammar, by its left corners.

To read a rule (the goal), it reads a terminal that can open it, and climbs from there through the
productions that open with what it has. So left recursion is a loop within one frame, and frames never form
a cycle. The machine merges the frames of an ambiguous parse.
"""

import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

from enforcer.automata import terms
from enforcer.automata.lexeme import TOO_LONG, Lexeme, joined
from enforcer.automata.literals import Literals
from enforcer.automata.rules import Frame, Push, Rule, Thread
from enforcer.automata.search import distance
from enforcer.automata.terms import EMPTY_TEXT, NEVER, Term
from enforcer.automata.text import RAW, Text
from enforcer.caches import Pool, spend
from enforcer.grammar.productions import Bnf, Production, Symbol, names_in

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
    patterns: list[tuple[Lexeme, Place]]
    calls: list[tuple[Place, Place]]  # a new goal, and the place to return to


class GrammarRule(Rule):
    def __init__(self, bnf: Bnf, pool: Pool) -> None:
        self._pool = pool
        self.shortest = _shortest_texts(bnf)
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
        self._gap = Gap(self, bnf.ignored)
        self._corners: dict[str, dict[Symbol, list[Item]]] = {}
        self._climbs: dict[str, dict[Symbol, bytes]] = {}
        self._next: dict[Place, _Next] = {}
        self._endings: dict[Place, bytes] = {}
        pool.fixed += sum(200 + 100 * len(body) for _, body in self._productions)

    def _corners_of(self, goal: str) -> dict[Symbol, list[Item]]:
        """For each symbol that can open the goal, the items just after it."""
        found = self._corners.get(goal)
        if found is None:
            found, names = {}, [goal]
            for name in names:
                for number in self._by_name[name]:
                    for dot, symbol in enumerate(self._productions[number][1], 1):
                        if isinstance(symbol, str) and symbol not in found and symbol != goal:
                            names.append(symbol)
                        found.setdefault(symbol, []).append((number, dot))
                        if self.shortest[symbol]:
                            break
            self._pool.keep(self._corners, goal, found, 200 + 150 * sum(map(len, found.values())))
        return found

    def next(self, place: Place) -> _Next:
        found = self._next.get(place)
        if found is not None:
            return found
        corners, completed = self._corners_of(place.goal), set()
        moves: dict[Symbol, list[Item]] = (
            {} if place.items else {symbol: items for symbol, items in corners.items() if not isinstance(symbol, str)}
        )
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
        found = _Next(
            place.goal in completed,
            Literals.of(after_literal, tagged=True) if after_literal else None,
            after_literal,
            [(Text(symbol, RAW), after) for symbol, after in places.items() if isinstance(symbol, Term)],
            [(Place(symbol, None), after) for symbol, after in places.items() if isinstance(symbol, str)],
        )
        return self._pool.keep(self._next, place, found, 500 + 500 * len(places) + 50 * len(queue))

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        if frame.position is None:
            return ((None, push(self._gap, self._top, frame.parent)),)
        step = self.next(frame.position)
        threads = self._terminals(frame.position, frame.parent, push)
        for goal, after in step.calls:
            threads += self._terminals(goal, self._returning_to(after, frame.parent, push), push)
        return threads + [(None, frame.parent)] * step.is_complete

    def _returning_to(self, place: Place, parent: Frame, push: Push) -> Frame:
        """A frame with nothing left to do is left out, so that right recursion does not grow the stack."""
        step = self.next(place)
        return push(self, place, parent) if step.literals or step.patterns or step.calls else parent

    def _terminals(self, place: Place, parent: Frame, push: Push) -> list[Thread]:
        step = self.next(place)
        threads: list[Thread] = [(lexeme, push(self._gap, after, parent)) for lexeme, after in step.patterns]
        if step.literals:
            threads.append((step.literals, push(self._gap, place, parent)))
        return threads

    def _rest_of(self, item: Item) -> bytes:
        return joined(map(self.shortest.__getitem__, self._productions[item[0]][1][item[1] :]))

    def _climbs_to(self, goal: str) -> dict[Symbol, bytes]:
        """The shortest text from each finished corner to the finished goal."""
        found = self._climbs.get(goal)
        if found is None:
            below: dict[str, list[tuple[str, Item]]] = {}
            for symbol, items in self._corners_of(goal).items():
                for item in items if isinstance(symbol, str) else ():
                    below.setdefault(self._productions[item[0]][0], []).append((str(symbol), item))
            found, queue = {}, [(0, b"", goal)]
            while queue:
                _, text, name = heapq.heappop(queue)
                if name not in found:
                    found[name] = text
                    for corner, item in below.get(name, ()):
                        longer = joined((self._rest_of(item), text))
                        heapq.heappush(queue, (len(longer), longer, corner))
            self._pool.keep(self._climbs, goal, found, sum(100 + len(text) for text in found.values()))
        return found

    def ending(self, position: Place | None, tag: Any) -> bytes:
        place = position or self._top
        found = self._endings.get(place)
        if found is None:
            climbs = self._climbs_to(place.goal)
            texts = (joined((self._rest_of(i), climbs[self._productions[i[0]][0]])) for i in sorted(place.items or ()))
            found = min(texts, key=len, default=b"")
            self._pool.keep(self._endings, place, found, 100 + len(found))
        return found


class Gap(Rule):
    """After a terminal, where ignored text may stand. A literal's tag picks the place; a pattern has its own."""

    def __init__(self, grammar: GrammarRule, ignored: tuple[Term, ...]) -> None:
        self._grammar = grammar
        plain = terms.repeat(terms.either(term for term in ignored if term.plain), 1)
        usable = [term for term in (plain, *(t for t in ignored if not t.plain)) if distance(term) != NEVER]
        self._ignored = [Text(term, RAW) for term in usable]

    def _place(self, position: Place, tag: bytes | None) -> Place:
        return position if tag is None else self._grammar.next(position).after_literal[tag]

    def resume(self, frame: Frame, tag: Any, push: Push) -> Sequence[Thread]:
        place = self._place(frame.position, tag)
        after = push(self._grammar, place, frame.parent)
        is_one_run = len(self._ignored) == 1 and self._ignored[0].term.plain
        again = after if is_one_run or not self._ignored else push(self, place, frame.parent)
        return [*((lexeme, again) for lexeme in self._ignored), (None, after)]

    def ending(self, position: Place, tag: Any) -> bytes:
        return self._grammar.ending(self._place(position, tag), None)

    def reach(self, position: Place) -> int:
        return max(len(self.ending(position, tag)) for tag in (None, *self._grammar.next(position).after_literal))


def _shortest_texts(bnf: Bnf) -> dict[Symbol, bytes]:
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
            elif isinstance(symbol, Term) and distance(symbol) != NEVER:
                endings = Text(symbol, RAW).endings()
                found[symbol] = endings[0][0] if endings else TOO_LONG
    for name, body in queue:
        spend(50 + 10 * len(body))
        if all(symbol in found for symbol in body):
            text = joined(map(found.__getitem__, body))
            if name not in found or len(text) < len(found[name]):
                found[name] = text
                queue += users.get(name, ())
    return found
