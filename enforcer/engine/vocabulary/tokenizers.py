"""Read each token's exact bytes out of a tokenizer object.

Decoding tokens one at a time loses partial characters and leading spaces, so the bytes come from the
tokenizer's own tables. Tokenizers are recognised by their attributes: no library is imported to read one.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from enforcer.engine.errors import VocabularyError
from enforcer.engine.vocabulary.backends import is_backend, read_backend
from enforcer.engine.vocabulary.contents import TokenizerContents, end_ids, text_only
from enforcer.engine.vocabulary.decoders import SPACE_MARK, byte_fallback_bytes, inexact
from enforcer.engine.vocabulary.mistral_chats import MistralChats

_SPACED_WORD = re.compile(rb" [A-Za-z]+")


class Template(NamedTuple):
    """A chat template, and the names of tokens that it is given."""

    chat_template: str | None
    bos_token: str | None
    eos_token: str | None


def unwrap(tokenizer: Any) -> Any:
    """Give the transformers tokenizer in a multimodal processor, or in vLLM's or MLX's wrapper, or else itself."""
    held = (getattr(tokenizer, name, None) for name in ("tokenizer", "transformers_tokenizer", "_tokenizer"))
    return next((inner for inner in held if hasattr(inner, "convert_ids_to_tokens")), tokenizer)


def read_template(tokenizer: Any) -> Template:
    """Read the template that transformers would pick for a chat with tools. A processor's own comes first."""
    text, bos_token, eos_token = (getattr(unwrap(tokenizer), name, None) for name in Template._fields)
    text = getattr(tokenizer, "chat_template", None) or text
    if isinstance(text, Mapping):
        text = text.get("tool_use", text.get("default"))
    return Template(text or None, bos_token and str(bos_token), eos_token and str(eos_token))


def revision(tokenizer: Any) -> Hashable:
    """Give what changes when tokens are added to a tokenizer."""
    if hasattr(tokenizer, "__len__"):
        return len(tokenizer)
    if hasattr(tokenizer, "get_vocab_size"):
        return int(tokenizer.get_vocab_size())
    return hash(tokenizer.to_str()) if hasattr(tokenizer, "to_str") else getattr(tokenizer, "vocab_size", None)


def instruct_tokenizer(tokenizer: Any) -> Any:
    """Give the part of a mistral-common tokenizer that writes chats. None for any other tokenizer."""
    tokenizer = unwrap(tokenizer)
    return getattr(getattr(tokenizer, "tokenizer", tokenizer), "instruct_tokenizer", None)


def read_tokenizer(tokenizer: Any) -> TokenizerContents:
    """Read a tokenizer of tokenizers, fastokens, tiktoken, sentencepiece or mistral-common, bare or in a wrapper.

    Raises:
        VocabularyError: the tokens' bytes cannot be known exactly.
    """
    if hasattr(tokenizer, "backend_tokenizer"):
        return read_backend(tokenizer.backend_tokenizer, tokenizer.all_special_ids, _eos_token_ids(tokenizer))
    if is_backend(tokenizer):
        return read_backend(tokenizer, (), ())
    if (instruct := instruct_tokenizer(tokenizer)) is not None:
        contents = read_tokenizer(instruct.tokenizer)
        return contents._replace(render_chat=MistralChats(instruct, contents))
    if hasattr(tokenizer, "id_to_byte_piece"):
        return _read_tekken(tokenizer)
    # Each model's wrapper has a name of its own for what it wraps.
    for held in (tokenizer, getattr(tokenizer, "sp_model", None), *getattr(tokenizer, "__dict__", {}).values()):
        if hasattr(type(held), "decode_single_token_bytes"):
            return _read_tiktoken(tokenizer, held)
        if hasattr(type(held), "is_byte") and hasattr(type(held), "piece_to_id"):
            return _read_sentencepiece(tokenizer, held)
    raise VocabularyError(
        f"cannot read a {type(tokenizer).__name__} as a tokenizer: expected one of tokenizers, fastokens, tiktoken, "
        "sentencepiece or mistral-common, or a tokenizer or processor that holds one. For any other, give each "
        "token's bytes to Vocabulary(tokens, eos_token_ids=...)"
    )


