"""A grammar as the kernels read it."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from enforcer.engine.kernels.views import records_of
from enforcer.engine.lexemes.text import LAST, Mode
from enforcer.engine.regular.heap import Heap, borrow_heap, give_back
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import remembered
from enforcer.languages.grammar.engine import records
from enforcer.languages.grammar.engine.earley import FlatGrammar
from enforcer.languages.grammar.engine.joining import Joining, members
from enforcer.languages.grammar.engine.lexer import Binding
from enforcer.languages.grammar.engine.packed import first_parse
from enforcer.languages.grammar.engine.patterns import OTHERS, Pattern
from enforcer.languages.grammar.engine.symbols import Symbols
from enforcer.languages.grammar.productions import Bnf

_LEXERS = {"anywhere": records.ANYWHERE, "ranked": records.RANKED, "greedy": records.GREEDY}
_NESTING = {"LPAR": 1, "LSQB": 1, "LBRACE": 1, "RPAR": -1, "RSQB": -1, "RBRACE": -1}
_LAST_LETTER = (-1, -1, 0)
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
        self.patterns = dict(enumerate(patterns))
        self._first_letters: list[int] = []  # by pattern
        arrays = self._rule_arrays(op, symbols) | self._pattern_arrays(op, patterns)
        self.flat = FlatGrammar(self, arrays, lexer=_LEXERS[bnf.lexer], has_exits=bool(self.externals) or mode != LAST)
        self.nbytes = 12_000 + 4 * sum([memoryview(array).nbytes for array in arrays.values()]) + 500 * len(patterns)
        top, mark = symbols.productions[0][0], records.FRESH if bnf.ignores_leading else records.FRESH_UNIGNORING
        self.start = first_parse(top, symbols.nullable[top], mark)
        make_ready(op, patterns)

    def _rule_arrays(self, op: Operation, symbols: Symbols) -> dict[str, Any]:
        leaves = self.joining.costs()
        costs, nullable = [cost or 0 for cost in symbols.costs(op, leaves)], symbols.nullable
        self.body: list[int] = []  # by position: the symbol that comes next, or -1,
        self.owners: list[int] = []  # and the rule
        self.openings: list[list[int]] = [[] for _ in costs]  # as `records.Symbol` describes them
        rests: list[int] = []
        corners: list[list[int]] = [[] for _ in costs]
        for rule, own in symbols.productions:
            for position, symbol in enumerate(own, len(self.body) + 1):
                corners[symbol].append(position)
                self.openings[rule].append(position)
                if not nullable[symbol]:
                    break
            self.body += (*own, -1)
            self.owners += [rule] * (len(own) + 1)
            rests += [*itertools.accumulate(map(costs.__getitem__, reversed(own)), initial=0)][::-1]
        changes = {symbols.named(name): change for name, change in _NESTING.items()} if self.newline >= 0 else {}
        nesting = [changes.get(terminal, 0) for terminal in range(symbols.leaves)]
        facts = itertools.zip_longest(leaves, nullable, nesting, _starts(corners), _starts(self.openings), fillvalue=0)
        return {
            "positions": records_of(records.Position, zip(rests, self.body, self.owners, strict=True)),
            "symbols": records_of(records.Symbol, facts),
            "corners": _joined(corners),
            "openings": _joined(self.openings),
        }

    def _pattern_arrays(self, op: Operation, patterns: list[Pattern]) -> dict[str, Any]:
        facts, letters = [], [_LAST_LETTER]
        successors: list[tuple[int, bool]] = []
        starters: list[list[int]] = [[] for _ in range(OTHERS + 1)]
        for number, pattern in enumerate(patterns):
            for character in members(pattern.onward(op, pattern.start)):
                starters[character].append(number)
            first_successor, can_be_left, first_letter = len(successors), False, 0
            if not pattern.is_sure:
                following, can_be_left = self.joining.successors(op, pattern, patterns)
                successors += [(terminal, not is_sure) for terminal, is_sure in following.items()]
            if isinstance(pattern.start, str):
                first_letter = len(letters)
                letters += _letters(pattern.start, is_caseless=pattern.is_caseless)
            self._first_letters.append(first_letter)
            terminal = -1 if pattern.is_ignored else pattern.terminal
            sums = pattern.hosts, pattern.hosted_by, self._slack(pattern)
            flags = pattern.is_lazy, pattern.may_be_last, pattern.is_sure
            facts.append((*sums, terminal, *flags, first_successor, len(successors), can_be_left, first_letter))
        return {
            "patterns": records_of(records.PatternFacts, facts),
            "letters": records_of(records.Letter, letters),
            "successors": records_of(records.Successor, successors),
            "first_starter": _joined([_starts(starters)]),
            "starters": _joined(starters),
        }

    def _slack(self, pattern: Pattern) -> int:
        longer = [len(text.encode()) for (own, _), text in self.joining.stand_ins.items() if own is pattern]
        return (
            max(longer, default=0) + pattern.doubt + len(pattern.closer) + (_TO_SHUN_A_KEYWORD if pattern.hosts else 0)
        )

    def literal_left(self, pattern: int, state: int) -> str:
        """What is left of a literal pattern in a thread's state."""
        return str(self.patterns[pattern].start)[-state - self._first_letters[pattern] :]

    @remembered(lambda key, _: 1000 + 8 * len(key[0].patterns))
    def for_heap(self, op: Operation, heap: Heap) -> Binding:
        states = [
            (
                heap.state(one.start) if isinstance(one.start, Term) else -letter,
                heap.state(one.barred) if one.barred else 0,
            )
            for one, letter in zip(self.patterns.values(), self._first_letters, strict=True)
        ]
        return Binding(self.flat, records_of(records.PatternStates, states))


def _starts(lists: list[list[int]]) -> list[int]:
    """Where each list starts once they are joined, and where the last stops."""
    return [*itertools.accumulate(map(len, lists), initial=0)]


def _joined(lists: list[list[int]]) -> memoryview:
    return np.fromiter(itertools.chain.from_iterable(lists), np.int32).data


def _letters(text: str, *, is_caseless: bool) -> list[tuple[int, int, int]]:
    found, left = [], len(text.encode())
    for letter in text:
        found.append((ord(letter), ord(letter.swapcase() if is_caseless else letter), left))
        left -= len(letter.encode())
    return [*found, _LAST_LETTER]


def make_ready(op: Operation, patterns: Sequence[Pattern]) -> None:
    """Expand the first states of some patterns. That costs a step which meets one more than all else."""
    heap, each = borrow_heap(op), _READY_STATES if len(patterns) > 1 else _READY_IN_ALL // 2
    barred = dict.fromkeys(pattern.barred for pattern in patterns if pattern.barred)
    states = (state for pattern in patterns for state in pattern.states(op, each))
    for term in itertools.islice(itertools.chain(barred, states), _READY_IN_ALL):
        if state := heap.state(term):
            heap.expand(state)
    give_back(heap)
