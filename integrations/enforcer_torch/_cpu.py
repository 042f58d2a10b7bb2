"""Masking on the CPU: one numba pass that masks, and copies too if it must."""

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
def _is_stuck(scores: NDArray[Any], mask: NDArray[np.int32], banned: int, lowest: int) -> bool:
    for index in range((len(scores) + 31) // 32):
        if mask[index]:
            for position in range(32 * index, min(32 * index + 32, len(scores))):
                if scores[position] != banned and scores[position] != lowest:
                    return False
    return True


@_jit
def _revive(scores: NDArray[Any], mask: NDArray[np.int32], last_resort: int) -> None:
    for position in range(len(scores)):
        if (mask[position >> 5] >> (position & 31)) & 1:
            scores[position] = last_resort


@_jit
def _kernel(
    logits: NDArray[Any], masks: NDArray[np.int32], out: NDArray[Any], banned: int, lowest: int, last_resort: int
) -> None:
    rows, width = logits.shape
    for row in range(rows):
        source, mask, target = logits[row], masks[row], out[row]
        target[:] = banned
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
        if _is_stuck(target, mask, banned, lowest):
            _revive(target, mask, last_resort)


def apply(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    bits = BITS[logits.dtype]
    source = logits.contiguous().view(bits.dtype)
    out = torch.empty_like(source)
    _kernel(source.numpy(), masks, out.numpy(), bits.banned, bits.lowest, bits.last_resort)
    return out.view(logits.dtype)


@_jit
def _kernel_in_place(
    scores: NDArray[Any],
    starts: NDArray[np.int64],
    width: int,
    masks: NDArray[np.int32],
    banned: int,
    lowest: int,
    last_resort: int,
) -> None:
    for row in range(len(starts)):
        target, mask = scores[starts[row] : starts[row] + width], masks[row]
        for index in range(width // 32):
            word, first = mask[index], np.uint64(32 * index)
            if word == 0:
                for bit in range(32):
                    target[first + np.uint64(bit)] = banned
            elif word != -1:
                for bit in range(32):
                    score = target[first + np.uint64(bit)]
                    target[first + np.uint64(bit)] = score if (word >> bit) & 1 else banned
        for position in range(width - width % 32, width):
            if not (mask[position >> 5] >> (position & 31)) & 1:
                target[position] = banned
        if _is_stuck(target, mask, banned, lowest):
            _revive(target, mask, last_resort)


def apply_in_place(logits: torch.Tensor, masks: NDArray[np.int32], rows: NDArray[np.int64]) -> torch.Tensor:
    bits, (height, width), stride = BITS[logits.dtype], logits.shape, logits.stride(0)
    # Flat, since numba vectorises only over an array that it knows to be contiguous.
    scores = logits.as_strided([(height - 1) * stride + width], [1]).view(bits.dtype)
    _kernel_in_place(scores.numpy(), rows * stride, width, masks, bits.banned, bits.lowest, bits.last_resort)
    return logits
