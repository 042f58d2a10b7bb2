"""Check a request in vLLM's front end, where a refusal is still a 400 and has cost the engine nothing."""

import copy
import re
import time
from collections.abc import Callable
from typing import Any

from vllm.exceptions import VLLMValidationError
from vllm.utils.mistral import is_mistral_tokenizer

import enforcer
from enforcer_vllm._fields import BUDGET, asks_for_budget, refusing, schema_text
from enforcer_vllm._grammar import compile_request, token_room
from enforcer_vllm._handing_on import hand_on, is_wrong, with_remark
from enforcer_vllm._metrics import metrics
from enforcer_vllm._reasoning import closing_tokens
from enforcer_vllm._settings import BACKEND
from enforcer_vllm._tags import has_free_text

# The rules by which mistral-common's grammar lets a chat hold prose. It puts one on plain chats too.
_MISTRALS_PROSE = re.compile(r"^body: [^\n]{0,20}content[^\n]{0,40}\n+fcalls:", re.MULTILINE)


def admit(request: Any, vllm_config: Any, tokenizer: Any, validate: Callable[..., None], *, has_reasoned: bool) -> None:
    """Refuse an `EngineCoreRequest`, or name the back end that serves it in its own copy of the parameters.

    Args:
        validate: vLLM's own check of a request's structured outputs, which also picks one of its back ends.
        has_reasoned: vLLM already knows that the output opens with no reasoning.
    """
    try:
        _admit(request, vllm_config, tokenizer, validate, has_reasoned)
    except VLLMValidationError as error:
        metrics().refused(error.__cause__ or error)
        raise


def _admit(request: Any, vllm_config: Any, tokenizer: Any, validate: Callable[..., None], has_reasoned: bool) -> None:
    params, model_config = request.sampling_params, vllm_config.model_config
    with refusing():
        if tokenizer is None or model_config.is_diffusion:
            raise ValueError("structured outputs need a tokenizer, and a model that writes from left to right")
        # Some routers mark the prefill leg only by its limit, and by the role of the instance that they send it to.
        if params.max_tokens == 1 and getattr(vllm_config.kv_transfer_config, "kv_role", None) == "kv_producer":
            params.extra_args = {**(params.extra_args or {}), BUDGET: 0}
        needs_budget, started = asks_for_budget(params), time.perf_counter()
        fields = params.structured_outputs = _sendable(params.structured_outputs)
        try:
            if params.ignore_eos and _is_chat(fields, tokenizer):
                raise ValueError("ignore_eos asks for text after the end of a chat's structural tag or grammar")
            compiled = compile_request(request, vllm_config, tokenizer)
        except ValueError as refusal:
            if is_wrong(fields, refusal):
                raise
            if needs_budget:
                raise with_remark(refusal, "and with enforcer_budget, no other back end can take it") from refusal
            config = vllm_config.structured_outputs_config
            hand_on(params, refusal, lambda params: validate(params, model_config, config, tokenizer))
            return metrics().handed_on(refusal)
        if params.ignore_eos:
            raise ValueError("ignore_eos cannot be used with structured outputs: the constraint ends the output")
        if needs_budget:
            _check_budget(compiled, token_room(request, model_config), vllm_config, has_reasoned)
        fields._backend = BACKEND
        metrics().served(compiled, time.perf_counter() - started)
        # vLLM would cut the text at a stop string, or add a stop token's text to it, and still report success.
        if not _is_chat(fields, tokenizer):
            params.stop, params.include_stop_str_in_output = [], False


def _is_chat(fields: Any, tokenizer: Any) -> bool:
    """A tool parser's tag or grammar around free text, where the client's own ways to stop must go on working."""
    if fields.structural_tag is not None:
        return has_free_text(fields.structural_tag)
    return bool(is_mistral_tokenizer(tokenizer) and _MISTRALS_PROSE.search(fields.grammar or ""))


def _check_budget(compiled: enforcer.CompiledConstraint, room: int, vllm_config: Any, has_reasoned: bool) -> None:
    compiled.matcher(max_tokens=room)
    config = vllm_config.structured_outputs_config
    if has_reasoned or not config.reasoning_parser or config.enable_in_reasoning:
        return
    closing = closing_tokens(vllm_config)
    if not closing:
        raise ValueError(
            f"enforcer_budget cannot close the reasoning, since the {config.reasoning_parser} parser names no end: "
            "set reasoning_start_str and reasoning_end_str in --reasoning-config"
        )
    try:
        compiled.matcher(max_tokens=room - len(closing))
    except enforcer.ConstraintError as error:
        raise ValueError(f"closing the reasoning takes {len(closing)} of the {room} tokens, and {error}") from None


def _sendable(fields: Any) -> Any:
    """A copy that survives the trip to the engine, which has no room for huge integers or lone surrogates."""
    fields = copy.copy(fields)
    fields.__post_init__()  # the engine runs this on arrival
    if fields.json is not None:
        fields.json = schema_text(fields.json)
    texts = (fields.json, fields.regex, fields.grammar, fields.structural_tag, fields.whitespace_pattern)
    for text in (*texts, *(fields.choice or ())):
        if isinstance(text, str):
            text.encode()
    return fields
