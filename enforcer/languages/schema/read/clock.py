"""The time, for types such as `PastDate`. It moves by the minute, so that their compiled constraints can be shared."""

import time
from datetime import UTC, datetime


def minute() -> int:
    return int(time.time() // 60)


def surely_past() -> datetime:
    return datetime.fromtimestamp(60 * minute(), UTC)


def surely_future() -> datetime:
    """A moment that leaves an output at least a minute to be written."""
    return datetime.fromtimestamp(60 * (minute() + 2), UTC)
