"""Masking on the CPU: one numba pass that copies and masks together."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from enforcer_torch._values import BITS

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _jit(function: _Function) -> _Function:
    try:
        return cast(_Function, numba.njit(function, nogil=True, cache=True))
    except RuntimeError:  # Nowhere to write the cache, as in a read-only install.
        return cast(_Function, numba.njit(function, nogil=True))


@_jit
def _kernel(
    logits: NDArray[Any], masks: NDArray[np.int32], out: NDArray[Any], banned: int, lowest: int, last_resort: int
) -> None:
    rows, width = logits.shape
    for row in range(rows):
        source, mask, target = logits[row], masks[row], out[row]
        target[:] = banned
        stuck = True
        for index in range((width + 31) // 32):
            word = mask[index]
            if word == 0:
                continue
            # Unsigned indices spare numba's check for negative ones, which would stop the loop vectorising.
            first, count = np.uint64(32 * index), np.uint64(min(32, width - 32 * index))
            for bit in range(count):
                token = first + np.uint64(bit)
                score = source[token]
                target[token] = score if (word >> np.int64(bit)) & 1 else banned
            if stuck:
                for position in range(32 * index, min(32 * index + 32, width)):
                    if target[position] != banned and target[position] != lowest:
                        stuck = False
        if stuck:
            for position in range(width):
                if (mask[position >> 5] >> (position & 31)) & 1:
                    target[position] = last_resort


def apply(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    bits = BITS[logits.dtype]
    source = logits.contiguous().view(bits.dtype)
    out = torch.empty_like(source)
    _kernel(source.numpy(), masks, out.numpy(), bits.banned, bits.lowest, bits.last_resort)
    return out.view(logits.dtype)
