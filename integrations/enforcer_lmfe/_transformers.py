"""Serve transformers' `prefix_allowed_tokens_fn`, and `generate_enforced` on top of it."""

from typing import Any, cast

import numpy as np
import torch

from enforcer.hosting import Batch, Follower
from enforcer_lmfe._rules import compile_rules
from enforcer_lmfe._sequences import Sequences, Tokens
from enforcer_lmfe._tokenizer_data import TokenizerData
from enforcer_torch import apply_masks
from enforcer_transformers import GenerateCall, current_call, diagnostics_of, end_tokens, refuse_dropped_processors


class AllowedTokens:
    """Lists the tokens that may follow a sequence. It serves any number of `generate` calls."""

    def __init__(self, data: TokenizerData, rules: Any, max_tokens: int | None) -> None:
        refuse_dropped_processors()
        self._data, self._rules, self._max_tokens = data, rules, max_tokens
        self._outside_generate = Sequences(Follower(compile_rules(rules, data._vocabulary()), max_tokens=max_tokens))
        self._running: dict[int, Sequences] = {}

    def __call__(self, batch_id: int, sent: torch.Tensor) -> list[int]:
        return cast(
            list[int], np.flatnonzero(self._follower(current_call(), batch_id, _to_host(sent)).allowed()).tolist()
        )

    def _process(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """The same as a logits processor, which spares making lists of ids."""
        call = current_call()
        if call is not None and call.foreign_ids:
            return scores  # The main model checks this draft, under the constraint.
        if call is not None and input_ids.shape[1] < (self._sequences_of(call, input_ids.shape[1]).start or 0):
            return scores  # A forced opening token.
        batch = Batch(self._follower(call, row, ids) for row, ids in enumerate(_to_host(input_ids)))
        return apply_masks(scores, batch.masks())

    def _follower(self, call: GenerateCall | None, row: int, ids: Tokens) -> Follower:
        if call is None:
            return self._outside_generate.follower(ids)
        follower = self._sequences_of(call, len(ids)).follower(ids)
        call.check_nothing_refused([follower], row)
        return follower

    def _sequences_of(self, call: GenerateCall, length: int) -> Sequences:
        if call.foreign_ids:
            raise ValueError("for an assistant model with another tokenizer, use generate_enforced")
        if id(call.identity) not in self._running:
            vocabulary = self._data._vocabulary(end_tokens(call.config.eos_token_id))
            start, budget = call.span(length, vocabulary, self._max_tokens)
            first = Follower(compile_rules(self._rules, vocabulary), max_tokens=budget)
            call.keep(self._running, Sequences(first, start=start))
        return self._running[id(call.identity)]


def generate(model: Any, allowed: AllowedTokens, options: dict[str, Any]) -> Any:
    config = options.get("generation_config") or model.generation_config

    def setting(name: str) -> Any:
        return options.get(name, getattr(config, name))

    if allowed._max_tokens is not None and not setting("max_new_tokens") and "max_length" not in options:
        options["max_new_tokens"] = allowed._max_tokens
    options["logits_processor"] = [*(options.get("logits_processor") or ()), allowed._process]
    if not (setting("return_dict_in_generate") and setting("output_scores")):
        return model.generate(**options)

    keeps_logits = setting("output_logits")
    output = model.generate(**options | {"output_logits": True})
    vocabulary = allowed._data._vocabulary(end_tokens(setting("eos_token_id")))
    reports = diagnostics_of(output, vocabulary)
    if not keeps_logits:
        output = type(output)(**{name: value for name, value in output.items() if name != "logits"})
    if len(reports) == (setting("num_return_sequences") or 1):
        output.enforced_scores = reports[0]
    return output


def _to_host(ids: torch.Tensor) -> Tokens:
    return ids.to("cpu", torch.int64).numpy()