def _read_tekken(tekken: Any) -> TokenizerContents:
    specials = {tekken.id_to_piece(token_id): token_id for token_id in range(tekken.num_special_tokens)}
    tokens: list[bytes | None] = [None] * tekken.num_special_tokens
    tokens += map(tekken.id_to_byte_piece, range(tekken.num_special_tokens, tekken.n_words))
    return TokenizerContents(tokens, specials, end_ids(tekken.eos_id), dummy_prefix=False)


def _read_tiktoken(tokenizer: Any, encoding: Any) -> TokenizerContents:
    """Read an `Encoding`. `tokenizer` is its wrapper, or itself."""
    specials, added = dict(encoding._special_tokens), getattr(tokenizer, "added_tokens_decoder", {})
    ends = end_ids(specials.get("<|endoftext|>")) if tokenizer is encoding else _eos_token_ids(tokenizer)
    tokens = [b""] * (max([encoding.max_token_value, *added, *ends]) + 1)
    for token_id in range(encoding.n_vocab):
        with contextlib.suppress(KeyError):  # an id that is not used
            tokens[token_id] = encoding.decode_single_token_bytes(token_id)
    named = set(getattr(tokenizer, "all_special_ids", ()))
    for token_id, token in added.items():
        if token.special or token_id in named:
            specials.setdefault(token.content, token_id)
            tokens[token_id] = b""
        elif not tokens[token_id]:
            tokens[token_id] = token.content.encode()
    texts = text_only(tokens, specials)
    return TokenizerContents(texts, specials, ends, _drops_first_space(tokenizer.decode, texts))


def _read_sentencepiece(tokenizer: Any, model: Any) -> TokenizerContents:
    """Read a `SentencePieceProcessor`. `tokenizer` is its wrapper, or itself."""
    if hasattr(tokenizer, "convert_ids_to_tokens"):
        pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        decode = functools.partial(tokenizer.decode, skip_special_tokens=True)
    else:
        pieces, decode = list(map(model.id_to_piece, range(len(model)))), tokenizer.decode
    added = [token_id for token_id, token in getattr(tokenizer, "added_tokens_decoder", {}).items() if token.special]
    specials = {pieces[token_id]: token_id for token_id in (*getattr(tokenizer, "all_special_ids", ()), *added)}
    tokens = []
    for token_id, piece in enumerate(pieces):
        # Some tokenizers shift the model's ids, so a piece's kind is looked up by its name.
        model_id = model.piece_to_id(piece)
        in_model = model.id_to_piece(model_id) == piece
        if in_model and (model.is_control(model_id) or model.is_unknown(model_id)):
            specials[piece] = token_id
        is_byte = in_model and model.is_byte(model_id)
        tokens.append(byte_fallback_bytes(piece) if is_byte else piece.replace(SPACE_MARK, " ").encode())

    texts = text_only(tokens, specials)
    dummy_prefix = _drops_first_space(decode, texts)
    if dummy_prefix:
        # SentencePiece drops a leading mark but keeps a leading <0x20>, and a vocabulary has one rule for both.
        for token_id, piece in enumerate(pieces):
            if tokens[token_id].startswith(b" ") and not piece.startswith(SPACE_MARK):
                texts[token_id] = None
    return TokenizerContents(texts, specials, end_ids(getattr(tokenizer, "eos_token_id", model.eos_id())), dummy_prefix)


def _drops_first_space(decode: Callable[[list[int]], str], tokens: list[bytes | None]) -> bool:
    """Whether decoding drops a first space. It is tried, since a wrapper may decode in its own way, or shift ids."""
    for token_id, token in enumerate(tokens):
        if token and _SPACED_WORD.fullmatch(token):
            expected, decoded = token.decode() * 2, decode([token_id, token_id])
            if decoded not in (expected, expected[1:]):
                raise inexact(f"it decodes the pieces of {expected!r} as {decoded!r}")
            return decoded != expected
    return b" " in tokens and not decode([tokens.index(b" ")])


def _eos_token_ids(tokenizer: Any) -> tuple[int, ...]:
    return end_ids(getattr(tokenizer, "eos_token_id", None))
