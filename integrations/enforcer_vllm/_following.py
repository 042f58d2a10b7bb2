"""Start a request's follower. It must never raise in vLLM's shared loop, where that would stop the whole engine."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import enforcer
from enforcer.hosting import Follower, is_switched_on
from enforcer_vllm._fields import argument_constraint, wants_budget
from enforcer_vllm._settings import LOOPS_SETTING
from enforcer_vllm._vocabulary import vocabulary_for

_LOG = logging.getLogger("vllm.enforcer")  # under "vllm", so that its handlers and format apply


def log_failure(error: Exception) -> None:
    _LOG.error("A request's constraint has failed, so its output cannot be completed.", exc_info=error)


def processor_follower(
    params: Any, prompt: Sequence[int] | None, model_config: Any, tokenizer: Any, limits: enforcer.Limits
) -> Follower:
    """Start a follower for a processor, which cannot fail one request. An end token would pass it off as complete.

    So after an error it allows only a token that is neither text nor an end, and the request finishes by its length.
    """
    vocabulary = vocabulary_for(tokenizer, prompt, params.skip_special_tokens)
    stops, size = params.all_stop_token_ids, model_config.get_vocab_size()
    fillers = itertools.chain(vocabulary.special_tokens.values(), range(size))
    filler = next((token for token in fillers if token < size and token not in stops), 0)
    options: dict[str, Any] = {"stop_tokens": stops, "filler": filler, "on_error": log_failure}
    options["end_loops"] = is_switched_on(LOOPS_SETTING)
    try:
        compiled = enforcer.compile(argument_constraint(params), vocabulary, limits=limits)
        room = model_config.max_model_len - len(prompt or ())
        budget = min(params.max_tokens, room) if wants_budget(params) else None
        try:
            return Follower(compiled, max_tokens=budget, **options)
        except enforcer.ConstraintError as error:
            # Too late for a 400. Without the budget the request finishes by its length, which tells the client.
            _LOG.warning("A request runs without its token budget: %s", error)
            return Follower(compiled, **options)
    except Exception as error:
        failed = Follower(enforcer.compile(enforcer.Choice([""]), vocabulary), **options)
        failed.fail(error)
        return failed
