"""Masking on CUDA, in Triton.

Each row is cut into blocks, so that one sequence alone fills the GPU. Whether a row has any token
left is known only when all its blocks are done, hence the second launch, which nearly always reads a
few flags and returns. Nothing here waits for the device.

Mask `i` is for row `rows[i]` of the logits, or for row `i` if `rows` is None.
"""

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import NDArray

from enforcer_torch._transfers import upload
from enforcer_torch._values import BITS, Bits

_BLOCK = 4096


@triton.jit  # type: ignore[untyped-decorator]
def _mask_blocks(  # type: ignore[no-untyped-def]
    logits, masks, rows, out, alive, width, stride, words,
    banned: tl.constexpr, lowest: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0).to(tl.int64)
    start = index * stride
    if rows is not None:
        start = tl.load(rows + index) * stride
    tokens = tl.program_id(1) * block + tl.arange(0, block)
    word = tl.load(masks + index * words + (tokens >> 5), mask=tokens < width, other=0)
    allowed = ((word >> (tokens & 31)) & 1) != 0
    scores = tl.where(allowed, tl.load(logits + start + tokens, mask=tokens < width, other=0), banned)
    tl.store(out + start + tokens, scores, mask=tokens < width)
    usable = (scores != banned) & (scores != lowest)
    tl.store(alive + index * tl.num_programs(1) + tl.program_id(1), tl.max(usable.to(tl.int32)))


@triton.jit  # type: ignore[untyped-decorator]
def _revive_stuck_rows(  # type: ignore[no-untyped-def]
    masks, rows, out, alive, width, stride, words,
    last_resort: tl.constexpr, block: tl.constexpr, max_blocks: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0).to(tl.int64)
    blocks = tl.arange(0, max_blocks)
    flags = tl.load(alive + index * tl.num_programs(1) + blocks, mask=blocks < tl.num_programs(1), other=0)
    if tl.max(flags) == 0:
        start = index * stride
        if rows is not None:
            start = tl.load(rows + index) * stride
        tokens = tl.program_id(1) * block + tl.arange(0, block)
        word = tl.load(masks + index * words + (tokens >> 5), mask=tokens < width, other=0)
        tl.store(out + start + tokens, last_resort, mask=(((word >> (tokens & 31)) & 1) != 0) & (tokens < width))


def apply(logits: torch.Tensor, masks: NDArray[np.int32]) -> torch.Tensor:
    bits = BITS[logits.dtype]
    source = logits.contiguous().view(bits.dtype)
    out = torch.empty_like(source)
    _launch(source, out, masks, None, bits)
    return out.view(logits.dtype)


def apply_in_place(logits: torch.Tensor, masks: NDArray[np.int32], rows: NDArray[np.int64]) -> torch.Tensor:
    bits = BITS[logits.dtype]
    scores = logits.view(bits.dtype)
    _launch(scores, scores, masks, upload(rows, scores.device), bits)
    return logits


def _launch(
    source: torch.Tensor, out: torch.Tensor, masks: NDArray[np.int32], rows: torch.Tensor | None, bits: Bits
) -> None:
    (count, words), width, stride = masks.shape, source.shape[1], source.stride(0)
    blocks = triton.cdiv(width, _BLOCK)
    packed = upload(masks, source.device)
    alive = torch.empty((count, blocks), dtype=torch.int32, device=source.device)
    # Triton launches on the current device, which need not be the one that holds the logits.
    with torch.cuda.device(source.get_device()):
        shared = packed, rows, out, alive, width, stride, words
        _mask_blocks[count, blocks](source, *shared, bits.banned, bits.lowest, _BLOCK)
        _revive_stuck_rows[count, blocks](*shared, bits.last_resort, _BLOCK, triton.next_power_of_2(blocks))
