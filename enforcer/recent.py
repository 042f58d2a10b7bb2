"""The compiled constraints that are kept for reuse.

Most are asked for once, and each one that is kept lengthens the garbage collector's pauses. So only a few new
ones are kept, mostly without their states, and many more of those that have been asked for again.
"""

from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar

from enforcer.caches import SHARED, Pool

RECENT_BYTES = 96 << 20
_QUICK_TO_REBUILD = 4 << 20  # bytes of tables
MOST_NEW, MOST_REUSED, MOST_REMEMBERED = 4, 128, 4096


class Pooled(Protocol):
    _pool: Pool


Entry = TypeVar("Entry", bound=Pooled)


class Recent(Generic[Entry]):
    def __init__(self) -> None:
        self._new: dict[Hashable, Entry] = {}
        self._reused: dict[Hashable, Entry] = {}
        self._seen: dict[int, None] = {}  # hashes, which outlive their entries
        self._latest: Hashable = None  # the key of the last new one, until its states are dropped

    def get(self, key: Hashable, build: Callable[[], Entry]) -> Entry:
        mark = hash(key)
        is_reused = mark in self._seen
        found = self._reused.pop(key, None) or self._new.pop(key, None)
        if found is None:
            self._drop_latest_states()
            found = build()
        self._seen[mark] = self._seen.pop(mark, None)
        if len(self._seen) > MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        # In the shared pool, because their masks hold on to its rows.
        SHARED.keep(self._reused if is_reused else self._new, key, found, 0)
        if not is_reused:
            self._latest = key
        self._trim(found)
        return found

    def _drop_latest_states(self) -> None:
        entry, self._latest = self._new.get(self._latest), None
        if entry is not None and entry._pool.size() < _QUICK_TO_REBUILD:
            entry._pool.empty()

    def _trim(self, kept: Entry) -> None:
        size = sum([entry._pool.size() for table in (self._new, self._reused) for entry in table.values()])
        for table, most in ((self._new, MOST_NEW), (self._reused, MOST_REUSED)):
            while table and (len(table) > most or size > RECENT_BYTES) and next(iter(table.values())) is not kept:
                pool = table.pop(next(iter(table)))._pool
                size -= pool.size()
                pool.empty()  # breaks the cycles through its tables, so that it is freed at once if nobody holds it
