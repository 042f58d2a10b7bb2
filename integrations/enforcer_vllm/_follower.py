"""Keep a constraint in step with a request, for a logits processor, which is never told what was sampled."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer_vllm._fields import argument_constraint, wants_budget
from enforcer_vllm._output import Output, allow_only, logger
from enforcer_vllm._vocabulary import vocabulary_for


class Follower:
    """Never raises.

    A processor cannot fail one request, and an end token would pass a broken output off as complete. So after an
    error it allows only a token that is neither text nor an end, and the request finishes by its length.
    """

    def __init__(self, params: Any, prompt: Sequence[int] | None, model_config: Any, tokenizer: Any) -> None:
        vocabulary = vocabulary_for(tokenizer, prompt, params.skip_special_tokens)
        stops, size = params.all_stop_token_ids, model_config.get_vocab_size()
        fillers = itertools.chain(vocabulary.special_tokens.values(), range(size))
        self._filler = next((token for token in fillers if token < size and token not in stops), 0)
        self.count = 0  # of the output's tokens seen so far
        self._output: Output | None = None
        try:
            compiled = enforcer.compile(argument_constraint(params), vocabulary)
            room = model_config.max_model_len - len(prompt or ())
            self._output = _start(compiled, stops, min(params.max_tokens, room) if wants_budget(params) else None)
        except Exception:
            logger.exception("A request's constraint cannot be compiled, so it will have no output.")

    def follow(self, start: int, tokens: Sequence[int]) -> None:
        """The output is now its first `start` tokens and then these."""
        if self._output is not None and not self._output.has_failed:
            self._output.rollback(self.count - start)
            if self._output.advance(tokens) < len(tokens):
                if not (self._output.is_finished or self._output.has_failed):
                    logger.error("A token was forced against a request's constraint, so its output cannot end.")
                self._output = None
        self.count = start + len(tokens)

    def fill(self, row: NDArray[np.int32], drafts: Sequence[int] = ()) -> None:
        """Write the mask for the token after the output and some drafts."""
        is_filled = False
        if self._output is not None:
            taken = self._output.advance(drafts)
            # After a banned draft any row will do: the draft's own row has it rejected.
            is_filled = taken == len(drafts) and self._output.fill(row)
            self._output.rollback(taken)
        if not is_filled:
            allow_only(row, self._filler)


def _start(compiled: enforcer.CompiledConstraint, stops: set[int], max_tokens: int | None) -> Output:
    try:
        return Output(compiled, stops, max_tokens)
    except enforcer.ConstraintError as error:
        # Too late for a 400. Without the budget the request finishes by its length, which tells the client.
        logger.warning("A request runs without its token budget: %s", error)
        return Output(compiled, stops, None)
