"""Masking on the CPU, by the engine's kernel."""

import numpy as np
import torch
from numpy.typing import NDArray

from enforcer.hosting import mask_scores
from enforcer_torch._values import BITS


def apply(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    bits, (height, width) = BITS[logits.dtype], logits.shape
    source = logits.contiguous().view(bits.dtype)
    out, starts = torch.empty_like(source), np.arange(0, height * width, width, np.int64)
    flat = source.numpy().ravel(), out.numpy().ravel()
    mask_scores(*flat, starts, width, masks, bits.banned, bits.lowest, bits.last_resort)
    return out.view(logits.dtype)


def apply_in_place(logits: torch.Tensor, masks: NDArray[np.int32], rows: NDArray[np.int64]) -> torch.Tensor:
    bits, (height, width), stride = BITS[logits.dtype], logits.shape, logits.stride(0)
    scores = logits.as_strided([(height - 1) * stride + width], [1]).view(bits.dtype).numpy()
    mask_scores(scores, scores, rows * stride, width, masks, bits.banned, bits.lowest, bits.last_resort)
    return logits
