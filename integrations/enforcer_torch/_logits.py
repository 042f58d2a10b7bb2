"""A row of logits that stays on torch's device."""

from typing import Any

import torch
from numpy.typing import NDArray

from enforcer.hosting import Logits
from enforcer_torch._apply import apply_masks
from enforcer_torch._transfers import upload


class TorchLogits(Logits):
    """`Logits` for a one-dimensional tensor, which it reads as float32."""

    library = torch

    def __init__(self, values: torch.Tensor) -> None:
        super().__init__(values.detach().float())

    def array(self, values: NDArray[Any]) -> torch.Tensor:
        return upload(values, self.values.device)

    def masked(self, mask: NDArray[Any] | None) -> Any:
        return self.values if mask is None else apply_masks(self.values[None], mask[None])[0]

    def largest(self, values: torch.Tensor, count: int) -> torch.Tensor:
        return values.topk(count).indices
