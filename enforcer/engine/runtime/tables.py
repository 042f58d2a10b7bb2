"""Tables of results that could be worked out again.

A `Table` is a declaration and holds nothing: it gives the types of its entries, their owner, and how to measure one.
The entries are in the owner's store, and are reached through an operation. Threads may race to make the same entry.
The first to store it wins and the others take that one, so keys and values never change once they are stored.
"""

# mypyc: machine

import itertools
from collections.abc import Callable
from sys import getsizeof
from typing import Any, Final, Generic, TypeVar, cast, final

from enforcer.engine.runtime.operation import Operation

Key = TypeVar("Key")
Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])
# An entry's bytes beyond its slot: the same for all, or from its key and value. `footprint` of both by default.
Size = int | Callable[[Key, Value], int]

_SLOT_BYTES: Final = 120  # in a dict, with a short tuple as the key
_MISSING: Final = object()
_SHARED_SLOTS: Final = itertools.count()
_OWN_SLOTS: Final = itertools.count()


def footprint(*parts: object) -> int:
    """Count bytes, with all that is in built-in containers. Any other object counts what its `__sizeof__` says."""
    total = sum(map(getsizeof, parts))
    for part in parts:
        if isinstance(part, (tuple, list, frozenset, dict)):
            total += footprint(*part, *part.values()) if isinstance(part, dict) else footprint(*part)
    return total


@final
class Table(Generic[Key, Value]):
    def __init__(self, size: Size[Key, Value] = footprint, *, is_shared: bool) -> None:
        self.is_shared = is_shared  # the vocabulary owns it, and not one compiled constraint
        self.slot = next(_SHARED_SLOTS if is_shared else _OWN_SLOTS)
        self._bytes = _SLOT_BYTES + size if isinstance(size, int) else _SLOT_BYTES
        self._measure: Callable[[Key, Value], int] | None = None if isinstance(size, int) else size

    def entries(self, op: Operation) -> dict[Key, Value]:
        """The table's entries, for reading."""
        return (op.shared if self.is_shared else op.own).at(self.slot)

    def get(self, op: Operation, key: Key) -> Value | None:
        return self.entries(op).get(key)

    def keep(self, op: Operation, key: Key, value: Value) -> Value:
        """Store an entry, and return the value that the table then has."""
        return self.keep_sized(op, key, value, 0 if self._measure is None else self._measure(key, value))

    def keep_sized(self, op: Operation, key: Key, value: Value, size: int) -> Value:
        """Store an entry whose size the caller knows, which saves a call."""
        found = self.entries(op).setdefault(key, value)
        if found is value:
            op.hold(self._bytes + size, self.is_shared)
        return found


@final
class OwnedTable(Generic[Key, Value]):
    """A table about objects that either owner may have. It is `remembered` written out, for the busiest methods."""

    def __init__(self, size: Size[Key, Value] = footprint) -> None:
        self._shared, self._own = Table(size, is_shared=True), Table(size, is_shared=False)

    def of(self, is_shared: bool) -> Table[Key, Value]:
        return self._shared if is_shared else self._own


def shared(size: Size[Any, Any] = footprint) -> Callable[[Function], Function]:
    """Remember a function of `(op, *key)` in a table of the vocabulary. A lone argument is itself the key."""
    table = Table(size, is_shared=True)

    def decorate(function: Function) -> Function:
        def recall(op: Operation, *arguments: Any) -> Any:
            key = arguments[0] if len(arguments) == 1 else arguments
            found = table.entries(op).get(key, _MISSING)
            return _work_out(op, table, key, function, (op, *arguments)) if found is _MISSING else found

        return cast(Function, recall)

    return decorate


def remembered(size: Size[Any, Any] = footprint) -> Callable[[Function], Function]:
    """Remember a method of `(self, op, *more)` in a table of the object's owner, which its `is_shared` tells."""
    tables = OwnedTable(size)

    def decorate(method: Function) -> Function:
        def recall(self: Any, op: Operation, *more: Any) -> Any:
            table, key = tables.of(self.is_shared), (self,) + more if more else self  # noqa: RUF005
            found = table.entries(op).get(key, _MISSING)
            return _work_out(op, table, key, method, (self, op, *more)) if found is _MISSING else found

        return cast(Function, recall)

    return decorate


def _work_out(op: Operation, table: Table[Any, Any], key: Any, function: Any, arguments: tuple[Any, ...]) -> Any:
    op.descend()
    try:
        return table.keep(op, key, function(*arguments))
    finally:
        op.ascend()
