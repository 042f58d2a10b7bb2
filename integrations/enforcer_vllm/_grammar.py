"""A request's constraint in the form that vLLM's scheduler drives."""

import time
from typing import Any

import numpy as np
import torch
from vllm.utils import length_from_prompt_token_ids_or_embeds
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

import enforcer
from enforcer.hosting import Follower, Metrics, is_switched_on, limits_in_environment
from enforcer_vllm._fields import asks_for_budget, structured_constraint, wants_budget
from enforcer_vllm._following import log_failure
from enforcer_vllm._reasoning import ReasoningFollower, closing_tokens
from enforcer_vllm._settings import LOOPS_SETTING
from enforcer_vllm._vocabulary import vocabulary_for


def compile_request(request: Any, vllm_config: Any, tokenizer: Any) -> enforcer.CompiledConstraint:
    params = request.sampling_params
    constraint = structured_constraint(params, vllm_config.structured_outputs_config)
    vocabulary = vocabulary_for(tokenizer, request.prompt_token_ids, params.skip_special_tokens)
    return enforcer.compile(constraint, vocabulary, limits=limits_in_environment())


def token_room(request: Any, model_config: Any) -> int:
    prompt_length = length_from_prompt_token_ids_or_embeds(request.prompt_token_ids, request.prompt_embeds)
    return int(min(request.sampling_params.max_tokens, model_config.max_model_len - prompt_length))


class RequestGrammar(StructuredOutputGrammar):  # type: ignore[misc]
    def __init__(self, manager: Any, request: Any) -> None:
        self._follower, self._step = _first_follower(manager, request), manager._enforcer_rows
        self._counts, self._is_counted = manager._enforcer_counts, False
        # The first mask of a new constraint is often its dearest, and here no batch waits for it.
        self._follower.fill_mask(np.empty((manager.vllm_config.model_config.get_vocab_size() + 31) // 32, np.int32))

    @property
    def answer(self) -> Follower | None:
        """The constraint's own follower. One whose budget spans the reasoning has none until that ends."""
        return self._follower.answer if isinstance(self._follower, ReasoningFollower) else self._follower

    def reset(self) -> None:
        self._follower.rollback(self._follower.length)

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        is_accepted = self._follower.accept(tokens)
        if is_accepted and not self._is_counted and (cause := self._closer()):
            self._counts.closed.append(cause)
            self._is_counted = True
        return is_accepted

    def _closer(self) -> str | None:
        if type(self._follower) is Follower:
            return Metrics.closer(self._follower)
        if isinstance(self._follower, ReasoningFollower) and self._follower.was_cut_short:
            return "budget"
        return Metrics.closer(self.answer) if self.answer else None

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self._follower.count_allowed(tokens)]

    def rollback(self, num_tokens: int) -> None:
        self._follower.rollback(num_tokens)

    def fill_bitmask(self, bitmask: torch.Tensor, batch_index: int) -> None:
        # After a failure it allows an end token and then rejects it, which makes vLLM end the request with an error.
        self._counts.masks += 1
        if self._step.waiting is not None and type(self._follower) is Follower:
            self._step.waiting[batch_index] = self._follower
        else:
            started = time.perf_counter()
            self._follower.fill_mask(bitmask.numpy()[batch_index])
            self._counts.seconds += time.perf_counter() - started

    def is_terminated(self) -> bool:
        return self._follower.is_finished


def _first_follower(manager: Any, request: Any) -> Follower | ReasoningFollower:
    params, config = request.sampling_params, manager.vllm_config
    compiled, stops = compile_request(request, config, manager.tokenizer), params.all_stop_token_ids

    def answer(max_tokens: int | None) -> Follower:
        end_loops = is_switched_on(LOOPS_SETTING)
        return Follower(compiled, max_tokens=max_tokens, stop_tokens=stops, end_loops=end_loops, on_error=log_failure)

    if not wants_budget(params):
        return answer(None)
    try:
        room, parser = token_room(request, config.model_config), _open_reasoning(manager, request)
        if parser is None:
            return answer(room)
        if closing := closing_tokens(config):
            prompt, ends = request.prompt_token_ids or (), {*stops, *compiled.vocabulary.eos_token_ids}
            follower = ReasoningFollower(answer, room, parser=parser, closing=closing, prompt=prompt, ends=ends)
            request.structured_output_request.reasoning_ended = True  # so that vLLM shows the grammar every token
            return follower
    except enforcer.ConstraintError:
        if asks_for_budget(params):
            raise
    # The server's setting must fail no request: without the budget, one that does not fit finishes by its length.
    return answer(None)


def _open_reasoning(manager: Any, request: Any) -> Any:
    """The request's reasoning parser, if vLLM would keep the output's first tokens from the grammar."""
    has_ended = request.structured_output_request.reasoning_ended
    parser = None if has_ended or manager.enable_in_reasoning else manager._get_reasoner(request)
    if parser is not None and has_ended is None and parser.is_reasoning_end(request.prompt_token_ids or []):
        return None
    return parser
