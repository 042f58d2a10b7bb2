"""The entry point that SGLang calls in each of its processes. The engine is imported only if the back end is picked."""

from typing import Any

NAME = "enforcer"


def register() -> None:
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.server_args import add_grammar_backend_choices

    register_grammar_backend(NAME, _create)
    add_grammar_backend_choices([NAME])


def _create(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    from enforcer_sglang._backend import create_backend

    return create_backend(tokenizer, vocab_size, eos_token_ids)
