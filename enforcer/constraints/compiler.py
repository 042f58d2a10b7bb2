"""Joins a constraint to a vocabulary, and remembers the recent results."""

import functools
import operator
from typing import Any, NamedTuple

from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.json_schema import as_constraint
from enforcer.constraints.vocabulary import Vocabulary, single_bytes
from enforcer.engine.budget.matcher import BudgetedMatcher
from enforcer.engine.budget.options import Budget
from enforcer.engine.matching.machine import RESUMED, STATES, Machine
from enforcer.engine.matching.matcher import Matcher
from enforcer.engine.matching.steps import Steps
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.vocabulary import vocabulary as engine
from enforcer.languages.schema.explain import Explanation
from enforcer.languages.styles import CallStyle

_DEFAULT_LIMITS = Limits()


class Stats(NamedTuple):
    """How a compiled constraint's tables are doing."""

    states: int  # that they hold now
    bytes: int  # that they hold now, which `Limits.memory` bounds
    hits: int  # masks that were looked up
    misses: int  # those that had to be worked out
    times_emptied: int  # for holding more than `Limits.memory`


class CompiledConstraint:
    """A constraint for one vocabulary. Threads may share it; each output needs its own matcher.

    Its `constraint` has the model's style in each `ToolCalls` that was given none.
    """

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary, *, limits: Limits | None = None) -> None:
        self.vocabulary = vocabulary
        self.limits = limits or _DEFAULT_LIMITS
        self._store = ConstraintStore(self.limits, vocabulary._store)
        with Operation(self._store) as op:
            build = Build.of(op, vocabulary, _learn_style)
            machine = Machine(op, constraint._rule(build), vocabulary._index)
        self.constraint = constraint.with_tool_style(build.learned[0]) if build.learned else constraint
        self._explainers = build.explainers
        self._machine, self._steps = machine, Steps(machine, self._store, counts_tokens=bool(build.counting))
        self._budget: Budget | None = None  # until a matcher has one

    def matcher(self, *, max_tokens: int | None = None) -> Matcher:
        """A matcher at the start of an output.

        Args:
            max_tokens: The output will be complete and valid within this many tokens, its end token included.

        Raises:
            ConstraintError: No valid output fits in `max_tokens`. The message gives the number needed.
        """
        if max_tokens is None:
            return Matcher(self._steps, self._steps.start)
        budget = self._budget = self._budget or Budget(self._machine)
        matcher = BudgetedMatcher(self._steps, self._steps.start, budget, operator.index(max_tokens))
        matcher.begin()
        return matcher

    def explain(self) -> list[Explanation]:
        """List each keyword of a JSON Schema, as enforced, narrowed (and how) or an annotation."""
        return [row for explainer in self._explainers for row in explainer()]

    def stats(self) -> Stats:
        """Count the states, bytes and cache hits of all of its matchers."""
        store, steps = self._store, self._steps
        states = {*store.tables[STATES].copy().values(), *store.tables[RESUMED].copy().values()}
        return Stats(len(states), store.nbytes, steps.hits, steps.misses, store.times_emptied)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(compile, limits=self._store.limits), (self.constraint, self.vocabulary)


def _learn_style(vocabulary: engine.Vocabulary) -> CallStyle:
    from enforcer.constraints.tool_styles import ToolStyle

    return ToolStyle.from_tokenizer(vocabulary)


def compile(constraint: Any, vocabulary: Vocabulary, *, limits: Limits | None = None) -> CompiledConstraint:
    """Check a constraint and prepare it for a vocabulary. Recent results are cached, and threads may call it.

    Args:
        constraint: A `Constraint`, or a schema or type as `JsonSchema` takes it.
        limits: On its memory and work; `Limits()` by default.

    Raises:
        ConstraintError: It is malformed, unsatisfiable or past a limit, or the vocabulary cannot spell it.

    >>> import enforcer
    >>> vocabulary = enforcer.Vocabulary([b"y", b"es", b"e", b"s", None], eos_token_ids=[4])
    >>> matcher = compile(enforcer.Choice(["yes"]), vocabulary).matcher()
    >>> matcher.advance(1), matcher.advance(0), matcher.advance(1), matcher.can_end
    (False, True, True, True)
    """
    if not isinstance(vocabulary, Vocabulary):
        raise TypeError(f"expected a Vocabulary, not {type(vocabulary).__name__}: use Vocabulary.from_tokenizer")
    limits = _DEFAULT_LIMITS if limits is None else limits
    if not isinstance(limits, Limits):
        raise TypeError(f"limits must be an enforcer.Limits, not {type(limits).__name__}")
    checked = as_constraint(constraint)
    key: Any = (type(checked), checked._key, limits.memory, limits.work)  # hashed without a call to Python
    found: CompiledConstraint = vocabulary._recent.get(
        key, lambda: CompiledConstraint(checked, vocabulary, limits=limits)
    )
    return found


def compile_for_bytes(constraint: Constraint, limits: Limits | None = None) -> CompiledConstraint:
    """Compile where there is no tokenizer: each token is the byte of its own number."""
    return compile(constraint, single_bytes(), limits=limits)
