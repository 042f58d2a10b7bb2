"""Numbers a grammar's symbols, and drops the productions that derive no text."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

from enforcer.engine.budget.endings import Finishable
from enforcer.engine.regular import terms
from enforcer.engine.regular.search import distance, edges
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.engine.keywords import keep_words_apart
from enforcer.languages.grammar.engine.patterns import Pattern, is_match, may_be_last
from enforcer.languages.grammar.engine.records import HUGE, UNSURE
from enforcer.languages.grammar.productions import Bnf, Caseless, Lazy, Symbol, Terminal

_HOST_BITS = 62


class Symbols:
    """Terminals come first, then rules from outside, then the grammar's own. The first production is the top."""

    def __init__(self, op: Operation, bnf: Bnf) -> None:
        bodies = [body for productions in bnf.rules.values() for body in productions]
        used = dict.fromkeys(symbol for body in bodies for symbol in body if not isinstance(symbol, str))
        self.externals = [symbol for symbol in used if isinstance(symbol, Finishable)]
        self.terminals = [symbol for symbol in used if not isinstance(symbol, Finishable)]
        self.patterns = [one for number, symbol in enumerate(self.terminals) for one in _patterns(op, number, symbol)]
        readable = {pattern.terminal for pattern in self.patterns}
        for ignored in bnf.ignored:
            self.patterns[:0] = _patterns(op, len(self.terminals), ignored, is_ignored=True)
        self.patterns.sort(key=lambda pattern: pattern.rank)
        _find_keywords(op, self.patterns)
        if bnf.lexer != "greedy":  # llguidance lets them run together
            keep_words_apart(op, self.patterns)

        numbers: dict[Symbol, int] = {
            symbol: number for number, symbol in enumerate((*self.terminals, *self.externals))
        }
        self.leaves = len(numbers)
        numbers.update({name: self.leaves + number for number, name in enumerate(bnf.rules)})
        top = self.count = len(numbers)
        extra: list[tuple[int, Sequence[int]]] = []
        for number, symbol in enumerate(self.terminals):
            if _may_be_empty(symbol):  # the lexer never gives an empty match
                numbers[symbol] = self.count = self.count + 1
                extra += [(self.count, ()), (self.count, (number,))]
            elif isinstance(symbol, Terminal) and not symbol.options:
                readable.add(number)
        self.count += 1
        own = [(numbers[name], [numbers[one] for one in body]) for name in bnf.rules for body in bnf.rules[name]]
        self.productions = [(top, [numbers[bnf.start]]), *own, *extra]
        leaves = [1 if number in readable or number >= len(self.terminals) else None for number in range(self.leaves)]
        self._costs: dict[tuple[int | None, ...], list[int | None]] = {}
        costs = self._least_costs(op, leaves)
        self.has_text = costs[top] is not None
        self.nullable = [cost == 0 for cost in costs]
        self.productions = [one for one in self.productions if all(costs[symbol] is not None for symbol in one[1])]

    def costs(self, op: Operation, leaves: Sequence[int | None]) -> list[int | None]:
        """The least for each symbol, given those of the leaves. The same ones are asked about again."""
        key = tuple(leaves)
        return self._costs.get(key) or self._costs.setdefault(key, self._least_costs(op, leaves))

    def _least_costs(self, op: Operation, leaves: Sequence[int | None]) -> list[int | None]:
        """The least for each symbol, or None if it derives nothing (Knuth's extension of Dijkstra's algorithm)."""
        op.spend(5 * len(self.productions))
        found: list[int | None] = [None] * self.count
        users: list[list[int]] = [[] for _ in found]
        totals, missing = [0] * len(self.productions), [len(body) for _, body in self.productions]
        for number, (_, body) in enumerate(self.productions):
            for symbol in body:
                users[symbol].append(number)
        queue = [(cost, symbol) for symbol, cost in enumerate(leaves) if cost is not None]
        queue += [(0, rule) for rule, body in self.productions if not body]
        heapq.heapify(queue)
        while queue:
            cost, symbol = heapq.heappop(queue)
            if found[symbol] is None:
                found[symbol] = cost
                for number in users[symbol]:
                    totals[number], missing[number] = totals[number] + cost, missing[number] - 1
                    if not missing[number] and found[self.productions[number][0]] is None:
                        heapq.heappush(queue, (min(totals[number], HUGE), self.productions[number][0]))
        return found

    def named(self, name: str) -> int:
        """A terminal of Lark's, or -2, which no pattern has."""
        found = (number for number, one in enumerate(self.terminals) if isinstance(one, Terminal) and one.name == name)
        return next(found, -2)


def _may_be_empty(symbol: Symbol) -> bool:
    options = symbol.options if isinstance(symbol, Terminal) else [symbol.term if isinstance(symbol, Lazy) else symbol]
    return any(isinstance(option, Term) and option.nullable for option in options)


def _patterns(op: Operation, number: int, symbol: Symbol, *, is_ignored: bool = False) -> Iterator[Pattern]:
    terminal = symbol if isinstance(symbol, Terminal) else Terminal("", ())
    options = [terms.first_match(op, symbol.term)] if isinstance(symbol, Lazy) else terminal.options or [symbol]
    for option in options:
        start = (
            option.decode() if isinstance(option, bytes) else option.text if isinstance(option, Caseless) else option
        )
        if isinstance(start, str) or (isinstance(start, Term) and _has_text(op, start)):
            is_caseless, is_lazy = isinstance(option, Caseless), isinstance(symbol, Lazy)
            yield Pattern(number, start, terminal.rank, is_caseless, is_ignored, is_lazy, terminal.is_literal)


def _has_text(op: Operation, term: Term) -> bool:
    if term.nullable:
        return any(distance(op, target) != NEVER for target in edges(op, term).targets)
    return distance(op, term) != NEVER


def _find_keywords(op: Operation, patterns: list[Pattern]) -> None:
    keywords, count = [(one, next(one.examples(op, 1))) for one in patterns if one.is_keyword], 0
    for host in patterns if keywords else ():
        openers, hosted = 0 if host.is_keyword or host.is_ignored else host.onward(op, host.start), {}
        for keyword, text in keywords if openers else ():
            if keyword.rank[0] == host.rank[0] and openers & keyword.onward(op, keyword.start):
                state = host.state_after(op, text)
                if is_match(state) and may_be_last(state):
                    host.hosts = 1 << count % _HOST_BITS
                    keyword.hosted_by, hosted[text.lower()] = keyword.hosted_by | host.hosts, state
        count += bool(hosted)
        # A name that is spelt as a keyword must be able to get clear of it with one more character.
        longer = Counter(text[:-1] for text in hosted)
        for text, state in hosted.items():
            if sum(bits.bit_count() for bits, after in host.moves(op, state) if is_match(after)) <= 2 * longer[text]:
                host.doubt = UNSURE
