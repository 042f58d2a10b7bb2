"""Tables of results that could be worked out again.

A `Table` is a declaration and holds nothing: it gives the types of its entries, their owner, and how to measure one.
The entries are in the owner's store, and are reached through an operation. Threads may race to make the same entry.
The first to store it wins and the others take that one, so keys and values never change once they are stored.
"""

import functools
from collections.abc import Callable
from sys import getsizeof
from typing import Any, Generic, Protocol, TypeVar, cast

from enforcer.engine.runtime.operation import Operation

Key = TypeVar("Key")
Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])
# An entry's bytes beyond its slot: the same for all, or from its key and value. `footprint` of both by default.
Size = int | Callable[[Key, Value], int]

_SLOT_BYTES = 120  # in a dict, with a short tuple as the key
_MISSING = object()
# A tuple for each key would make the garbage collector run more often, and for longer. So the busiest tables are keyed
# by `serial + SPREAD * number`. It is far above any serial, and odd, which spreads the keys over a dict's slots.
SPREAD = 0x9E3779B97F4B


def footprint(*parts: object) -> int:
    """Count bytes, with all that is in built-in containers. Any other object counts what its `__sizeof__` says."""
    total = sum(map(getsizeof, parts))
    for part in parts:
        if isinstance(part, (tuple, list, frozenset, dict)):
            total += footprint(*part, *part.values()) if isinstance(part, dict) else footprint(*part)
    return total


class Table(Generic[Key, Value]):
    __slots__ = ("_bytes", "_measure", "is_shared")

    def __init__(self, size: Size[Key, Value] = footprint, *, is_shared: bool) -> None:
        self.is_shared = is_shared  # the vocabulary owns it, and not one compiled constraint
        self._bytes = _SLOT_BYTES + size if isinstance(size, int) else _SLOT_BYTES
        self._measure: Callable[[Key, Value], int] | None = size if callable(size) else None

    def entries(self, op: Operation) -> dict[Key, Value]:
        """The table's entries, for reading."""
        found: dict[Key, Value] = (op.shared if self.is_shared else op.own)[self]
        return found

    def keep(self, op: Operation, key: Key, value: Value) -> Value:
        """Store an entry, and return the value that the table then has."""
        size = self._bytes if self._measure is None else self._bytes + self._measure(key, value)
        op.room -= size
        if op.room < 0:
            op.spend(0)
        if self.is_shared:
            op.store.shared.nbytes += size
            value = op.shared[self].setdefault(key, value)
        else:
            op.store.nbytes += size
            value = op.own[self].setdefault(key, value)
        return value


class Sized(Protocol):
    nbytes: int  # with its slot in a table


SizedValue = TypeVar("SizedValue", bound=Sized)


class StepTable(Table[Key, SizedValue]):
    """A constraint's table that most steps add to. Its values know their size, which saves a call."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(0, is_shared=False)

    def keep(self, op: Operation, key: Key, value: SizedValue) -> SizedValue:
        op.room -= value.nbytes
        op.work_left -= 10
        if op.room < 0 or op.work_left < 0:
            op.spend(0)
        op.store.nbytes += value.nbytes
        kept: SizedValue = op.own[self].setdefault(key, value)
        return kept


def shared(size: Size[Any, Any] = footprint) -> Callable[[Function], Function]:
    """Remember a function of `(op, *key)` in a table of the vocabulary. A lone argument is itself the key."""

    def decorate(function: Function) -> Function:
        table = Table(size, is_shared=True)

        def recall(op: Operation, *key: Any) -> Any:
            found = op.shared[table].get(key, _MISSING)
            return table.keep(op, key, function(op, *key)) if found is _MISSING else found

        def recall_one(op: Operation, key: Any) -> Any:
            found = op.shared[table].get(key, _MISSING)
            return table.keep(op, key, function(op, key)) if found is _MISSING else found

        return cast(Function, functools.wraps(function)(recall_one if function.__code__.co_argcount == 2 else recall))

    return decorate


def remembered(size: Size[Any, Any] = footprint) -> Callable[[Function], Function]:
    """Remember a method of `(self, op, *more)` in a table of the object's owner, which its `is_shared` tells."""

    def decorate(method: Function) -> Function:
        common, own = Table(size, is_shared=True), Table(size, is_shared=False)

        def recall(self: Any, op: Operation, *more: Any) -> Any:
            table, key = common if self.is_shared else own, (self, *more)
            found = (op.shared if self.is_shared else op.own)[table].get(key, _MISSING)
            return table.keep(op, key, method(self, op, *more)) if found is _MISSING else found

        def recall_one(self: Any, op: Operation) -> Any:
            found = (op.shared[common] if self.is_shared else op.own[own]).get(self, _MISSING)
            return (common if self.is_shared else own).keep(op, self, method(self, op)) if found is _MISSING else found

        def recall_two(self: Any, op: Operation, other: Any) -> Any:
            found = (op.shared[common] if self.is_shared else op.own[own]).get(key := (self, other), _MISSING)
            if found is _MISSING:
                return (common if self.is_shared else own).keep(op, key, method(self, op, other))
            return found

        quickest: Any = {2: recall_one, 3: recall_two}.get(method.__code__.co_argcount, recall)
        return cast(Function, functools.wraps(method)(quickest))

    return decorate
