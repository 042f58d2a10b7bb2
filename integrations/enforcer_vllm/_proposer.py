"""The class that a `speculative_config` names, to have vLLM verify the engine's drafts."""

import os
from collections.abc import Sequence
from typing import Any

NAME = "enforcer_vllm.Proposer"


class Proposer:
    """vLLM makes it in the worker, which sees no request's constraint. So the plugin drafts in the scheduler."""

    def __init__(self, vllm_config: Any) -> None:
        if os.environ.get("ENFORCER_VLLM") != "1":
            raise ValueError(f"{NAME} drafts through byte-enforcer's plugin: set ENFORCER_VLLM=1")

    def load_model(self, model: Any) -> None:
        """vLLM's CPU runner expects this of every proposer."""

    def propose(self, sampled_token_ids: Sequence[Any], *args: Any, **kwargs: Any) -> list[list[int]]:
        """An empty draft for each request, which the scheduler is then asked to take, and fills."""
        return [[] for _ in sampled_token_ids]
