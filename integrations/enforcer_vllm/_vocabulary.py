"""The vocabulary that agrees with the text that vLLM's detokenizer hands the user."""

from collections.abc import Sequence
from typing import Any

import enforcer

_SLOW_WINDOW = 7  # how many of the prompt's last tokens vLLM's Python detokenizer reads


def vocabulary_for(tokenizer: Any, prompt: Sequence[int] | None, skip_special_tokens: bool) -> enforcer.Vocabulary:
    """Give one of a tokenizer's two vocabularies: nothing that a request sends can make another be built."""
    opening = enforcer.Vocabulary.from_tokenizer(tokenizer)
    if not opening.dummy_prefix or prompt is None:
        return opening
    # vLLM decodes the output as the prompt's continuation, so its first space is real unless the prompt shows no text.
    seen = prompt if hasattr(tokenizer, "backend_tokenizer") else prompt[-_SLOW_WINDOW:]
    if (
        hasattr(tokenizer, "sp") and not skip_special_tokens
    ):  # Ergo's decodes afresh after a control token that it keeps
        is_real = any(map(opening.token_bytes, seen[-1:]))
    else:
        is_real = any(not skip_special_tokens or opening.token_bytes(token) for token in seen)
    if is_real:
        return enforcer.Vocabulary.from_tokenizer(tokenizer, dummy_prefix=False)
    return opening


def read_vocabularies(tokenizer: Any) -> set[enforcer.Vocabulary]:
    """Read all that requests can need, or stop start-up: without them the plugin could serve nothing."""
    try:
        return {vocabulary_for(tokenizer, prompt, skip_special_tokens=False) for prompt in (None, [0])}
    except enforcer.VocabularyError as error:
        raise enforcer.VocabularyError(
            f"byte-enforcer can serve no request for this model: {error}. Unset ENFORCER_VLLM to start without it"
        ) from error
