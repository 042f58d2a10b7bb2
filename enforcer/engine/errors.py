"""The errors that callers catch."""

from collections.abc import Sequence
from typing import Any


class ConstraintError(ValueError):
    """A constraint is malformed, unsatisfiable, past a limit, or cannot be spelled or finished as asked."""


class VocabularyError(ValueError):
    """A tokenizer's tokens cannot be read as exact bytes."""


class CutShort(RuntimeError):
    """The token budget overrode the model, so part of a valid output is not the model's own.

    `answer` is that output, as an `Answer`. For a list of prompts it is the first such, and `answers` holds them all.
    """

    def __init__(self, message: str, answer: Any, answers: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.answer, self.answers = answer, list(answers) or [answer]

    def __reduce__(self) -> tuple[Any, ...]:
        return CutShort, (str(self), self.answer, self.answers)
