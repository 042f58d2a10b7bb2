"""One logits processor for both of vLLM's contracts, so that one name works whichever runner vLLM picks."""

import functools
from typing import Any

import torch
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor as V2Processor

from enforcer.hosting import Batch, compile_for_bytes, limits_in_environment
from enforcer_torch import apply_in_place
from enforcer_vllm._batches import RowBatch, SlotBatch
from enforcer_vllm._fields import argument_constraint, refusing, wants_budget
from enforcer_vllm._following import processor_follower
from enforcer_vllm._settings import check_settings
from enforcer_vllm._vocabulary import vocabulary_for

try:
    from vllm.v1.sample.logits_processor import LogitsProcessor as V1Processor
except ImportError:  # vLLM 0.36 has only the V2 runner

    class V1Processor:  # type: ignore[no-redef]
        pass


class ConstraintProcessor(V1Processor, V2Processor):  # type: ignore[misc]
    """Constrains the requests whose `extra_args` hold `enforcer_json`, `_regex`, `_choice` or `_grammar`.

    vLLM builds and calls it: pass `logits_processors=["enforcer_vllm:ConstraintProcessor"]`.
    """

    def __init__(self, vllm_config: Any, states_or_device: Any, is_pin_memory: bool = False) -> None:
        model_config = vllm_config.model_config
        tokenizer = cached_tokenizer_from_config(model_config=model_config)
        # Read now: a bad tokenizer or setting should stop start-up, and the first request should not stall a batch.
        vocabulary_for(tokenizer, [0], skip_special_tokens=False)
        limits = check_settings()
        start = functools.partial(processor_follower, model_config=model_config, tokenizer=tokenizer, limits=limits)
        self._by_row, self._by_slot = RowBatch(start), SlotBatch(start, states_or_device)

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        with refusing():
            wants_budget(sampling_params)
            constraint = argument_constraint(sampling_params)
            if constraint is None:
                return
            for name in ("structured_outputs", "stop", "include_stop_str_in_output", "ignore_eos"):
                if getattr(sampling_params, name):
                    raise ValueError(f"{name} cannot be used with an enforcer_ constraint, whose output it would break")
            # vLLM gives this method no tokenizer.
            compile_for_bytes(constraint, limits_in_environment())

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: Any) -> None:
        if batch_update is not None:
            self._by_row.update(batch_update)

    def add_request(self, req_idx: int, sampling_params: Any) -> bool:
        return self._by_slot.add(req_idx, sampling_params)

    def apply(self, logits: torch.Tensor, ctx: Any = None) -> torch.Tensor:
        if found := list(self._by_row.rows() if ctx is None else self._by_slot.rows(ctx)):
            rows, followers, drafts = zip(*found, strict=True)
            for follower in followers:
                if follower.refused is not None:
                    follower.fail(RuntimeError(f"token {follower.refused} was forced against the constraint"))
            masks = Batch(followers).masks(words=(logits.shape[1] + 31) // 32, drafts=drafts)
            apply_in_place(logits, masks, rows)
        return logits
