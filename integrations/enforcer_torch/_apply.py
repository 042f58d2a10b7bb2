"""Check the arguments and choose the kernel for the device."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from enforcer_torch import _cpu, _plain
from enforcer_torch._triton import Launcher
from enforcer_torch._values import BITS

_TRITON = Launcher()


def apply_masks(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    """Return a copy of `logits`, on the same device, with -inf for each token that `masks` does not allow.

    `logits` has the shape (rows, tokens). `masks` is an int32 array of shape (rows, words), as
    `Matcher.fill_mask` writes it: bit `i % 32` of word `i // 32` allows token `i`. Tokens past the end
    of the masks are banned, and bits past the end of the logits are ignored.

    If every allowed token of a row is already banned (-inf, or the lowest finite value), the mask wins:
    they all get one low, finite score, so that a softmax gives no NaN.

    >>> apply_masks(torch.ones(1, 3), np.array([[0b101]], dtype=np.int32))
    tensor([[1., -inf, 1.]])
    """
    masks = _checked(logits, masks, None)
    if _suits_kernels(logits):
        if logits.is_cpu:
            return _cpu.apply(logits, masks)
        if logits.is_cuda and (masked := _TRITON.attempt(lambda kernels: kernels.apply(logits, masks))) is not None:
            return masked
    return _plain.apply(logits, masks)


def apply_in_place(logits: torch.Tensor, masks: NDArray[np.int32], rows: Sequence[int]) -> torch.Tensor:
    """Mask the logits themselves as `apply_masks` would, only in `rows`, which are distinct and have a mask each."""
    masks, indices = _checked(logits, masks, len(rows)), np.array(rows, np.int64)
    if not len(indices):
        return logits
    if indices.min() < 0 or indices.max() >= len(logits):
        raise IndexError(f"rows must be from 0 to {len(logits) - 1}")
    # Rows may lie apart, as when a model's padding was sliced off.
    if _suits_kernels(logits) and logits.stride(1) == 1:
        if logits.is_cpu:
            return _cpu.apply_in_place(logits, masks, indices)
        if logits.is_cuda and _TRITON.attempt(lambda kernels: kernels.apply_in_place(logits, masks, indices)) is logits:
            return logits
    return _plain.apply_in_place(
        logits, masks, indices
    )  # masking twice does no harm, should a launch have got half way


def _checked(logits: torch.Tensor, masks: NDArray[np.int32], rows: int | None) -> NDArray[np.int32]:
    """The masks, contiguous and at least as wide as the logits."""
    shape = logits.shape  # torch is slow to answer, so it is asked once
    if len(shape) != 2 or not logits.is_floating_point():
        raise ValueError(f"logits must be floats of shape (rows, tokens), not {logits.dtype} {tuple(shape)}")
    if not isinstance(masks, np.ndarray) or masks.dtype != np.int32:
        raise TypeError(f"masks must be a NumPy array of int32, not {getattr(masks, 'dtype', type(masks).__name__)}")
    rows = shape[0] if rows is None else rows
    if masks.ndim != 2 or len(masks) != rows:
        raise ValueError(f"masks must have the shape ({rows}, words) to match the logits, not {masks.shape}")
    missing_words = (shape[1] + 31) // 32 - masks.shape[1]
    if missing_words > 0:
        masks = np.pad(masks, ((0, 0), (0, missing_words)))
    return np.ascontiguousarray(masks)


def _suits_kernels(logits: torch.Tensor) -> bool:
    # Autograd cannot see through them.
    return logits.dtype in BITS and logits.numel() > 0 and not logits.requires_grad
