"""Masking in plain torch operations, for devices without a kernel of their own."""

import numpy as np
import torch
from numpy.typing import NDArray

from enforcer_torch._transfers import upload
from enforcer_torch._values import LAST_RESORT

_BIT_VALUES = (np.uint32(1) << np.arange(32, dtype=np.uint32)).view(np.int32)


def apply(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    # Not every backend has shifts. The table of bit values rides in the same copy as the masks.
    packed = upload(np.concatenate([_BIT_VALUES, masks.ravel()]), logits.device)
    bit_values, words = packed[:32], packed[32:].view(*masks.shape, 1)
    allowed = ((words & bit_values) != 0).flatten(1)[:, : logits.shape[1]]
    masked = logits.masked_fill(~allowed, -torch.inf)
    # Branching on this in Python would wait for the device.
    stuck = (masked <= torch.finfo(logits.dtype).min).all(dim=1, keepdim=True)
    return masked.masked_fill(allowed & stuck, LAST_RESORT)


def apply_in_place(logits: torch.Tensor, masks: NDArray[np.int32], rows: NDArray[np.int64]) -> torch.Tensor:
    indices = upload(rows, logits.device)
    logits[indices] = apply(logits[indices], masks)
    return logits
