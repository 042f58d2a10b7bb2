"""A request's constraint in the form that vLLM's scheduler drives."""

from collections.abc import Sequence
from typing import Any

import torch
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

import enforcer
from _enforcer_shared.limits import limits_in_environment
from enforcer.hosting import Follower
from enforcer_vllm._fields import structured_constraint, wants_budget
from enforcer_vllm._following import log_failure
from enforcer_vllm._vocabulary import vocabulary_for


class RequestGrammar(StructuredOutputGrammar):  # type: ignore[misc]
    def __init__(self, params: Any, prompt: Sequence[int] | None, vllm_config: Any, tokenizer: Any) -> None:
        constraint = structured_constraint(params.structured_outputs, vllm_config.structured_outputs_config)
        vocabulary = vocabulary_for(tokenizer, prompt, params.skip_special_tokens)
        compiled = enforcer.compile(constraint, vocabulary, limits=enforcer.Limits(**limits_in_environment()))
        budget = params.max_tokens if wants_budget(params) else None
        self._first = Follower(compiled, max_tokens=budget, stop_tokens=params.all_stop_token_ids, on_error=log_failure)
        self.reset()

    def reset(self) -> None:
        self._follower = self._first.fork()

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self._follower.accept(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self._follower.count_allowed(tokens)]

    def rollback(self, num_tokens: int) -> None:
        self._follower.rollback(num_tokens)

    def fill_bitmask(self, bitmask: torch.Tensor, batch_index: int) -> None:
        # After a failure it allows an end token and then rejects it, which makes vLLM end the request with an error.
        self._follower.fill_mask(bitmask.numpy()[batch_index])

    def is_terminated(self) -> bool:
        return self._follower.is_finished
