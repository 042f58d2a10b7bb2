"""Apply packed token masks to torch logits, on the device where the logits are."""

from enforcer_torch._apply import apply_in_place, apply_masks
from enforcer_torch._logits import TorchLogits
from enforcer_torch._transfers import start_download, streams_of

__all__ = ["TorchLogits", "apply_in_place", "apply_masks", "start_download", "streams_of"]
