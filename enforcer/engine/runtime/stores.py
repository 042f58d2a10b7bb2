"""Where an owner's tables live: each vocabulary has a store, and so has each compiled constraint.

A store is emptied by replacing its tables, never by clearing them. An operation that is running on another thread
keeps the ones it began with, so no lock is needed.
"""

# mypyc: machine

import warnings
from typing import Any, Final, final

from enforcer.engine.runtime.limits import Limits

_SHARED_FACTOR: Final = 4
_OVERFLOWS_TO_WARN: Final = 3
_LEAST_ROOM: Final = 128 << 20  # bytes that one operation may add to tables, however small the limit on keeping them


@final
class Tables:
    """The entries of all of one owner's tables, each in the slot that its declaration was given."""

    def __init__(self) -> None:
        self.slots: list[dict[Any, Any] | None] = [None] * 64

    def at(self, slot: int) -> dict[Any, Any]:
        slots = self.slots
        if slot >= len(slots):
            slots += [None] * slot
        found = slots[slot]
        if found is None:
            found = slots[slot] = {}
        return found

    def __getitem__(self, table: Any) -> Any:
        return self.at(table.slot)


class Store:
    def __init__(self, limit: int = 0) -> None:
        self.limit = limit
        self.times_emptied = 0  # for being over the limit
        self.filled_by: object = None  # the mark of the constraint that last found it so
        self.nbytes, self.tables = 0, Tables()

    def empty(self) -> None:
        self.nbytes, self.tables = 0, Tables()


@final
class ConstraintStore(Store):
    def __init__(self, limits: Limits, shared: Store) -> None:
        super().__init__(limits.memory)
        self.limits, self.shared, self.generation, self._mark = limits, shared, shared.times_emptied, object()
        self.work, self.room = limits.work, max(limits.memory, _LEAST_ROOM)  # for one operation
        self.fixed = 0  # bytes of the constraint itself, which emptying does not free
        shared.limit = max(shared.limit, _SHARED_FACTOR * limits.memory)

    def make_room(self) -> None:
        """Empty what is full. These tables go when the vocabulary's do, since their masks hold on to its rows."""
        shared, is_full = self.shared, self.nbytes > self.limit
        if shared.nbytes > shared.limit:
            is_full = is_full or shared.filled_by is self._mark  # anyone may happen to be the last, but not twice
            shared.filled_by = self._mark
            shared.times_emptied += 1
            shared.empty()
        self.generation = shared.times_emptied
        self.empty()
        self.times_emptied += int(is_full)
        if is_full and self.times_emptied == _OVERFLOWS_TO_WARN:
            warnings.warn(
                f"a constraint keeps outgrowing its {self.limit / 2**20:.3g} MiB of tables, and has to work out its "
                "masks again: give it more with enforcer.Limits(memory=...)",
                RuntimeWarning,
                stacklevel=3,
            )
