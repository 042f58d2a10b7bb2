"""Reads each token's bytes from a loaded GGUF."""

import ctypes
import weakref
from typing import Any

import llama_cpp
from llama_cpp.llama_tokenizer import LlamaTokenizer

import enforcer
from enforcer_llama_cpp._chats import templates_of

_DETOKENIZE_BUFFER = 32
_BY_MODEL: weakref.WeakKeyDictionary[llama_cpp.Llama, dict[tuple[Any, ...], enforcer.Vocabulary]]
_BY_MODEL = weakref.WeakKeyDictionary()
_ADDED: weakref.WeakKeyDictionary[llama_cpp.Llama, list[str]] = weakref.WeakKeyDictionary()


def read_vocabulary(llm: llama_cpp.Llama, *, dummy_prefix: bool | None = False) -> enforcer.Vocabulary:
    """The vocabulary in a model's GGUF. Another call with the same arguments returns the same one.

    Every token at which llama.cpp stops is an end token, and control tokens are in `special_tokens` by name.

    Args:
        llm: The model. One loaded with `vocab_only=True` will do.
        dummy_prefix: Whether a space that opens the output is dropped. llama-cpp-python keeps it, hence the default.
            If you decode the tokens yourself, None does as the model's tokenizer does.

    Raises:
        VocabularyError: The tokenizer does not give each token exact bytes, or the model has been closed.
    """
    if dummy_prefix is None:
        is_sentencepiece = llama_cpp.llama_vocab_type(_handle(llm)) == llama_cpp.LLAMA_VOCAB_TYPE_SPM
        default = "true" if is_sentencepiece else "false"
        dummy_prefix = llm.metadata.get("tokenizer.ggml.add_space_prefix", default) == "true"
    return _cached(llm, dummy_prefix, printable_only=False)


def printable_vocabulary(llm: llama_cpp.Llama, *, dummy_prefix: bool = False) -> enforcer.Vocabulary:
    """The vocabulary less the long tokens that the host would leave out of its text."""
    _handle(llm)
    if not isinstance(llm.tokenizer_, LlamaTokenizer):
        raise enforcer.VocabularyError(
            f"this Llama decodes with {type(llm.tokenizer_).__name__}, whose text may differ from the GGUF's bytes: "
            "load it without `tokenizer=`"
        )
    return _cached(llm, dummy_prefix, printable_only=True)


def _cached(llm: llama_cpp.Llama, dummy_prefix: bool, *, printable_only: bool) -> enforcer.Vocabulary:
    handle = _handle(llm)
    template = templates_of(llm)[1]
    known, key = _BY_MODEL.setdefault(llm, {}), (dummy_prefix, printable_only, template)
    if key not in known:
        tokens, ends, special = _read(handle)
        if printable_only:
            for token, text in enumerate(tokens):
                if text and len(text) > _DETOKENIZE_BUFFER and llm.detokenize([token]) != text:
                    tokens[token] = None
        known[key] = enforcer.Vocabulary(
            tokens,
            eos_token_ids=ends,
            special_tokens=special,
            dummy_prefix=dummy_prefix,
            chat_template=template,
            bos_token=_name(handle, llm.token_bos()),
            eos_token=_name(handle, llm.token_eos()),
        )
    return known[key]


def _handle(llm: llama_cpp.Llama) -> Any:
    if not isinstance(llm, llama_cpp.Llama):
        raise TypeError(f"expected a llama_cpp.Llama, not {type(llm).__name__}")
    if llm.model is None:
        raise enforcer.VocabularyError("this Llama has been closed")
    handle: Any = llama_cpp.llama_model_get_vocab(llm.model)
    if llama_cpp.llama_vocab_type(handle) in (llama_cpp.LLAMA_VOCAB_TYPE_NONE, llama_cpp.LLAMA_VOCAB_TYPE_WPM):
        raise enforcer.VocabularyError("this GGUF has WordPiece or no tokenizer, so its tokens have no exact bytes")
    return handle


def added_tokens(llm: llama_cpp.Llama) -> list[str]:
    """The tokens that are text, but that llama.cpp matches whole."""
    if llm not in _ADDED:
        handle, flag = _handle(llm), llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
        tokens = range(llm.n_vocab())
        _ADDED[llm] = [_name(handle, token) for token in tokens if llama_cpp.llama_vocab_get_attr(handle, token) & flag]
    return _ADDED[llm]


def _name(handle: Any, token: int) -> str:
    return str(llama_cpp.llama_vocab_get_text(handle, token).decode(errors="replace")) if token >= 0 else ""


def _read(handle: Any) -> tuple[list[bytes | None], list[int], dict[str, int]]:
    tokens: list[bytes | None] = []
    ends, special = [], {}
    buffer = ctypes.create_string_buffer(256)
    for token in range(llama_cpp.llama_vocab_n_tokens(handle)):
        # A negative size is the room that the token needs.
        while (size := llama_cpp.llama_token_to_piece(handle, token, buffer, len(buffer), 0, False)) < 0:
            buffer = ctypes.create_string_buffer(-size)
        tokens.append(ctypes.string_at(buffer, size) or None)
        if llama_cpp.llama_vocab_is_eog(handle, token):
            ends.append(token)
        if llama_cpp.llama_vocab_is_control(handle, token) or ends[-1:] == [token]:
            special[_name(handle, token)] = token
    return tokens, ends, special
