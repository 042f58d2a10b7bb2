"""A request's constraint in the form that vLLM's scheduler drives."""

from collections.abc import Sequence
from typing import Any

import torch
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

import enforcer
from enforcer_vllm._fields import structured_constraint, wants_budget
from enforcer_vllm._output import Output, allow_only
from enforcer_vllm._vocabulary import vocabulary_for


class RequestGrammar(StructuredOutputGrammar):  # type: ignore[misc]
    def __init__(self, params: Any, prompt: Sequence[int] | None, vllm_config: Any, tokenizer: Any) -> None:
        constraint = structured_constraint(params.structured_outputs, vllm_config.structured_outputs_config)
        self._compiled = enforcer.compile(constraint, vocabulary_for(tokenizer, prompt, params.skip_special_tokens))
        self._stops = params.all_stop_token_ids
        self._max_tokens = params.max_tokens if wants_budget(params) else None
        self.reset()

    def reset(self) -> None:
        self._output = Output(self._compiled, self._stops, self._max_tokens)

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        count = self._output.advance(tokens)
        if count < len(tokens):
            self._output.rollback(count)
        return count == len(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        count = self._output.advance(tokens)
        self._output.rollback(count)
        return tokens[:count]

    def rollback(self, num_tokens: int) -> None:
        self._output.rollback(num_tokens)

    def fill_bitmask(self, bitmask: torch.Tensor, batch_index: int) -> None:
        row = bitmask.numpy()[batch_index]
        if not self._output.fill(row):
            # It adds no text, and `accept_tokens` then rejects it, which makes vLLM end the request with an error.
            allow_only(row, self._output.end_token)

    def is_terminated(self) -> bool:
        return self._output.is_finished
