"""Compiles the few loops that Python cannot run fast enough."""

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]

INT = types.int64
INTS = types.Array(types.int32, 1, "C")
FROZEN_INTS = types.Array(types.int32, 1, "C", readonly=True)
TABLE = types.Array(types.int32, 2, "C")
LONGS = types.Array(types.int64, 1, "C")
LONG_TABLE = types.Array(types.int64, 2, "C")
BYTES = types.Bytes(types.uint8, 1, "C", readonly=True)
_numba: Any = numba  # its stubs lack some of what is used here
_njit = _numba.njit
_QUICKLY: Any = {"_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True}


class _KernelCache(FunctionCache):
    """numba's own cache sets up the whole compiler before it loads anything, which a compiled kernel never needs."""

    def load_overload(self: Any, sig: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(*arguments: Any, unlocked: bool = False) -> Callable[[Function], Function]:
    """Compile for these argument types when the module is imported. One that is unlocked lets other threads run.

    Nothing checks the types in a call, which would cost more than most loops: pass only what the engine has made or
    checked. A kernel allocates nothing, so it needs no reference counts. Slices, lists, `min` and `max` each add a
    good part of a second to the first import on a machine.
    """

    def decorate(function: Function) -> Function:
        if _numba.config.DISABLE_JIT:
            return function
        try:
            dispatcher = _njit(nogil=unlocked, **_QUICKLY)(function)
            dispatcher._cache = _KernelCache(function)  # type: ignore[no-untyped-call]
            return cast(Function, dispatcher.compile(arguments))
        except (RuntimeError, OSError):  # nowhere to write numba's cache
            return cast(Function, _njit(nogil=unlocked, **_QUICKLY)(function).compile(arguments))

    return decorate


def deferred(*arguments: Any, unlocked: bool = False) -> Callable[[Function], Function]:
    """A kernel that few programs need, compiled when it is first called."""

    def decorate(function: Function) -> Function:
        compiled = functools.cache(lambda: kernel(*arguments, unlocked=unlocked)(function))
        return cast(Function, lambda *values: compiled()(*values))

    return decorate


def inlined(function: Function) -> Function:
    """Leave a function as Python, and let kernels call it too. It is compiled anew for each type of integer."""
    return register_jitable(forceinline=True, **_QUICKLY)(function)


def helper(function: Function) -> Function:
    """A function for kernels alone. It is compiled once however many call it, and the compiler may inline it."""
    return cast(Function, _njit(forceinline=False, no_cpython_wrapper=True, **_QUICKLY)(function))


def _address(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return _numba.types.CPointer(array.dtype)(array), build


# In a kernel, an array as a bare pointer: it is one argument where an array is seven, and no index is tested for its
# sign, which halves the code to compile.
cells: Any = np.ravel if _numba.config.DISABLE_JIT else intrinsic(_address)


def _line(_: Any, table: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        return builder.gep(array.data, [builder.mul(values[1], builder.extract_value(array.shape, 1))])

    return _numba.types.CPointer(table.dtype)(table, INT), build


# In a kernel, one row of a table as a bare pointer.
line: Any = operator.getitem if _numba.config.DISABLE_JIT else intrinsic(_line)


def _cast(dtype: Any) -> Any:
    def as_pointer(_: Any, data: Any) -> Any:
        kind = _numba.types.CPointer(_numba.from_dtype(dtype))

        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = context.make_array(data)(context, builder, values[0]).data
            return builder.bitcast(address, context.get_value_type(kind))

        return kind(data), build

    return (lambda data: memoryview(data).cast(dtype.char)) if _numba.config.DISABLE_JIT else intrinsic(as_pointer)


# In a kernel, a byte string as a bare pointer to bytes, or to the int32s that are packed in it.
bytes_in, ints_in = _cast(np.dtype(np.uint8)), _cast(np.dtype(np.int32))


def _pointer(_: Any, address: Any) -> Any:
    kind = _numba.types.CPointer(types.int32)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(address), build


def _python_pointer(address: int) -> Any:
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_int32))


# In a kernel, the int32 cells at an address that the caller keeps alive.
at_address: Any = _python_pointer if _numba.config.DISABLE_JIT else intrinsic(_pointer)
