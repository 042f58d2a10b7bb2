"""Serve transformers' `prefix_allowed_tokens_fn`, and `generate_enforced` on top of it."""

import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from enforcer_lmfe._outputs import Outputs, Tokens, allowed_flags
from enforcer_lmfe._rules import Rules
from enforcer_lmfe._tokenizer_data import TokenizerData
from enforcer_torch import apply_masks
from enforcer_transformers._call import GenerateCall, current_call, end_tokens
from enforcer_transformers._diagnostics import diagnose


class AllowedTokens:
    """Lists the tokens that may follow a sequence. It serves any number of `generate` calls."""

    def __init__(self, data: TokenizerData, rules: Rules, max_tokens: int | None) -> None:
        self._data, self._rules, self._max_tokens = data, rules, max_tokens
        vocabulary = data._vocabulary()
        self._outside_generate = Outputs(rules.matcher(vocabulary, max_tokens), vocabulary)
        self._running: dict[int, Outputs] = {}  # By the id of each `generate` call's identity.

    def __call__(self, batch_id: int, sent: torch.Tensor) -> list[int]:
        return np.flatnonzero(allowed_flags(self._mask(current_call(), _to_host(sent)))).tolist()

    def _process(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """The same as a logits processor, which spares making lists of ids."""
        call = current_call()
        if call is not None and call.foreign_ids:
            return scores  # The main model checks this draft, under the constraint.
        if call is not None and input_ids.shape[1] < (self._outputs_of(call, input_ids.shape[1]).start or 0):
            return scores  # A forced opening token.
        return apply_masks(scores, np.stack([self._mask(call, ids) for ids in _to_host(input_ids)]))

    def _mask(self, call: GenerateCall | None, ids: Tokens) -> NDArray[np.int32]:
        outputs = self._outside_generate if call is None else self._outputs_of(call, len(ids))
        matcher = outputs.matcher(ids)
        if matcher is None and call is not None and call.keeps_every_token:
            # A row that a stopping criterion has closed is padded, with an end token if there is no pad token.
            if ids[-1] not in (call.config.pad_token_id, *end_tokens(call.config.eos_token_id)):
                raise RuntimeError(
                    f"the output was given token {ids[-1]}, which the parser had banned. Either a logits "
                    "processor lifted the ban, or the model's scores are NaN."
                )
        return outputs.mask(matcher)

    def _outputs_of(self, call: GenerateCall, start: int) -> Outputs:
        if call.foreign_ids:
            raise ValueError("for an assistant model with another tokenizer, use generate_enforced")
        key, config = id(call.identity), call.config
        if key not in self._running:
            vocabulary = self._data._vocabulary(end_tokens(config.eos_token_id))
            # BART's <s> and mBART's language code are forced after the decoder's start token, and are not text.
            forced = config.forced_bos_token_id
            skipped = start == 1 and forced is not None and vocabulary.token_bytes(forced) is None
            budget = None if self._max_tokens is None else min(self._max_tokens, config.max_length - start) - skipped
            self._running[key] = Outputs(self._rules.matcher(vocabulary, budget), vocabulary, start=start + skipped)
            weakref.finalize(call.identity, self._running.pop, key)
        return self._running[key]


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
    reports = diagnose(output, allowed._data._vocabulary(end_tokens(setting("eos_token_id"))))
    if not keeps_logits:
        output = type(output)(**{name: value for name, value in output.items() if name != "logits"})
    if len(reports) == (setting("num_return_sequences") or 1):
        output.enforced_scores = reports[0]
    return output


def _to_host(ids: torch.Tensor) -> Tokens:
    return ids.to("cpu", torch.int64).numpy()
