"""Check a request in vLLM's front end, where a refusal is still a 400 and has cost the engine nothing."""

import copy
from typing import Any

from vllm.utils import length_from_prompt_token_ids_or_embeds

from enforcer_vllm._fields import refusing, schema_text, wants_budget
from enforcer_vllm._grammar import RequestGrammar


def admit(request: Any, vllm_config: Any, tokenizer: Any) -> None:
    """Refuse an `EngineCoreRequest` whose constraint cannot be served, or adjust its own copy of the parameters."""
    params = request.sampling_params
    with refusing():
        if tokenizer is None or vllm_config.model_config.is_diffusion:
            raise ValueError("structured outputs need a tokenizer, and a model that writes from left to right")
        if params.ignore_eos:
            raise ValueError("ignore_eos cannot be used with structured outputs: the constraint ends the output")
        if wants_budget(params):
            params.max_tokens = _budget(request, vllm_config)
        params.structured_outputs = _sendable(params.structured_outputs)
        RequestGrammar(params, request.prompt_token_ids, vllm_config, tokenizer)
    # vLLM would cut the text at a stop string, or add a stop token's text to it, and still report success.
    params.stop, params.include_stop_str_in_output = [], False


def _budget(request: Any, vllm_config: Any) -> int:
    config = vllm_config.structured_outputs_config
    if config.reasoning_parser and not config.enable_in_reasoning:
        raise ValueError("enforcer_budget cannot be used with a reasoning parser, which hides tokens from the budget")
    prompt_length = length_from_prompt_token_ids_or_embeds(request.prompt_token_ids, request.prompt_embeds)
    return int(min(request.sampling_params.max_tokens, vllm_config.model_config.max_model_len - prompt_length))


def _sendable(fields: Any) -> Any:
    """A copy that survives the trip to the engine, which has no room for huge integers or lone surrogates."""
    fields = copy.copy(fields)
    fields.__post_init__()  # the engine runs this on arrival
    if fields.json is not None:
        fields.json = schema_text(fields.json)
    for text in (fields.json, fields.regex, fields.grammar, fields.whitespace_pattern):
        if text is not None:
            text.encode()
    return fields
