"""Check the arguments and choose the kernel for the device."""

import warnings

import numpy as np
import torch
from numpy.typing import NDArray

from enforcer_torch import _cpu, _plain
from enforcer_torch._values import BITS

_triton_works = True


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
    if logits.ndim != 2 or not logits.is_floating_point():
        raise ValueError(f"logits must be floats of shape (rows, tokens), not {logits.dtype} {tuple(logits.shape)}")
    if not isinstance(masks, np.ndarray) or masks.dtype != np.int32:
        raise TypeError(f"masks must be a NumPy array of int32, not {getattr(masks, 'dtype', type(masks).__name__)}")
    if masks.ndim != 2 or len(masks) != len(logits):
        raise ValueError(f"masks must have the shape ({len(logits)}, words) to match the logits, not {masks.shape}")

    missing_words = (logits.shape[1] + 31) // 32 - masks.shape[1]
    if missing_words > 0:
        masks = np.pad(masks, ((0, 0), (0, missing_words)))
    masks = np.ascontiguousarray(masks)

    # Autograd cannot see through the kernels.
    if logits.dtype in BITS and logits.numel() and not logits.requires_grad:
        if logits.is_cpu:
            return _cpu.apply(logits, masks)
        if logits.is_cuda and _triton_works:
            return _apply_with_triton(logits, masks)
    return _plain.apply(logits, masks)


def _apply_with_triton(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    global _triton_works
    try:
        from enforcer_torch import _cuda

        return _cuda.apply(logits, masks)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton may be absent, or lack a C compiler, or not support this GPU.
        _triton_works = False
        warnings.warn(
            f"The Triton kernel cannot run ({error!r}); masks will be applied with slower torch operations.",
            RuntimeWarning,
            stacklevel=3,
        )
        return _plain.apply(logits, masks)
