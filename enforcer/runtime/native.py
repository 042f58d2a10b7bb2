"""Compiles the few loops that Python cannot run fast enough."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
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


def kernel(*arguments: Any, allocates: bool = True, unlocked: bool = False) -> Callable[[Function], Function]:
    """Compile for these argument types at import, so that no request waits for the compiler.

    A kernel that allocates nothing needs no reference counts, which would cost more than its loop. One that is
    unlocked lets other threads run meanwhile.
    """

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, _njit([arguments], cache=True, _nrt=allocates, nogil=unlocked)(function))
        except (RuntimeError, OSError):  # nowhere to write numba's cache
            return cast(Function, _njit([arguments], _nrt=allocates, nogil=unlocked)(function))

    return decorate


def unchecked(function: Function) -> Function:
    """A kernel without numba's check of its arguments' types, which costs more than a short loop.

    Only for arguments that the engine has made or checked itself.
    """
    compiled: Any = function
    return compiled.get_overload(compiled.signatures[0]) if hasattr(compiled, "signatures") else function


def inlined(function: Function) -> Function:
    """Leave a function as Python, and let kernels call it too."""
    return register_jitable(_nrt=False, forceinline=True)(function)


def helper(function: Function) -> Function:
    """A function for kernels alone. It is compiled once however many call it, and the compiler may inline it."""
    return cast(
        Function, _njit(_nrt=False, forceinline=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
    )


def _address(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return _numba.types.CPointer(array.dtype)(array), build


# In a kernel, an array as a bare pointer: it is one argument where an array is seven, and no index is tested for its
# sign, which halves the code to compile.
cells: Any = np.asarray if _numba.config.DISABLE_JIT else intrinsic(_address)


def _pointer(_: Any, address: Any) -> Any:
    kind = _numba.types.CPointer(types.int32)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(address), build


def _python_pointer(address: int) -> Any:
    return ctypes.cast(int(address), ctypes.POINTER(ctypes.c_int32))


# In a kernel, the int32 cells at an address that the caller keeps alive.
at_address: Any = _python_pointer if _numba.config.DISABLE_JIT else intrinsic(_pointer)
