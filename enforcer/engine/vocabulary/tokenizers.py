"""Read each token's exact bytes out of a tokenizer object.

Decoding tokens one at a time loses partial characters and leading spaces, so the bytes come from the
tokenizer's own tables. Tokenizers are recognised by their attributes: their libraries are never imported.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from enforcer.engine.errors import VocabularyError
from enforcer.engine.vocabulary.decoders import SPACE_MARK, byte_fallback_bytes, inexact, read_decoder

_SPACED_WORD = re.compile(rb" [A-Za-z]+")


class TokenizerContents(NamedTuple):
    """What a vocabulary needs to know about a tokenizer."""

    # Bytes by id. None for special and unknown tokens, unused ids, and the rare token with no fixed text.
    tokens: list[bytes | None]
    special_tokens: dict[str, int]
    eos_token_ids: tuple[int, ...]  # the tokenizer's own; a bare `tokenizers.Tokenizer` names none
    dummy_prefix: bool  # whether decoding drops the first token's leading space


class Template(NamedTuple):
    """A chat template, and the names of tokens that it is given."""

    chat_template: str | None
    bos_token: str | None
    eos_token: str | None


def unwrap(tokenizer: Any) -> Any:
    """Give a multimodal processor's tokenizer, and anything else as it is."""
    return tokenizer if hasattr(tokenizer, "encode") else getattr(tokenizer, "tokenizer", tokenizer)


def read_template(tokenizer: Any) -> Template:
    """Read the template that transformers would pick for a chat with tools. A processor's own comes first."""
    text, bos_token, eos_token = (getattr(unwrap(tokenizer), name, None) for name in Template._fields)
    text = getattr(tokenizer, "chat_template", None) or text
    if isinstance(text, Mapping):
        text = text.get("tool_use", text.get("default"))
    return Template(text or None, bos_token and str(bos_token), eos_token and str(eos_token))


def read_tokenizer(tokenizer: Any) -> TokenizerContents:
    """Read a transformers tokenizer (tokenizers, sentencepiece or mistral-common backend) or a `tokenizers.Tokenizer`.

    Raises:
        VocabularyError: the tokens' bytes cannot be known exactly.
    """
    if hasattr(tokenizer, "backend_tokenizer"):
        return _read_tokenizers(tokenizer.backend_tokenizer, tokenizer.all_special_ids, _eos_token_ids(tokenizer))
    if hasattr(tokenizer, "get_added_tokens_decoder"):
        return _read_tokenizers(tokenizer, (), ())
    if hasattr(tokenizer, "sp_model"):
        pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        added_specials = [token_id for token_id, added in tokenizer.added_tokens_decoder.items() if added.special]
        return _read_sentencepiece(tokenizer, tokenizer.sp_model, pieces, added_specials)
    if hasattr(getattr(tokenizer, "tokenizer", None), "instruct_tokenizer"):
        return _read_mistral_common(tokenizer)
    raise VocabularyError(
        f"cannot read a {type(tokenizer).__name__} as a tokenizer: expected a tokenizers.Tokenizer, or a transformers "
        "tokenizer backed by tokenizers, sentencepiece or mistral-common. For any other, give each token's bytes to "
        "Vocabulary(tokens, eos_token_ids=...)"
    )


def _read_tokenizers(backend: Any, named_specials: Sequence[int], eos_token_ids: tuple[int, ...]) -> TokenizerContents:
    _check_model(backend.model)
    decoder = read_decoder(_decoder_config(backend.decoder))
    added = backend.get_added_tokens_decoder()

    # Asking id by id is several times faster than serialising the tokenizer, which includes its merges.
    size = max(backend.get_vocab_size(True), backend.get_vocab_size(False), max(added, default=-1) + 1)
    pieces = list(map(backend.id_to_token, range(size)))
    if None in pieces:
        # With holes, the count of tokens falls short of the highest id.
        pieces += map(backend.id_to_token, range(size, max(backend.get_vocab().values()) + 1))

    # An ordinary token that merely serves as padding stays text, so a name counts only on an added token.
    specials = {token.content: i for i, token in added.items() if token.special or i in named_specials}
    for token_id in (*_unknown_token_ids(backend), *eos_token_ids):
        specials[pieces[token_id]] = token_id
    tokens = decoder.decode([piece or "" for piece in pieces])
    return TokenizerContents(_text_only(tokens, specials), specials, eos_token_ids, decoder.dummy_prefix)


