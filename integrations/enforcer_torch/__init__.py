"""Apply packed token masks to torch logits, on the device where the logits are."""

from enforcer_torch._apply import apply_masks

__all__ = ["apply_masks"]
