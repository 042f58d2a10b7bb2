"""A grammar as the kernels read it."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from enforcer.engine.lexemes.text import LAST, Mode
from enforcer.engine.regular.heap import CLASSES, Heap, borrow_heap, give_back
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.native import Longs
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import remembered
from enforcer.languages.grammar.engine import layout
from enforcer.languages.grammar.engine.joining import Joining, members
from enforcer.languages.grammar.engine.patterns import OTHERS, Pattern
from enforcer.languages.grammar.engine.symbols import Symbols
from enforcer.languages.grammar.productions import Bnf

_LEXERS = {"anywhere": layout.ANYWHERE, "ranked": layout.RANKED, "greedy": layout.GREEDY}
_NESTING = {"LPAR": 1, "LSQB": 1, "LBRACE": 1, "RPAR": -1, "RSQB": -1, "RBRACE": -1}
_TO_SHUN_A_KEYWORD = 2  # bytes that a name may need beyond its shortest
_READY_STATES, _READY_IN_ALL = 48, 400  # of each pattern, and of a grammar, get their transitions when it is compiled


class Tables:
    is_shared = False

    def __init__(self, op: Operation, bnf: Bnf, symbols: Symbols, mode: Mode) -> None:
        self.mode, self.externals, self.first_external = mode, symbols.externals, len(symbols.terminals)
        self.indent, self.dedent = symbols.named("_INDENT"), symbols.named("_DEDENT")
        self.newline = symbols.named("_NEWLINE") if self.indent >= 0 else -2
        self.leaves, self.nullable, patterns = symbols.leaves, symbols.nullable, symbols.patterns
        self.is_picky = bnf.lexer != "anywhere" or any(pattern.is_watching or pattern.barred for pattern in patterns)
        self.joining = Joining(op, symbols, bnf.lexer, self.newline, is_picky=self.is_picky)
        is_sure = all(pattern.is_sure and not pattern.doubt for pattern in patterns)
        self.has_unsure = (
            self.joining.has_beaten or not is_sure or not all(word.is_sure for word in self.joining.words.values())
        )
        self._unsure = {one: self.joining.successors(op, one, patterns) for one in patterns if not one.is_sure}

        self._cells = [0] * layout.HEADER
        facts = (
            symbols.count,
            symbols.leaves,
            self.first_external,
            _LEXERS[bnf.lexer],
            bool(self.externals) or mode != LAST,
        )
        self._cells[: layout.BODY] = (*facts, self.has_unsure, self.newline, self.indent, self.dedent)
        self._add_rules(op, symbols)
        self.patterns = {self._add_pattern(pattern): pattern for pattern in patterns}
        starters: list[list[int]] = [[] for _ in range(OTHERS + 1)]
        for offset, pattern in self.patterns.items():
            for character in members(pattern.onward(op, pattern.start)):
                starters[character].append(offset)
        self._add_lists(layout.STARTERS, starters)
        successors = [[2 * one + (not is_sure) for one, is_sure in own.items()] for own, _ in self._unsure.values()]
        self._add_lists(layout.SUCCESSORS, successors)
        self.cells = np.array(self._cells, np.int64)
        self.nbytes = 6000 + 2 * self.cells.nbytes + 500 * len(patterns)
        self._cells = []

        top, is_complete = symbols.productions[0][0], symbols.nullable[symbols.productions[0][0]]
        mark = layout.FRESH if bnf.ignores_leading else layout.FRESH_UNIGNORING
        self.start = np.array([0, 1, 1, 0, layout.ITEM_CELLS, 0, 0, is_complete, 0, 0, top, 0, mark, 0, 1, 0], np.int32)
        make_ready(op, patterns)

    def _add(self, table: int, values: Iterable[int]) -> None:
        self._cells[table] = len(self._cells)
        self._cells += values

    def _add_lists(self, table: int, lists: list[list[int]]) -> None:
        self._add(table, itertools.accumulate(map(len, lists), initial=len(self._cells) + len(lists) + 1))
        self._cells += itertools.chain.from_iterable(lists)

    def _add_rules(self, op: Operation, symbols: Symbols) -> None:
        leaves = self.joining.costs()
        costs, nullable = [cost or 0 for cost in symbols.costs(op, leaves)], symbols.nullable
        body: list[int] = []
        owners: list[int] = []
        rests: list[int] = []
        corners: list[list[int]] = [[] for _ in costs]
        openings: list[list[int]] = [[] for _ in costs]
        for rule, own in symbols.productions:
            for position, symbol in enumerate(own, len(body) + 1):
                corners[symbol].append(position)
                openings[rule].append(position)
                if not nullable[symbol]:
                    break
            body += (*own, -1)
            owners += [rule] * (len(own) + 1)
            rests += [*itertools.accumulate(map(costs.__getitem__, reversed(own)), initial=0)][::-1]
        self.positions = len(body)
        nesting = {symbols.named(name): change for name, change in _NESTING.items()} if self.newline >= 0 else {}
        self._add(layout.BODY, body)
        self._add(layout.OWNER, owners)
        self._add(layout.REST, rests)
        self._add(layout.NULLABLE, nullable)
        self._add(layout.COST, leaves)
        self._add(layout.NESTING, [nesting.get(terminal, 0) for terminal in range(symbols.leaves)])
        self._add_lists(layout.CORNERS, corners)
        self._add_lists(layout.OPENINGS, openings)

    def _add_pattern(self, pattern: Pattern) -> int:
        offset, text = len(self._cells), pattern.start
        flags = layout.IS_IGNORED * pattern.is_ignored | layout.IS_LAZY * pattern.is_lazy
        flags |= layout.MAY_BE_LAST * pattern.may_be_last | layout.CAN_BE_LEFT * self._unsure.get(pattern, (0, 0))[1]
        succession = 0 if pattern.is_sure else [*self._unsure].index(pattern) + 1
        longer = [len(text.encode()) for (own, _), text in self.joining.stand_ins.items() if own is pattern]
        slack = max(longer, default=0) + pattern.doubt + len(pattern.closer) + _TO_SHUN_A_KEYWORD * bool(pattern.hosts)
        terminal = -1 if pattern.is_ignored else pattern.terminal
        self._cells += (
            terminal,
            -offset - layout.PATTERN_CELLS,
            flags,
            pattern.hosts,
            pattern.hosted_by,
            slack,
            succession,
            0,
        )
        if isinstance(text, str):
            left = len(text.encode())
            for letter in text:
                self._cells += (ord(letter), ord(letter.swapcase() if pattern.is_caseless else letter), left)
                left -= len(letter.encode())
            self._cells += (-1, -1, 0)
        return offset

    def by_position(self, table: int) -> list[int]:
        found: list[int] = self.cells[self.cells[table] :][: self.positions].tolist()
        return found

    def openings(self, symbol: int) -> list[int]:
        """The positions just after each symbol that opens one of its productions."""
        start, stop = self.cells[self.cells[layout.OPENINGS] + symbol :][:2]
        found: list[int] = self.cells[start:stop].tolist()
        return found

    def literal_left(self, offset: int, state: int) -> str:
        """Of the pattern at that offset."""
        return str(self.patterns[offset].start)[(-state - offset - layout.PATTERN_CELLS) // layout.LITERAL_CELLS :]

    @remembered()
    def for_heap(self, op: Operation, heap: Heap) -> Longs:
        cells = self.cells.copy()
        for offset, pattern in self.patterns.items():
            if isinstance(pattern.start, Term):
                cells[offset + layout.FIRST_STATE] = heap.state(op, pattern.start)
            if pattern.barred:
                cells[offset + layout.BARRED] = heap.state(op, pattern.barred)
        return cells


def make_ready(op: Operation, patterns: Sequence[Pattern]) -> None:
    """A kernel that meets a new state has to stop for Python, which costs a step more than all else."""
    heap, each = borrow_heap(op), _READY_STATES if len(patterns) > 1 else _READY_IN_ALL // 2
    barred = dict.fromkeys(pattern.barred for pattern in patterns if pattern.barred)
    states = (state for pattern in patterns for state in pattern.states(op, each))
    for term in itertools.islice(itertools.chain(barred, states), _READY_IN_ALL):
        state = heap.state(op, term)
        if state and not heap.cells[state + CLASSES]:
            heap.expand(op, state)
    give_back(op, heap)
