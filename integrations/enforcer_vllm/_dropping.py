"""Refuses the requests whose constraint vLLM would drop in silence."""

import functools
import pkgutil
from collections.abc import Callable
from typing import Any

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.exceptions import VLLMValidationError

from enforcer_vllm._fields import names_constraint


def check_processor_is_loaded(params: Any, model_config: Any) -> None:
    """Refuse a constraint in `extra_args` unless our logits processor, its only reader, is loaded."""
    if not names_constraint(params.extra_args):
        return
    from enforcer_vllm._processor import ConstraintProcessor

    loaded = (
        pkgutil.resolve_name(one) if isinstance(one, str) else one for one in model_config.logits_processors or ()
    )
    if not any(issubclass(one, ConstraintProcessor) for one in loaded):
        raise VLLMValidationError(
            "an enforcer_ constraint needs --logits-processors enforcer_vllm:ConstraintProcessor, which this server "
            "has not loaded: give the constraint in structured_outputs"
        )


@functools.cache
def refuse_constrained_beams() -> None:
    """Make beam search over HTTP refuse a request's constraints, which it would drop."""
    for kind in (ChatCompletionRequest, CompletionRequest):
        kind.to_beam_search_params = _checked(kind.to_beam_search_params)


def _checked(to_beam_search_params: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(to_beam_search_params)
    def checked(request: Any, *arguments: Any, **options: Any) -> Any:
        if request.extract_structured_outputs() is not None or names_constraint(request.vllm_xargs):
            raise VLLMValidationError("use_beam_search cannot be used with a constraint, which vLLM would ignore")
        return to_beam_search_params(request, *arguments, **options)

    return checked
