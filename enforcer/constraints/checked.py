"""A constraint with a check of the user's own, which steers the generation loop."""

import inspect
from collections.abc import Callable
from typing import Any

from enforcer.constraints.base import Build, Constraint
from enforcer.constraints.json_schema import as_constraint
from enforcer.constraints.places import Places
from enforcer.engine.budget.endings import Finishable
from enforcer.engine.errors import ConstraintError, Refusal
from enforcer.languages.describe.description import Description


class Checked(Constraint):
    """An output that satisfies a constraint, and whose parsed value passes a check.

    No mask can enforce a check, so only `generate` and `stream` take one, as the outermost constraint.

    Args:
        check: Refuses a value by returning False or by raising ValueError. A `Refusal` can say where the fault lies.
        attempts: The most outputs that are checked.
    """

    def __init__(self, constraint: Any, check: Callable[[Any], object], *, attempts: int = 32) -> None:
        if not callable(check):
            raise ConstraintError(f"check must be a function of the value, not {type(check).__name__}")
        if type(attempts) is not int or attempts < 1:
            raise ConstraintError(f"attempts must be a whole number from 1 up, not {attempts!r}")
        inner = as_constraint(constraint)
        self.constraint: Constraint = inner.constraint if isinstance(inner, Checked) else inner
        self._checks: tuple[Any, ...] = (*inner._checks, check) if isinstance(inner, Checked) else (check,)
        self.attempts, self._key = attempts, (self.constraint, tuple(map(id, self._checks)), attempts)

    def __repr__(self) -> str:
        return f"Checked({self.constraint!r}, ...)"

    def check(self, value: Any) -> None:
        """Raise ValueError if a value is refused."""
        for check in self._checks:
            verdict = check(value)
            if inspect.iscoroutine(verdict) or inspect.isgenerator(verdict):
                verdict.close()
                raise TypeError(f"the check returned a {type(verdict).__name__} and did not run: give a plain function")
            # NumPy's False is no `bool`, and a function that only raises returns None.
            if verdict is not None and not verdict:
                raise Refusal(f"the check refused {value!r:.200}")

    def parse(self, text: str) -> Any:
        """The value of a finished output. Raises ValueError if it is refused."""
        self.check(value := self.constraint.parse(text))
        return value

    def places(self, text: str) -> Places:
        return self.constraint.places(text)

    def quotes(self, text: str) -> dict[str, tuple[int, int]]:
        return self.constraint.quotes(text)

    def _description(self, room: int) -> Description:
        return self.constraint._description(room)

    def _rule(self, build: Build) -> Finishable:
        raise ConstraintError(
            "a mask cannot enforce a Checked: give it to `generate` or `stream`, as the outermost constraint"
        )
