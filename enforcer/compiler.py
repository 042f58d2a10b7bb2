"""Joins a constraint to a vocabulary, and remembers the recent results."""

import operator
import weakref
from typing import Any

from enforcer.automata.charsets import ANY, CharSet
from enforcer.caches import OPERATION, Pool
from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.json_schema import as_constraint
from enforcer.matching.budget import Budget
from enforcer.matching.budgeted_matcher import BudgetedMatcher
from enforcer.matching.machine import Machine
from enforcer.matching.matcher import Matcher
from enforcer.matching.steps import Steps
from enforcer.recent import Recent
from enforcer.schema.explain import Explanation
from enforcer.schema.spelling import Alphabet
from enforcer.vocabulary.vocabulary import Vocabulary

CONSTRAINT_BYTES = 48 << 20  # the states and masks of one compiled constraint


class CompiledConstraint:
    """A constraint for one vocabulary. Threads may share it; each output needs its own matcher."""

    def __init__(self, constraint: Constraint, vocabulary: Vocabulary) -> None:
        self.constraint, self.vocabulary = constraint, vocabulary
        self._pool = Pool(CONSTRAINT_BYTES)
        with OPERATION:
            alphabet, special_tokens = _writable(vocabulary)
            build = Build(alphabet, special_tokens, self._pool, vocabulary._index)
            machine = Machine(constraint._rule(build), vocabulary._index, self._pool)
        self._explainers = build.explainers
        self._steps, self._budget = Steps(machine, counts_tokens=bool(build.counting)), Budget(machine)

    def matcher(self, *, max_tokens: int | None = None) -> Matcher:
        """A matcher at the start of an output.

        Args:
            max_tokens: The output will be complete and valid within this many tokens, its end token included.

        Raises:
            ConstraintError: No valid output fits in `max_tokens`. The message gives the number needed.
        """
        if max_tokens is None:
            return Matcher(self._steps)
        matcher = BudgetedMatcher(self._steps, self._budget, operator.index(max_tokens))
        matcher.begin()
        return matcher

    def explain(self) -> list[Explanation]:
        """Each keyword of a JSON Schema, as enforced, narrowed (and how) or an annotation."""
        return [row for explainer in self._explainers for row in explainer()]

    def __reduce__(self) -> tuple[Any, ...]:
        return compile, (self.constraint, self.vocabulary)


_WRITABLE: weakref.WeakKeyDictionary[Vocabulary, tuple[Alphabet, dict[str, int]]] = weakref.WeakKeyDictionary()
_RECENT: Recent[CompiledConstraint] = Recent()


def _writable(vocabulary: Vocabulary) -> tuple[Alphabet, dict[str, int]]:
    """The characters and the special tokens that a constraint may ask for."""
    found = _WRITABLE.get(vocabulary)
    if found is None:
        index = vocabulary._index
        alphabet = Alphabet(CharSet.of_ranges(index.spellable) & ANY, index.has_backslash)
        found = _WRITABLE[vocabulary] = alphabet, {name: token for token, name in vocabulary._names.items()}
    return found


def compile(constraint: Any, vocabulary: Vocabulary) -> CompiledConstraint:
    """Check a constraint and prepare it for a vocabulary. Recent results are cached, and threads may call it.

    Args:
        constraint: A `Constraint`, or a schema or type as `JsonSchema` takes it.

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
    checked = as_constraint(constraint)
    key: tuple[Any, ...] = (type(checked), checked._key, vocabulary)  # quicker to hash than the constraint
    with OPERATION:
        return _RECENT.get(key, lambda: CompiledConstraint(checked, vocabulary))
