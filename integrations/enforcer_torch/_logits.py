"""A row of logits that stays on torch's device."""

from typing import Any

import numpy as np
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

    def gather(self, tokens: NDArray[np.int32]) -> NDArray[np.float32]:
        if self.values.is_cpu:
            return np.take(self.values.numpy(), tokens)
        return np.asarray(self.values.index_select(0, self.array(tokens)).cpu())

    def masked(self, mask: NDArray[Any] | None) -> Any:
        return self.values if mask is None else apply_masks(self.values[None], mask[None])[0]

    def exp(self, values: torch.Tensor) -> torch.Tensor:
        if values.is_cpu:  # where results underflow, torch takes ten to sixty times as long
            return torch.from_numpy(np.exp(values.numpy()))
        return values.exp()

    def largest(self, values: torch.Tensor, count: int) -> torch.Tensor:
        if values.is_cpu:
            return torch.from_numpy(Logits(row := values.numpy()).largest(row, count))
        return values.topk(count).indices

    def find_peak(self) -> tuple[int, float]:
        if self.values.is_cpu:
            return Logits(self.values.numpy()).find_peak()  # torch's argmax takes ten times as long
        peak, token = self.values.max(0)
        return int(token), float(peak)
