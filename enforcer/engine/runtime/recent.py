"""The compiled constraints that a vocabulary keeps for reuse.

Most are asked for once, and each one that is kept lengthens the garbage collector's pauses. So only a few new
ones are kept, and many more of those that have been asked for again; and one keeps its tables only once it has been
found here. Threads share this without a lock: it loops only over copies, and a race costs one more compilation.
"""

# mypyc: machine

from collections.abc import Callable, Hashable
from typing import Final, Generic, Protocol, TypeVar

from enforcer.engine.runtime.stores import ConstraintStore, Store

_QUICK_TO_REBUILD: Final = 4 << 20  # bytes
_MEASURED_PER_CALL: Final = 8  # of the reused entries, on average, while they are far from the limit
MOST_NEW, MOST_REUSED, MOST_REMEMBERED = 4, 128, 4096


class Owner(Protocol):
    _store: ConstraintStore


Entry = TypeVar("Entry", bound=Owner)


class Recent(Generic[Entry]):
    def __init__(self, shared: Store) -> None:
        self._shared, self._times_emptied = shared, 0
        self._new: dict[Hashable, Entry] = {}
        self._reused: dict[Hashable, Entry] = {}
        self._seen: tuple[set[int], set[int]] = set(), set()  # hashes, which outlive their entries; and older ones
        self._latest: Entry | None = None  # the last one built, unless it has been asked for again
        self._reused_bytes, self._calls_since = 0, 0  # when they were last measured

    def get(self, key: Hashable, build: Callable[[], Entry]) -> Entry:
        if self._times_emptied != self._shared.times_emptied:  # their masks hold on to what it has let go of
            self._times_emptied, self._new, self._reused = self._shared.times_emptied, {}, {}
        mark, (seen, older) = hash(key), self._seen
        table = self._reused if mark in seen or mark in older else self._new
        found = self._reused.get(key) or self._new.get(key)
        if found is None:
            latest, self._latest = self._latest, None
            if latest is not None and _size(latest) < _QUICK_TO_REBUILD:
                latest._store.empty()
            self._latest = found = build()
        elif found is self._latest:
            self._latest = None
        found = self._reused.pop(key, None) or self._new.pop(key, found)
        table[key] = found
        seen.add(mark)
        if len(seen) > MOST_REMEMBERED:
            self._seen = set(), seen
        self._trim(found)
        return found

    def _trim(self, kept: Entry) -> None:
        room, new_bytes = self._shared.limit // 2, _total(self._new)
        self._calls_since += 1
        is_due = self._calls_since * _MEASURED_PER_CALL >= len(self._reused)
        if is_due or 2 * (new_bytes + self._reused_bytes + _size(kept)) > room:
            self._reused_bytes, self._calls_since = _total(self._reused), 0
        excess = new_bytes + self._reused_bytes - room
        for table, most in ((self._new, MOST_NEW), (self._reused, MOST_REUSED)):
            for key, entry in table.copy().items() if len(table) > most or excess > 0 else ():
                if entry is not kept and (len(table) > most or excess > 0):
                    excess -= _size(table.pop(key, entry))


def _size(entry: Owner) -> int:
    store = entry._store
    return store.nbytes + store.fixed


def _total(table: dict[Hashable, Entry]) -> int:
    return sum([_size(entry) for entry in list(table.values())])
