"""The arrays that kernels index. Compiled, they are the typed memoryviews of `views.pxd`.

An array of records is a ctypes array, which Python can index too, and which a kernel sees as C structs. Reading a
record gives a copy when compiled and a reference when interpreted, so write only through the array.
"""

import ctypes
import itertools
import struct
from collections.abc import Iterable
from typing import Annotated, Any, Protocol, TypeVar, cast, dataclass_transform, get_args, overload

import numpy as np

Record = TypeVar("Record")
Long = Annotated[int, ctypes.c_int64]
Bits = Annotated[int, ctypes.c_uint64]


class ByteView(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> int: ...


class ConstIntView(Protocol):
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: int, /) -> int: ...
    @overload
    def __getitem__(self, index: slice, /) -> Any: ...


class IntView(ConstIntView, Protocol):
    def __setitem__(self, index: Any, value: Any, /) -> None: ...


class IntTable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: Any, /) -> Any: ...
    def __setitem__(self, index: Any, value: Any, /) -> None: ...


ConstIntTable = IntTable
LongTable = IntTable
LongView = IntView
ShortView = IntView
Scores = IntView  # compiled, of either width


class Records(Protocol[Record]):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Record: ...
    def __setitem__(self, index: int, value: Record, /) -> None: ...


@dataclass_transform()
def record(cls: type[Record]) -> type[Record]:
    """Make a struct of a class's fields. An `int` has 32 bits; wider fields come first, and there is no padding."""
    fields = [
        (name, ctypes.c_int32 if kind is int else get_args(kind)[1]) for name, kind in cls.__annotations__.items()
    ]
    return cast(type[Record], type(cls.__name__, (ctypes.Structure,), {"_fields_": fields, "__doc__": cls.__doc__}))


def as_records(kind: Any, array: Any) -> Any:
    """View a contiguous NumPy array as records."""
    return (kind * (array.nbytes // ctypes.sizeof(kind))).from_buffer(array)


def new_records(kind: Any, count: int, old: Any = b"") -> Any:
    """Allocate records, which start as a copy of `old` and are zero past it."""
    array, kept = np.zeros(count * ctypes.sizeof(kind), np.uint8), np.frombuffer(memoryview(old).tobytes(), np.uint8)
    array[: len(kept)] = kept
    return as_records(kind, array)


def records_of(kind: Any, rows: Iterable[tuple[int, ...]]) -> Any:
    """Make records of the values of their fields."""
    layout = struct.Struct("".join([field._type_ for _, field in kind._fields_]))
    return as_records(kind, np.frombuffer(bytearray().join(itertools.starmap(layout.pack, rows)), np.uint8))


def new_ints(count: int, old: Any = b"", kind: Any = np.int32) -> Any:
    """Allocate integers, which start as a copy of `old` and are zero past it."""
    array, kept = np.zeros(count, kind), np.frombuffer(memoryview(old).tobytes(), kind)
    array[: len(kept)] = kept
    return array.data
