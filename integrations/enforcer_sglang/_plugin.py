"""The entry point that SGLang calls in each of its processes. The engine is imported only if the back end is picked."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

NAME = "enforcer"


def register() -> None:
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType
    from sglang.srt.server_args import add_grammar_backend_choices

    register_grammar_backend(NAME, _create)
    add_grammar_backend_choices([NAME])
    hooks: dict[str, Callable[..., Any]] = {
        "function_call.function_call_parser.FunctionCallParser.get_structure_constraint": _with_auto_tags,
        "entrypoints.openai.serving_chat.OpenAIServingChat._template_turn_grammar": _with_turn_tags,
        "constrained.grammar_manager.GrammarManager._apply_request_reasoning_config": _with_request,
        "sampling.grammar_mask.build_grammar_mask": _with_agreement,
        "sampling.grammar_mask._generate_token_bitmask": _with_agreement,
    }
    for target, hook in hooks.items():
        HookRegistry.register(f"sglang.srt.{target}", hook, HookType.AROUND)


def _create(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    from enforcer_sglang._backend import create_backend

    return create_backend(tokenizer, vocab_size, eos_token_ids)


def _is_picked() -> bool:
    from sglang.srt.runtime_context import get_context

    try:
        return bool(get_context().config_leaf("grammar_backend") == NAME)
    except ValueError:  # no server has been configured in this process
        return False


def _with_auto_tags(original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Have SGLang write the tag for `tool_choice: "auto"`, which it does only for a back end named XGrammar."""
    if options.get("allow_auto_structural_tag") is False and _is_picked():
        options["allow_auto_structural_tag"] = True
    return original(*arguments, **options)


def _with_turn_tags(original: Callable[..., Any], chat: Any) -> Any:
    """Have SGLang write the tag that frames each turn of a model with a response template, as for XGrammar."""
    if chat.tokenizer_manager.config_value("grammar_backend") != NAME:
        return original(chat)
    manager = SimpleNamespace(config_value=lambda name: "xgrammar")
    return original(SimpleNamespace(tool_call_parser=chat.tool_call_parser, tokenizer_manager=manager))


def _with_request(original: Callable[..., Any], manager: Any, request: Any) -> None:
    """Show a request to the grammar that it has just been given. The scheduler has settled its token limit by now."""
    original(manager, request)
    if _is_picked():
        from enforcer_sglang._requests import adopt

        only_prefills = manager.scheduler.disaggregation_mode.value == "prefill"
        adopt(request, manager._active_sync_groups(), only_prefills=only_prefills)


def _with_agreement(original: Callable[..., Any], grammars: Any, *arguments: Any, **options: Any) -> Any:
    """Have the ranks share their failures whenever they build a batch's masks."""
    build = functools.partial(original, grammars, *arguments, **options)
    if not (grammars and _is_picked()):
        return build()
    from enforcer_sglang._ranks import agreed_masks

    return agreed_masks(build, grammars)