def _check_model(model: Any) -> None:
    if type(model).__name__ == "WordPiece":
        raise inexact("WordPiece does not record the spaces between words")
    if suffix := getattr(model, "end_of_word_suffix", None):
        raise inexact(f"its end-of-word suffix {suffix!r} is a space or nothing, depending on what follows")
    if prefix := getattr(model, "continuing_subword_prefix", None):
        raise inexact(f"it marks the inside of words with {prefix!r} and does not record the spaces between them")


def _decoder_config(decoder: Any) -> dict[str, Any]:
    if decoder is None:
        raise inexact("it has no decoder to say what text its tokens are")
    try:
        config: dict[str, Any] = json.loads(decoder.__getstate__())
    except Exception as error:  # tokenizers raises a plain Exception for a decoder written in Python
        raise inexact("it has a custom decoder") from error
    return config


def _unknown_token_ids(backend: Any) -> tuple[int, ...]:
    model = backend.model
    if type(model).__name__ == "Unigram":
        # Unigram has no attribute for it.
        token_id = json.loads(model.__getstate__())["unk_id"]
    else:
        token_id = backend.token_to_id(model.unk_token) if model.unk_token else None
    return () if token_id is None else (token_id,)


def _read_mistral_common(tokenizer: Any) -> TokenizerContents:
    inner = tokenizer.tokenizer.instruct_tokenizer.tokenizer
    if not hasattr(inner, "id_to_byte_piece"):
        pieces = list(map(inner.id_to_piece, range(inner.n_words)))
        return _read_sentencepiece(tokenizer, inner._model, pieces, [])
    # Tekken: the special tokens come first.
    specials = {inner.id_to_piece(token_id): token_id for token_id in range(inner.num_special_tokens)}
    tokens: list[bytes | None] = [None] * inner.num_special_tokens
    tokens += map(inner.id_to_byte_piece, range(inner.num_special_tokens, inner.n_words))
    return TokenizerContents(tokens, specials, _eos_token_ids(tokenizer), dummy_prefix=False)


def _read_sentencepiece(tokenizer: Any, model: Any, pieces: list[str], added_specials: list[int]) -> TokenizerContents:
    specials = {pieces[token_id]: token_id for token_id in (*tokenizer.all_special_ids, *added_specials)}
    tokens = []
    for token_id, piece in enumerate(pieces):
        # Some tokenizers shift the model's ids, so a piece's kind is looked up by its name.
        model_id = model.piece_to_id(piece)
        in_model = model.id_to_piece(model_id) == piece
        if in_model and (model.is_control(model_id) or model.is_unknown(model_id)):
            specials[piece] = token_id
        is_byte = in_model and model.is_byte(model_id)
        tokens.append(byte_fallback_bytes(piece) if is_byte else piece.replace(SPACE_MARK, " ").encode())

    texts = _text_only(tokens, specials)
    dummy_prefix = _drops_first_space(tokenizer, texts)
    if dummy_prefix:
        # SentencePiece drops a leading mark but keeps a leading <0x20>, and a vocabulary has one rule for both.
        for token_id, piece in enumerate(pieces):
            if tokens[token_id].startswith(b" ") and not piece.startswith(SPACE_MARK):
                texts[token_id] = None
    return TokenizerContents(texts, specials, _eos_token_ids(tokenizer), dummy_prefix)


def _drops_first_space(tokenizer: Any, tokens: list[bytes | None]) -> bool:
    """Whether decoding drops a first space. It is tried, since wrappers override what SentencePiece says."""
    for token_id, token in enumerate(tokens):
        if token and _SPACED_WORD.fullmatch(token):
            expected = token.decode() * 2
            # Unless it skips special tokens, mistral-common returns the raw pieces.
            decoded = tokenizer.decode([token_id, token_id], skip_special_tokens=True)
            if decoded not in (expected, expected[1:]):
                raise inexact(f"it decodes the pieces of {expected!r} as {decoded!r}")
            return bool(decoded != expected)
    return b" " in tokens and not tokenizer.decode([tokens.index(b" ")], skip_special_tokens=True)


def _text_only(tokens: list[bytes], specials: dict[str, int]) -> list[bytes | None]:
    texts = [token or None for token in tokens]
    for token_id in specials.values():
        texts[token_id] = None
    return texts


def _eos_token_ids(tokenizer: Any) -> tuple[int, ...]:
    return () if tokenizer.eos_token_id is None else (tokenizer.eos_token_id,)
