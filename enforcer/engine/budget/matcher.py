"""A matcher whose output ends, complete and valid, within a number of tokens."""

# mypyc: machine

from typing import NamedTuple, SupportsIndex, cast, final

import numpy as np

from enforcer.engine.budget.options import REACHES, Budget, has_unknown
from enforcer.engine.budget.outlines import Outline, in_full, opened
from enforcer.engine.errors import ConstraintError
from enforcer.engine.matching.machine import State, extended
from enforcer.engine.matching.matcher import Matcher, as_int
from enforcer.engine.matching.steps import Step, Steps
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.tokens.sets import TokenSet, has_token
from enforcer.engine.vocabulary.trie import UNSPELLABLE
from enforcer.engine.vocabulary.vocabulary import special_bytes

_LONGEST_SEARCH = 256  # in tokens, for an output that is cheaper than the shortest one in bytes


@final
class _PlannedStep(Step):
    was_cut = False
    plan: Outline | None = None  # an ending that fits


class _Choice(NamedTuple):
    """What is allowed at a step where the budget may bind."""

    step: Step
    row: Ints
    is_cut: bool
    plans: dict[int, Outline]  # for the tokens that were tried by themselves


class BudgetedMatcher(Matcher):
    def __init__(self, steps: Steps, last: Step, budget: Budget, max_tokens: int) -> None:
        super().__init__(steps, last)
        self._index, self._budget, self._limit = steps.index, budget, max_tokens
        self._choice: _Choice | None = None

    @property
    def _planned(self) -> _PlannedStep:
        return cast(_PlannedStep, self._last)

    def begin(self) -> None:
        """Refuse a budget that cannot suffice."""
        with Operation(self._store) as op:
            plan = self._budget.plan(op, self._state, self._last.past)
        if plan and self._index.dummy_prefix:
            text = plan[0]
            loses_space = text and self._index.texts[self._index.spell(text).first].startswith(b" ")
            spaced = (b" " + text, *plan[1:])
            plan = spaced if loses_space else min(spaced, plan, key=self._cost)
        if plan and self._cost(plan) > self._limit:  # written out, it may take fewer tokens than its pieces do
            plan = (in_full(plan),)
        needed = self._cost(plan)
        if self._limit < needed <= max(_LONGEST_SEARCH, 32 * min(self._limit, _LONGEST_SEARCH)):
            plan = min(plan, self._searched(min(needed, _LONGEST_SEARCH)), key=self._cost)
            needed = self._cost(plan)
        if needed > self._limit:
            least = "more than a megabyte" if needed >= UNSPELLABLE else f"{needed} tokens, end-of-sequence included"
            raise ConstraintError(
                f"max_tokens={self._limit} is too small: the shortest valid output found needs {least}"
            )
        self._last = first = _PlannedStep(self._state)
        first.was_cut, first.plan = False, plan

    def _cost(self, plan: Outline | None) -> int:
        with Operation(self._store) as op:
            return self._budget.cost(op, plan)

    def _searched(self, most: int) -> Outline | None:
        """An output made by always taking the token with the cheapest ending, however many bytes that takes."""
        scout, written = Matcher(self._steps, self._steps.start), b""
        for _ in range(most):
            if scout.can_end:
                return (written,)
            with Operation(self._store) as op:
                options = self._budget.options(op, scout._state)
            if not options or not scout.advance(token := options[0].tokens.listed()[0]):
                break
            written += special_bytes(token)  # by id, since the same text in other tokens might not be allowed
        return None

    @property
    def was_cut_short(self) -> bool:
        """Whether the token budget has removed a choice that the constraint allows."""
        choice = self._choice
        return self._planned.was_cut or (choice is not None and choice.step is self._last and choice.is_cut)

    def fork(self) -> "BudgetedMatcher":
        twin = BudgetedMatcher(self._steps, self._last, self._budget, self._limit)
        twin._choice = self._choice
        return twin

    def fill_mask(self, row: Ints) -> None:
        self.fill_mask_without_budget(row)
        if choice := self._binding():
            row[: len(choice.row)] = choice.row

    def is_budget_slack(self) -> bool:
        return self._is_slack(self._last)

    def advance(self, token: SupportsIndex) -> bool:
        number, step = as_int(token), self._planned
        state = self._steps.move(step, number)
        if state is None:
            return False
        was_cut, plan = step.was_cut, None
        if choice := self._binding():
            if not has_token(choice.row, number):
                return False
            was_cut, plan = was_cut or choice.is_cut, self._plan_after(number, choice)
        self._last = after = _PlannedStep(state, number, step)
        after.was_cut, after.plan, self._state = was_cut, plan, state
        return True

    def forced_bytes(self) -> bytes:
        """The text that must come next. Empty unless the budget takes it however it is spelled."""
        text, step = super().forced_bytes(), self._last
        if not text:
            return text
        with Operation(self._store) as op:
            after = self._steps.machine.advance(op, step.state, text, step.past)
            rest = self._budget.cost(op, self._budget.plan(op, after, extended(step.past, text)))
        fits = len(text) + self._index.dummy_prefix + rest <= self._limit - step.count
        return text if fits and self._takes_every_spelling(text) else b""

    def _takes_every_spelling(self, text: bytes) -> bool:
        """Whether no spelling of a text is refused half-way, where the cost of finishing is only estimated."""
        # By offset, the way there in most tokens. The start is -1, since a lone dummy prefix leads to 0.
        slowest: dict[int, Step] = {-1: self._last}
        for place in range(-1, len(text)):
            if (step := slowest.pop(place, None)) is None:
                continue
            offset = max(place, 0)
            for size, token in self._steps.machine.trie_at(step.state).along(text[offset:]):
                state = self._steps.move(step, token)
                with Operation(self._store) as op:
                    if state is None or not self._always_takes(op, step, token):
                        return False
                if slowest.get(offset + size, step).count <= step.count:
                    slowest[offset + size] = Step(state, token, step)
        return True

    def _always_takes(self, op: Operation, step: Step, token: int) -> bool:
        """Whether a token is allowed with this many tokens left or more, whatever the plan."""
        if token in self._tried_alone(step.state):
            return self._budget.cost(op, self._plan(op, step, token)) < self._limit - step.count
        left = self._limit - step.count - 1
        return self._is_slack(step) or has_token(self._budget.affordable(op, step.state, left), token)

    def _plan(self, op: Operation, step: Step, token: int) -> Outline | None:
        """Plan an ending after a token, if the constraint allows it."""
        past = extended(step.past, self._index.texts[token])
        return self._budget.plan(op, self._steps.move(step, token), past)

    def _tried_alone(self, state: State) -> list[int]:
        """The tokens that are in none of the budget's options: the doubtful ones, and a lone dummy prefix."""
        doubtful, trie = self._steps.mask(state).doubtful, self._steps.machine.trie_at(state)
        return [*(doubtful.listed() if doubtful else ()), *trie.ids[trie.entries(0)].tolist()]

    def _is_slack(self, step: Step) -> bool:
        reach: int | None = self._store.tables.at(REACHES.slot).get(step.state)
        if reach is None:
            with Operation(self._store) as op:
                reach = self._budget.find_reach(op, step.state)
        return reach < self._limit - step.count

    def _binding(self) -> _Choice | None:
        """Work out what the budget allows here. None if it surely removes nothing."""
        step = self._planned
        if self._choice is None or self._choice.step is not step:
            mask = self._steps.mask(step.state)
            if not mask.doubtful and self._is_slack(step):
                return None
            full = TokenSet(self._steps.decided(step, mask), mask.row).as_row(self._words)
            with Operation(self._store) as op:
                self._choice = self._choose(op, step, full)
        return self._choice

    def _choose(self, op: Operation, step: _PlannedStep, full: Ints) -> _Choice:
        budget, index, left = self._budget, self._index, self._limit - step.count - 1
        tried = {
            token: self._plan(op, step, token) for token in self._tried_alone(step.state) if has_token(full, token)
        }
        plans = {token: plan for token, plan in tried.items() if plan is not None and budget.cost(op, plan) <= left}
        if len(plans) == len(tried) and self._is_slack(step):
            return _Choice(step, full, False, plans)
        if self.can_end:
            plans.update(dict.fromkeys(self._index.end_tokens, (b"",)))
        affordable, plan = budget.affordable(op, step.state, left), step.plan and opened(step.plan)
        if plan is None or has_unknown(plan) or (plan[0] and not self._steps.move(step, index.spell(plan[0]).first)):
            plan = budget.plan(op, step.state, step.past)
        if plan and (plan := opened(plan))[0]:
            _, token, size = index.spell(plan[0])
            # An option's ending is as good, and is never a long text written out.
            if not has_token(affordable, token) and budget.cost(op, plan) <= left + 1:
                plans[token] = (plan[0][size:], *plan[1:])
        row = TokenSet(np.array(list(plans), np.int32).tobytes(), affordable).as_row(self._words)
        if not row.any():
            raise ConstraintError(f"no way was found to finish the output in the {left + 1} tokens that are left")
        return _Choice(step, row, not np.array_equal(row, full), plans)

    def _plan_after(self, token: int, choice: _Choice) -> Outline | None:
        if token in choice.plans or self._is_slack(self._last):
            return choice.plans.get(token)
        with Operation(self._store) as op:
            options = self._budget.options(op, self._state)
        return next(option.ending for option in options if token in option.tokens)
