"""One compilation, mask or step. Code that is not given one can build nothing."""

# mypyc: machine

from types import TracebackType
from typing import Any, Final, final

from enforcer.engine.errors import ConstraintError
from enforcer.engine.runtime.stores import ConstraintStore

_DEEPEST: Final = 1000  # as Python's own limit


@final
class Operation:
    """Meters the work, and leads to the tables of the constraint (`own`) and of its vocabulary (`shared`)."""

    def __init__(self, store: ConstraintStore) -> None:
        shared = store.shared
        if store.nbytes > store.limit or shared.nbytes > shared.limit or store.generation != shared.times_emptied:
            store.make_room()
        self.store = store
        self.own = store.tables
        self.shared = shared.tables
        self.work_left = store.work
        self.room = store.room
        self.depth = 0
        self.has_read_text = False  # its result then holds for this output alone
        self.scratch: Any = None  # the state of a search that calls itself through other code

    def __enter__(self) -> "Operation":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if kind is RecursionError:
            raise too_deep() from None

    def descend(self) -> None:
        """Count one level of a recursion, until `ascend`. Compiled code that overflows the stack ends the process."""
        self.depth += 1
        if self.depth > _DEEPEST:
            raise too_deep()

    def ascend(self) -> None:
        self.depth -= 1

    def hold(self, nbytes: int, is_shared: bool) -> None:
        """Count the bytes of something that the vocabulary, or else the constraint, has kept."""
        if is_shared:
            self.store.shared.nbytes += nbytes
        else:
            self.store.nbytes += nbytes
        self.room -= nbytes
        if self.room < 0:
            self.spend(0)

    def spend(self, work: int) -> None:
        self.work_left -= work
        if self.work_left < 0 or self.room < 0:
            name = "work" if self.work_left < 0 else "memory"
            raise ConstraintError(
                f"the constraint is too complex: one step went past the limit on {name}, "
                f"which enforcer.Limits({name}=...) sets"
            )


def too_deep() -> ConstraintError:
    return ConstraintError("the constraint is nested too deeply")
