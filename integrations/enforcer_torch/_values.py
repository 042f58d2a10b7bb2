"""The scores that masking writes, and their bit patterns.

The kernels only move scores and compare them for equality, so they work on integers of the same
width. One kernel then serves every float type, though NumPy has no bfloat16.
"""

from typing import NamedTuple

import torch

# The score of allowed tokens when all of them had been banned. It is low, so that beam search prefers
# beams that honour the ban, and yet finite in float16.
LAST_RESORT = -10_000.0


class Bits(NamedTuple):
    """How one float type looks as integers."""

    dtype: torch.dtype
    banned: int
    lowest: int  # The lowest finite score, which some processors write in place of -inf.
    last_resort: int


def _bits(floats: torch.dtype, integers: torch.dtype) -> Bits:
    scores = torch.tensor([-torch.inf, torch.finfo(floats).min, LAST_RESORT], dtype=floats, device="cpu")
    return Bits(integers, *scores.view(integers).tolist())


BITS = {
    torch.float32: _bits(torch.float32, torch.int32),
    torch.float16: _bits(torch.float16, torch.int16),
    torch.bfloat16: _bits(torch.bfloat16, torch.int16),
}
