"""One compilation, mask or step. Code that is not given one can build nothing."""

from types import TracebackType
from typing import Any, TypeVar

from enforcer.errors import ConstraintError
from enforcer.runtime.stores import ConstraintStore

Scratch = TypeVar("Scratch")

_LEAST_ROOM = 128 << 20  # bytes that one operation may add to tables, however small the limit on keeping them


class Operation:
    """Meters the work, and leads to the tables of the constraint (`own`) and of its vocabulary (`shared`)."""

    __slots__ = ("_borrowed", "has_read_text", "own", "room", "shared", "store", "work_left")

    def __init__(self, store: ConstraintStore) -> None:
        shared = store.shared
        if shared.nbytes > shared.limit:
            shared.overflow()
        if store.nbytes > store.limit:
            store.overflow()
        self.store, self.own, self.shared = store, store.tables, shared.tables
        self.work_left = store.limits.work
        self.room = store.limit if store.limit > _LEAST_ROOM else _LEAST_ROOM
        self.has_read_text = False  # its result then holds for this output alone
        self._borrowed: dict[type, Any] = {}

    def __enter__(self) -> "Operation":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        for scratch in self._borrowed:
            self.shared[scratch][id(self._borrowed[scratch])] = self._borrowed[scratch]
        if kind is RecursionError:
            raise ConstraintError("the constraint is nested too deeply") from None

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0 or self.room < 0:
            name = "work" if self.work_left < 0 else "memory"
            raise ConstraintError(
                f"the constraint is too complex: one step went past the limit on {name}, "
                f"which enforcer.Limits({name}=...) sets"
            )

    def borrow(self, kind: type[Scratch]) -> Scratch:
        """Mutable scratch space that is this operation's alone until it ends, when the vocabulary keeps it as spare."""
        if kind not in self._borrowed:
            try:
                self._borrowed[kind] = self.shared[kind].popitem()[1]
            except KeyError:
                self._borrowed[kind] = kind()
        found: Scratch = self._borrowed[kind]
        return found
