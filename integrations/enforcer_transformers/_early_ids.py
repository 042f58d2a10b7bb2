"""Get each step's ids to the host before the forward pass, so that masks are made while the device runs it.

`generate` picks tokens, asks its stopping criteria, queues the next forward pass, and only then calls the logits
processors. Ids that are asked for there come after that pass. So a criterion that never stops sends them ahead.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import enforcer_torch
from enforcer_transformers._host import GenerateCall


class _Sender:
    """Sends each step's ids to the host. It lives in one call's own list of stopping criteria, and dies with it."""

    def __init__(self, start: int) -> None:
        self.start = start
        self._sent: tuple[torch.Tensor, int | None, Callable[[], torch.Tensor]] | None = None

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> bool:
        self._sent = input_ids, _edits(input_ids), enforcer_torch.start_download(input_ids[:, self.start :])
        return False

    def receive(self, input_ids: torch.Tensor) -> torch.Tensor | None:
        """Take the ids on the host. None unless these are the very ids that were sent."""
        if self._sent is None:
            return None
        sent, edits, finish = self._sent
        return finish() if sent is input_ids and edits == _edits(input_ids) else None


def outputs_on_host(call: GenerateCall | None, input_ids: torch.Tensor, start: int) -> NDArray[np.int64]:
    """The ids from column `start` on."""
    # Beam search and assisted decoding show their stopping criteria other ids than their processors.
    criteria = call.stopping_criteria if call is not None and call.keeps_every_token else None
    if criteria is not None and enforcer_torch.streams_of(input_ids.device) is not None:
        sender = next((each for each in criteria if isinstance(each, _Sender) and each.start == start), None)
        if sender is None:
            criteria.append(_Sender(start))
        elif (outputs := sender.receive(input_ids)) is not None:
            return outputs.numpy()
    if input_ids.is_cpu:
        return input_ids.numpy()[:, start:]  # torch takes ten times as long to slice
    if input_ids.shape[1] == start:  # the first masks need nothing of the device, which is reading the prompts
        return np.empty((len(input_ids), 0), np.int64)
    return input_ids[:, start:].cpu().numpy()


def _edits(tensor: torch.Tensor) -> int | None:
    """torch's count of changes in place, which it does not keep in inference mode."""
    return None if tensor.is_inference() else tensor._version
