"""lm-format-enforcer's transformers and llama.cpp functions, served by our engine.

    from enforcer_lmfe import build_transformers_prefix_allowed_tokens_fn

Each host is imported only by the functions that need it.
"""

from enforcer_lmfe._api import (
    build_llamacpp_logits_processor,
    build_token_enforcer_tokenizer_data,
    build_transformers_prefix_allowed_tokens_fn,
    generate_enforced,
)

__all__ = [
    "build_llamacpp_logits_processor",
    "build_token_enforcer_tokenizer_data",
    "build_transformers_prefix_allowed_tokens_fn",
    "generate_enforced",
]
