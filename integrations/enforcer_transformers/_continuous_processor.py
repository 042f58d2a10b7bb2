"""The processor that continuous batching shows each step's requests. It runs in the manager's own thread."""

import functools
import weakref
from typing import Any, ClassVar

import numpy as np
import torch
from transformers.generation.continuous_batching.cb_logits_processors import ContinuousBatchingLogitsProcessor

import enforcer
from enforcer.hosting import Follower, fill_masks
from enforcer_torch import apply_masks
from enforcer_transformers._host import end_tokens


class RequestsProcessor(ContinuousBatchingLogitsProcessor):
    supported_kwargs: ClassVar[dict[str, type]] = {"constraint": object}  # type: ignore[misc]
    ignored_kwargs = ()

    def __init__(self, tokenizer: Any, constraint: object, limits: enforcer.Limits | None, end_loops: bool) -> None:
        self._tokenizer, self._limits, self._end_loops = tokenizer, limits, end_loops
        self._default = None if constraint is None else enforcer.as_constraint(constraint)
        self._by_state: dict[int, Follower | None] = {}  # the host makes new states for forks and for restarts
        self._rows: list[Follower | None] = []
        self.first_error: Exception | None = None

    def join(self, manager: Any) -> None:
        """Join a manager before it starts. As in `generate`, it comes after other bans and before top-k and top-p."""
        processors = manager.logit_processor
        if self in processors.logits_processor:
            return
        chain = processors.logits_processor
        chain.insert(next((at for at, one in enumerate(chain) if "Warper" in type(one).__name__), len(chain)), self)
        processors.supported_keys.update(self.supported_kwargs)
        processors.tensors_required += 1
        processors.do_processing = True
        manager.input_queue.put = functools.partial(self._admit, manager.input_queue.put)

    def _new_follower(self, constraint: enforcer.Constraint, ends: Any, budget: int | None, **options: Any) -> Follower:
        stops = [token for token in end_tokens(ends) if token >= 0]
        vocabulary = enforcer.Vocabulary.from_tokenizer(self._tokenizer, eos_token_ids=stops or None)
        compiled = enforcer.compile(constraint, vocabulary, limits=self._limits)
        return Follower(compiled, max_tokens=budget, end_loops=self._end_loops, **options)

    def _admit(self, put: Any, state: Any, *arguments: Any, **options: Any) -> None:
        """Compile in the caller's thread, where a bad constraint can be refused and no batch waits for it."""
        own = state.logit_processor_kwargs.pop("constraint", None)
        if (constraint := self._default if own is None else enforcer.as_constraint(own)) is not None:
            state.logit_processor_kwargs["constraint"] = constraint
        self._follower_of(state)
        put(state, *arguments, **options)

    def _follower_of(self, state: Any) -> Follower | None:
        earlier = state.initial_tokens[state._true_initial_tokens :] if state._true_initial_tokens else []
        if id(state) not in self._by_state:
            constraint, limit = state.logit_processor_kwargs.get("constraint"), state.max_new_tokens
            budget, fail = limit and limit + len(earlier), functools.partial(self._fail, weakref.ref(state))
            new = constraint and self._new_follower(constraint, state.eos_token_id, budget, on_error=fail)
            self._by_state[id(state)] = new
            weakref.finalize(state, self._by_state.pop, id(state))
        if follower := self._by_state[id(state)]:
            follower.follow([*earlier, *state.generated_tokens][follower.length :])
            if follower.refused is not None:
                follower.fail(RuntimeError(f"token {follower.refused} was picked against the constraint"))
        return follower

    def _fail(self, state: "weakref.ref[Any]", error: Exception) -> None:
        self.first_error = self.first_error or error
        if (request := state()) is not None:
            request.error = str(error)

    def fill_defaults(self, int32_tensor: torch.Tensor) -> None:
        int32_tensor.zero_()

    def prepare_tensor_args(self, requests_with_new_token: list[Any]) -> torch.Tensor:
        self._rows = [self._follower_of(request.state) for request in requests_with_new_token]
        return torch.zeros(len(self._rows), dtype=torch.int32)

    def __call__(self, scores: torch.Tensor, tensor_arg: torch.Tensor) -> torch.Tensor:
        if not any(self._rows):
            return scores
        masks = np.full((len(scores), (scores.shape[1] + 31) // 32), -1, np.int32)
        fill_masks(self._rows, masks[: len(self._rows)])
        return apply_masks(scores, masks)
