"""What is read from a tokenizer, whichever library it comes from."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

RenderChat = Callable[[list[dict[str, Any]]], str]


class TokenizerContents(NamedTuple):
    """What a vocabulary needs to know about a tokenizer."""

    # Bytes by id. None for special and unknown tokens, unused ids, and the rare token with no fixed text.
    tokens: list[bytes | None]
    special_tokens: dict[str, int]
    eos_token_ids: tuple[int, ...]  # the tokenizer's own; a bare `tokenizers.Tokenizer` names none
    dummy_prefix: bool  # whether decoding drops the first token's leading space
    render_chat: RenderChat | None = None  # if it writes chats by code, in place of a template


def text_only(tokens: Sequence[bytes], specials: dict[str, int]) -> list[bytes | None]:
    texts = [token or None for token in tokens]
    for token_id in specials.values():
        texts[token_id] = None
    return texts


def end_ids(token_id: int | None) -> tuple[int, ...]:
    """SentencePiece says -1 where it has no end token, and transformers says None."""
    return () if token_id is None or token_id < 0 else (token_id,)
