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


class Refusal(ValueError):
    """A check refuses a value. Raise one to say where the fault lies.

    Args:
        pointer: The JSON Pointer of the field at fault.
        offset: The character at fault, in that field's string or else in the answer's text.
    """

    def __init__(self, message: str = "", *, pointer: str | None = None, offset: int | None = None) -> None:
        super().__init__(message)
        self.pointer, self.offset = pointer, offset
