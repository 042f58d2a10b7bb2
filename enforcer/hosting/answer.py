"""A finished output."""

from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Answer(Generic[T]):
    """What `Follower.answer` and each host's `generate(..., details=True)` return."""

    value: T
    """The parsed output."""
    text: str
    """The exact text that the model wrote."""
    was_cut_short: bool
    """Whether the token budget removed a choice. The output is valid either way."""
