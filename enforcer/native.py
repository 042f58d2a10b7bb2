"""Compiles the few loops that Python cannot run fast enough."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Ints = NDArray[np.int32]

INT = types.int64
INTS = types.Array(types.int32, 1, "C")
FROZEN_INTS = types.Array(types.int32, 1, "C", readonly=True)
TABLE = types.Array(types.int32, 2, "C")
BYTES = numba.typeof(b"")


def kernel(*arguments: Any) -> Callable[[Function], Function]:
    """Compile for these argument types at import, so that no request waits for the compiler."""

    def decorate(function: Function) -> Function:
        try:
            return cast(Function, numba.njit([arguments], cache=True)(function))
        except (RuntimeError, OSError):  # nowhere to write numba's cache
            return cast(Function, numba.njit([arguments])(function))

    return decorate


def inlined(function: Function) -> Function:
    """Leave a function as Python, and let kernels call it too."""
    return cast(Function, register_jitable(_nrt=False)(function))
