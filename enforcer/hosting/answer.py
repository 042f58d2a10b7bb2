"""A finished output."""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

T = TypeVar("T")
Cause = Literal["budget", "loop", "constraint", "check"]


@dataclass(frozen=True, kw_only=True)
class Answer(Generic[T]):
    """An output's value, with a report on how it came about. Two are equal if their values and texts are."""

    value: T
    """The parsed output."""
    text: str
    """The exact text that the model wrote."""
    reasoning: str | None = field(default=None, compare=False, repr=False)
    """What a model whose chat template has it think wrote before `text`, without the markers."""
    is_complete: bool = field(default=True, compare=False, repr=False)
    """False in the middle of a stream; or if the host cut the output off, in a call that gives many answers."""
    error: Exception | None = field(default=None, compare=False, repr=False)
    """In such a call, why `value` is None: the output is not complete, or its type's own validator refused it."""
    overrides: dict[str, Cause] | None = field(default=None, compare=False, repr=False)
    """By JSON Pointer, where the model's own pick was taken away, and by what. None if nobody looked."""
    wanted: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """By JSON Pointer, what the model began to write where the constraint or a check overrode it."""
    probabilities: dict[str, float] | None = field(default=None, compare=False, repr=False)
    """By JSON Pointer, the chance that the model means each field as it is. Or None."""
    quotes: dict[str, tuple[int, int]] = field(default_factory=dict, compare=False, repr=False)
    """By JSON Pointer, where each quoted string stands in its source."""
