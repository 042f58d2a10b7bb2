"""The public functions. Their parameters have lm-format-enforcer's names and order, so that calls carry over."""

from typing import TYPE_CHECKING, Any

from enforcer_lmfe._rules import rules_of
from enforcer_lmfe._tokenizer_data import TokenizerData, as_tokenizer_data

if TYPE_CHECKING:
    from enforcer_lmfe._llama_cpp import LlamaProcessor
    from enforcer_lmfe._transformers import AllowedTokens


def build_token_enforcer_tokenizer_data(
    tokenizer: Any = None, use_bitmask: bool = False, vocab_size: int | None = None, *, llm: Any = None
) -> TokenizerData:
    """Read a vocabulary ahead of time. The other functions take the result in place of the tokenizer.

    Args:
        tokenizer: A transformers tokenizer or a `llama_cpp.Llama`.
        use_bitmask: Has no effect: masks are always packed, and each host gets the form that it needs.
        vocab_size: Tokens from this id on are never allowed. For transformers only.
        llm: Another name for `tokenizer`, as in lm-format-enforcer's llama.cpp module.
    """
    if (tokenizer is None) == (llm is None):
        raise TypeError("pass either a tokenizer or a Llama")
    return TokenizerData(llm if tokenizer is None else tokenizer, vocab_size)


def build_transformers_prefix_allowed_tokens_fn(
    tokenizer_data: Any, character_level_parser: Any, *, max_tokens: int | None = None
) -> "AllowedTokens":
    """A function for the `prefix_allowed_tokens_fn` argument of `generate` or a pipeline.

    Args:
        tokenizer_data: A tokenizer, or what `build_token_enforcer_tokenizer_data` made of it.
        character_level_parser: Any `CharacterLevelParser`, or an interegular FSM.
        max_tokens: A budget: each output is complete within this many tokens, its end token included, or within
            `generate`'s own limit if that is lower. Not for custom parsers.

    Raises:
        enforcer.ConstraintError: The parser's format is refused, or cannot be met within the budget.
    """
    from enforcer_lmfe._transformers import AllowedTokens

    return AllowedTokens(as_tokenizer_data(tokenizer_data), rules_of(character_level_parser), max_tokens)


def generate_enforced(
    model: Any, tokenizer: Any, character_level_parser: Any, *, max_tokens: int | None = None, **kwargs: Any
) -> Any:
    """Run `model.generate(**kwargs)` under a parser, as `build_transformers_prefix_allowed_tokens_fn` reads it.

    With one prompt, `return_dict_in_generate=True` and `output_scores=True`, the result has `enforced_scores`:
    columns that give, for each step of the first sequence, the token chosen and the one that the model wanted.
    """
    from enforcer_lmfe._transformers import generate

    allowed = build_transformers_prefix_allowed_tokens_fn(tokenizer, character_level_parser, max_tokens=max_tokens)
    return generate(model, allowed, kwargs)


def build_llamacpp_logits_processor(
    llm: Any, character_level_parser: Any, analyze: bool = False, *, max_tokens: int | None = None
) -> "LlamaProcessor":
    """A processor for llama-cpp-python's `logits_processor` list.

    Args:
        llm: A `llama_cpp.Llama`, or what `build_token_enforcer_tokenizer_data` made of it.
        character_level_parser: Any `CharacterLevelParser`, or an interegular FSM.
        analyze: Keep the latest output's logits, for `processor.analyzer.generate_report_dict(tokens)`.
        max_tokens: A budget: the output is complete within this many tokens. Not for custom parsers.

    Raises:
        enforcer.ConstraintError: The parser's format is refused, or cannot be met within the budget.
    """
    from enforcer_lmfe._llama_cpp import LlamaProcessor

    source = llm._source if isinstance(llm, TokenizerData) else llm
    return LlamaProcessor(rules_of(character_level_parser), source, analyze, max_tokens=max_tokens)
