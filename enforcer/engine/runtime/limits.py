"""The bounds that users can set."""

import dataclasses
import operator


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """What a compiled constraint may use. Neither limit changes a mask.

    Args:
        memory: Bytes for its tables, which are emptied when they hold more, and refill on demand. The tables that
            a vocabulary's constraints share get four times the largest `memory` among them.
        work: For one compilation, mask, or token tried, past which it raises `ConstraintError`. The default is a few
            seconds.
    """

    memory: int = 48 << 20
    work: int = 15_000_000

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, bool) or not hasattr(value, "__index__"):
                raise TypeError(f"{name} must be a whole number, not {value!r}")
            if value < 0:
                raise ValueError(f"{name} must be 0 or more, not {value}")
            object.__setattr__(self, name, operator.index(value))
