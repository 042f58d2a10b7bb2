"""Constrained decoding in vLLM.

`ENFORCER_VLLM=1` hands vLLM's own structured outputs to the engine. `ConstraintProcessor` is a logits processor
for requests that ask for it by name. `Proposer` is for a `speculative_config`, and has the plugin draft.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from enforcer_vllm._processor import ConstraintProcessor
    from enforcer_vllm._proposer import Proposer

__all__ = ["ConstraintProcessor", "Proposer"]


def __getattr__(name: str) -> Any:
    # Every vLLM process imports this package for its entry point, and must pay nothing while the plugin is off.
    if name == "Proposer":
        from enforcer_vllm._proposer import Proposer

        return Proposer
    if name == "ConstraintProcessor":
        from enforcer_vllm._processor import ConstraintProcessor

        return ConstraintProcessor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
