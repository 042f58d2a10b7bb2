"""Masking on CUDA, in Triton.

Each row is cut into blocks, so that one sequence alone fills the GPU. Whether a row has any token
left is known only when all its blocks are done, hence the second launch, which nearly always reads a
few flags and returns.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

from enforcer_torch._values import BITS

_BLOCK = 4096


@triton.jit  # type: ignore[untyped-decorator]
def _mask_blocks(  # type: ignore[no-untyped-def]
    logits, masks, out, alive, width, words, banned: tl.constexpr, lowest: tl.constexpr, block: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    tokens = tl.program_id(1) * block + tl.arange(0, block)
    word = tl.load(masks + row * words + (tokens >> 5), mask=tokens < width, other=0)
    allowed = ((word >> (tokens & 31)) & 1) != 0
    scores = tl.where(allowed, tl.load(logits + row * width + tokens, mask=tokens < width, other=0), banned)
    tl.store(out + row * width + tokens, scores, mask=tokens < width)
    usable = (scores != banned) & (scores != lowest)
    tl.store(alive + row * tl.num_programs(1) + tl.program_id(1), tl.max(usable.to(tl.int32)))


@triton.jit  # type: ignore[untyped-decorator]
def _revive_stuck_rows(  # type: ignore[no-untyped-def]
    masks, out, alive, width, words, last_resort: tl.constexpr, block: tl.constexpr, max_blocks: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    blocks = tl.arange(0, max_blocks)
    flags = tl.load(alive + row * tl.num_programs(1) + blocks, mask=blocks < tl.num_programs(1), other=0)
    if tl.max(flags) == 0:
        tokens = tl.program_id(1) * block + tl.arange(0, block)
        word = tl.load(masks + row * words + (tokens >> 5), mask=tokens < width, other=0)
        tl.store(out + row * width + tokens, last_resort, mask=(((word >> (tokens & 31)) & 1) != 0) & (tokens < width))


def apply(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    bits = BITS[logits.dtype]
    source = logits.contiguous().view(bits.dtype)
    (rows, width), words = source.shape, masks.shape[1]
    blocks = triton.cdiv(width, _BLOCK)
    packed = torch.from_numpy(masks).to(source.device)
    out = torch.empty_like(source)
    alive = torch.empty((rows, blocks), dtype=torch.int32, device=source.device)
    # Triton launches on the current device, which need not be the one that holds the logits.
    with torch.cuda.device(source.get_device()):
        _mask_blocks[rows, blocks](source, packed, out, alive, width, words, bits.banned, bits.lowest, _BLOCK)
        _revive_stuck_rows[rows, blocks](
            packed, out, alive, width, words, bits.last_resort, _BLOCK, triton.next_power_of_2(blocks)
        )
    return out.view(logits.dtype)
