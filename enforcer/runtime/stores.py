"""Where an owner's tables live: each vocabulary has a store, and so has each compiled constraint.

A store is emptied by replacing its tables, never by clearing them. An operation that is running on another thread
keeps the ones it began with, so no lock is needed.
"""

import warnings
from collections import defaultdict
from typing import Any

from enforcer.runtime.limits import Limits

_SHARED_FACTOR = 4
_OVERFLOWS_TO_WARN = 3
_LEAST_ROOM = 128 << 20  # bytes that one operation may add to tables, however small the limit on keeping them


class Store:
    def __init__(self, limit: int = 0) -> None:
        self.limit = limit
        self.times_emptied = 0  # for being over the limit
        self.empty()

    def empty(self) -> None:
        self.nbytes = 0
        self.tables: Any = defaultdict(dict)  # the entries of each table

    def overflow(self) -> None:
        self.times_emptied += 1
        self.empty()


class ConstraintStore(Store):
    def __init__(self, limits: Limits, shared: Store) -> None:
        super().__init__(limits.memory)
        self.limits, self.shared = limits, shared
        self.work, self.room = limits.work, max(limits.memory, _LEAST_ROOM)  # for one operation
        self.fixed = 0  # bytes of the constraint itself, which emptying does not free
        shared.limit = max(shared.limit, _SHARED_FACTOR * limits.memory)

    def overflow(self) -> None:
        super().overflow()
        if self.times_emptied == _OVERFLOWS_TO_WARN:
            warnings.warn(
                f"a constraint keeps outgrowing its {self.limit / 2**20:.3g} MiB of tables, and has to work out its "
                "masks again: give it more with enforcer.Limits(memory=...)",
                RuntimeWarning,
                stacklevel=2,
            )
