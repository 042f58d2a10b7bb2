"""Bounds on memory and on work, and the one lock behind which every table is built.

Everything that the engine remembers can be computed again, so eviction is simple: a pool counts the
bytes put into its tables and empties them all when it is full. That happens only between operations,
never inside one. What one operation adds to the pools is also the measure of its work.
"""

import os
import threading
from types import TracebackType
from typing import Any, TypeVar

from enforcer.errors import ConstraintError

Key = TypeVar("Key")
Value = TypeVar("Value")

SHARED_BYTES = 192 << 20
WORK_BYTES = 128 << 20

LOCK = threading.RLock()


class _Operation:
    """Entered around anything that builds tables. Reading a finished entry needs no lock."""

    __slots__ = ("depth", "work")

    def __init__(self) -> None:
        self.depth = 0
        self.work = 0

    def __enter__(self) -> None:
        LOCK.acquire()
        if not self.depth:
            self.work = 0
            if SHARED.used > SHARED.limit:
                SHARED.empty()
        self.depth += 1

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.depth -= 1
        LOCK.release()
        if kind is RecursionError:
            raise too_deep() from None


def too_deep() -> ConstraintError:
    return ConstraintError("the constraint is nested too deeply")


def spend(size: int) -> None:
    """Count work towards the limit of the running operation."""
    OPERATION.work += size
    if OPERATION.work > WORK_BYTES:
        raise ConstraintError("the constraint is too complex: one step went past the limit on work")


class Pool:
    """Tables that share one bound in bytes."""

    __slots__ = ("fixed", "limit", "standing", "tables", "used")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self.fixed = 0  # bytes that its owner holds and cannot evict
        self.tables: list[dict[Any, Any]] = []  # those that are not empty
        self.standing: list[dict[Any, Any]] = []  # those that their owner fills, and charges for, without `keep`

    def keep(self, table: dict[Key, Value], key: Key, value: Value, size: int) -> Value:
        """Store `value`, which takes about `size` bytes with its key, and return it."""
        if not table:
            self.tables.append(table)
        table[key] = value
        self.used += size
        OPERATION.work += size
        if OPERATION.work > WORK_BYTES:
            spend(0)
        return value

    def size(self) -> int:
        return self.used + self.fixed

    def begin(self) -> None:
        """Enter an operation without the cost of `with OPERATION`, and empty this pool too if it is full.

        The caller holds LOCK, starts no operation inside this one, and turns a RecursionError into `too_deep()`.
        """
        if not OPERATION.depth:
            OPERATION.work = 0
            if SHARED.used > SHARED.limit:
                SHARED.empty()
        if self.used > self.limit:
            self.empty()

    def empty(self) -> None:
        tables, self.tables, self.used = self.tables, [], 0
        for table in tables + self.standing:
            table.clear()


OPERATION = _Operation()
SHARED = Pool(SHARED_BYTES)

if hasattr(os, "register_at_fork"):  # a child must not inherit half-built tables, or a lock that nobody holds
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)
