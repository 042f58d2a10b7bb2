"""A matcher whose output ends, complete and valid, within a number of tokens."""

import operator
from typing import NamedTuple

import numpy as np

from enforcer.automata.lexeme import UNKNOWN_BYTE, set_bits
from enforcer.caches import OPERATION
from enforcer.errors import ConstraintError
from enforcer.matching.budget import Budget
from enforcer.matching.machine import extended
from enforcer.matching.matcher import Matcher, Step
from enforcer.matching.steps import Steps
from enforcer.native import Ints
from enforcer.vocabulary.trie import UNSPELLABLE

_LONGEST_SEARCH = 256  # in tokens, for an output that is cheaper than the shortest one in bytes


class _Note(NamedTuple):
    """What a step remembers for the budget."""

    was_cut: bool = False
    plan: bytes | None = None  # an ending that fits, as token bytes


class _Choice(NamedTuple):
    """What is allowed at a step where the budget may bind."""

    step: Step
    row: Ints
    is_cut: bool
    plans: dict[int, bytes]  # for the tokens that were tried by themselves


_UNCUT, _CUT = _Note(), _Note(was_cut=True)


class BudgetedMatcher(Matcher):
    __slots__ = ("_budget", "_choice", "_limit")

    def __init__(self, steps: Steps, budget: Budget, max_tokens: int) -> None:
        super().__init__(steps)
        self._budget, self._limit = budget, max_tokens
        self._choice: _Choice | None = None
        self._step = (*self._step[:4], _UNCUT)

    def begin(self) -> None:
        """Refuse a budget that cannot suffice."""
        with OPERATION:
            plan = self._budget.plan(self._step[0], self._backwards)
            if plan is not None and self._index.dummy_prefix:
                spellings = [b" " + plan] + [plan] * (not plan.startswith(b" "))
                plan = min(spellings, key=self._budget.cost)
            needed = self._budget.cost(plan)
        if self._limit < needed <= max(_LONGEST_SEARCH, 32 * min(self._limit, _LONGEST_SEARCH)):
            plan = min(plan, self._searched(min(needed, _LONGEST_SEARCH)), key=self._cost)
            needed = self._cost(plan)
        if needed > self._limit:
            least = "more than a megabyte" if needed >= UNSPELLABLE else f"{needed} tokens, end-of-sequence included"
            raise ConstraintError(
                f"max_tokens={self._limit} is too small: the shortest valid output found needs {least}"
            )
        self._step = (*self._step[:4], _Note(plan=plan))

    def _cost(self, plan: bytes | None) -> int:
        with OPERATION:
            return self._budget.cost(plan)

    def _searched(self, most: int) -> bytes | None:
        """An output made by always taking the token with the cheapest ending, however many bytes that takes."""
        scout, written = Matcher(self._steps), b""
        for _ in range(most):
            if scout.can_end:
                return written
            with OPERATION:
                options = self._budget.options(scout._step[0])
            if not options or not scout.advance(token := options[0].first()):
                break
            written += self._index.texts[token]
        return None

    @property
    def was_cut_short(self) -> bool:
        """Whether the token budget has removed a choice that the constraint allows."""
        choice = self._choice
        return bool(self._step[4].was_cut) or (choice is not None and choice.step is self._step and choice.is_cut)

    def fork(self) -> "BudgetedMatcher":
        twin = BudgetedMatcher(self._steps, self._budget, self._limit)
        twin._step, twin._choice = self._step, self._choice
        return twin

    def fill_mask(self, row: Ints) -> None:
        Matcher.fill_mask(self, row)
        if choice := self._binding():
            row[: len(choice.row)] = choice.row

    def advance(self, token: int) -> bool:
        token, step = operator.index(token), self._step
        state = step[0].known.get(token) or self._after(token)
        if state is None:
            return False
        note = _CUT if step[4].was_cut else _UNCUT
        if choice := self._binding():
            if not choice.row[token >> 5] >> (token & 31) & 1:
                return False
            note = _Note(note.was_cut or choice.is_cut, self._plan_after(token, choice))
        self._step = (state, token, step, step[3] + 1, note)
        return True

    def forced_bytes(self) -> bytes:
        """As for any matcher, but empty unless the budget can pay for the text however it is spelled."""
        text, (state, _, _, count, _) = super().forced_bytes(), self._step
        if not text:
            return text
        with OPERATION:
            after = self._steps.machine.advance(state, text, self._backwards)
            rest = self._budget.cost(self._budget.plan(after, extended(self._backwards, text)))
        return text if len(text) + self._index.dummy_prefix + rest <= self._limit - count else b""

    def _is_slack(self) -> bool:
        state, _, _, count, _ = self._step
        return (state.reach or self._budget.reach(state)) < self._limit - count

    def _binding(self) -> _Choice | None:
        """None if the budget surely removes nothing here."""
        state = self._step[0]
        if state.row is None:
            self._steps.find_mask(state)
        if self._is_slack() and not state.doubtful:
            return None
        if self._choice is not None and self._choice.step is self._step:
            return self._choice
        full = np.empty(self._index.trie.words, np.int32)
        Matcher.fill_mask(self, full)
        with OPERATION:
            self._choice = self._choose(full)
        return self._choice

    def _choose(self, full: Ints) -> _Choice:
        state, _, _, count, note = self._step
        budget, trie, left = self._budget, self._steps.machine.trie_at(state), self._limit - count - 1
        blank = trie.ids[trie.entries(0)].tolist()  # a lone dummy prefix
        plans, unaffordable = {}, []
        for token in (*state.doubtful, *blank):
            if after := self._after(token):
                plan = budget.plan(after, extended(self._backwards, self._index.texts[token]))
                if plan is not None and budget.cost(plan) <= left:
                    plans[token] = plan
                else:
                    unaffordable.append(token)
        if not unaffordable and self._is_slack():
            return _Choice(self._step, full, False, plans)
        row = budget.affordable(state, left).copy()
        if self.can_end:
            plans.update(dict.fromkeys(self._index.end_tokens, b""))
        plan = note.plan
        if plan is None or UNKNOWN_BYTE in plan or (plan and not self._after(self._index.trie.spell(plan)[1])):
            plan = budget.plan(state, self._backwards)
        if plan and budget.cost(plan) <= left + 1:
            token = self._index.trie.spell(plan)[1]
            plans[token] = plan[len(self._index.texts[token]) :]
        set_bits(row, np.array(list(plans), np.int32))
        if not row.any():
            raise ConstraintError(f"no way was found to finish the output in the {left + 1} tokens that are left")
        return _Choice(self._step, row, not np.array_equal(row, full), plans)

    def _plan_after(self, token: int, choice: _Choice) -> bytes | None:
        if token in choice.plans or self._is_slack():
            return choice.plans.get(token)
        with OPERATION:
            options = self._budget.options(self._step[0])
        return next(option.ending for option in options if option.has(token))
