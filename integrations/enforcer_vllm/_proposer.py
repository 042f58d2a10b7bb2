"""The class that a `speculative_config` names, to have vLLM verify the engine's drafts."""

import os
from collections.abc import Sequence
from typing import Any

NAME = "enforcer_vllm.Proposer"


class Proposer:
    """Has the plugin draft in the scheduler: vLLM makes a proposer in the worker, which sees no constraint."""

    def __init__(self, vllm_config: Any) -> None:
        if os.environ.get("ENFORCER_VLLM") != "1":
            raise ValueError(f"{NAME} drafts through byte-enforcer's plugin: set ENFORCER_VLLM=1")

    def load_model(self, model: Any) -> None:
        """Do nothing: vLLM's CPU runner expects this method of every proposer."""

    def propose(self, sampled_token_ids: Sequence[Any], *args: Any, **kwargs: Any) -> list[list[int]]:
        """An empty draft for each request, which the scheduler is then asked to take, and fills."""
        return [[] for _ in sampled_token_ids]
