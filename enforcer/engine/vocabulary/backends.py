"""Read the libraries that load a tokenizer.json: tokenizers, before and after 1.0, and fastokens."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from enforcer.engine.vocabulary.contents import TokenizerContents, text_only
from enforcer.engine.vocabulary.decoders import SPACE_MARK, inexact, read_decoder

_BYTE_LEVEL = {"type": "ByteLevel"}
_UNMARK = {"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "}
_PIECES = [_UNMARK, {"type": "ByteFallback"}, {"type": "Fuse"}]
_STRIP = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
_USUAL_DECODERS: list[dict[str, Any]] = [
    _BYTE_LEVEL,
    {"type": "Sequence", "decoders": _PIECES},
    {"type": "Sequence", "decoders": [*_PIECES, _STRIP]},
]


class _Tables(NamedTuple):
    """The parts of a tokenizer.json that decoding depends on, under the names that they have there."""

    model: dict[str, Any]
    decoder: dict[str, Any] | None
    added_tokens: list[dict[str, Any]]
    pieces: list[str | None]  # by id


def is_backend(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "to_str") or (hasattr(tokenizer, "id_to_token") and hasattr(tokenizer, "added_tokens"))


def read_backend(backend: Any, named_specials: Sequence[int], eos_token_ids: tuple[int, ...]) -> TokenizerContents:
    model, config, added, pieces = _tables(backend)
    _check_model(model)
    # In tokenizers 1.0 a byte-level model decodes by itself, and leaves tokens that it lacks as they are written.
    is_byte_level = model.get("byte_level")
    config = _BYTE_LEVEL if is_byte_level else config
    if config is None:
        raise inexact("it has no decoder to say what text its tokens are")
    decoder = read_decoder(config)
    tokens = decoder.decode([piece or "" for piece in pieces])
    for token in added if is_byte_level else ():
        if (piece := pieces[token["id"]]) and piece not in model["vocab"]:
            tokens[token["id"]] = piece.encode()

    # An ordinary token that merely serves as padding stays text, so a name counts only on an added token.
    specials = {token["content"]: token["id"] for token in added if token["special"] or token["id"] in named_specials}
    unknown = model.get("unk_token")
    for token_id in (pieces.index(unknown) if unknown and unknown in pieces else model.get("unk_id"), *eos_token_ids):
        if token_id is not None:
            specials[pieces[token_id]] = token_id
    return TokenizerContents(text_only(tokens, specials), specials, eos_token_ids, decoder.dummy_prefix)


def _tables(backend: Any) -> _Tables:
    if hasattr(backend, "from_json_str"):
        return _of_bare_fastokens(backend)
    if hasattr(backend, "id_to_token") and hasattr(getattr(backend, "model", None), "token_to_id"):
        return _of_attributes(backend)
    # A `CompiledTokenizer` shows its settings only in its pickle.
    saved = json.loads(backend.to_str() if hasattr(backend, "to_str") else backend.__reduce__()[1][0])
    compiled = backend.compile() if hasattr(backend, "compile") else backend
    added = _added_tokens(compiled)  # the saved ids are not always those that compiling gives
    return _Tables(saved["model"], saved.get("decoder"), added, _pieces(compiled, added))


def _of_attributes(backend: Any) -> _Tables:
    """Read tokenizers before 1.0, several times faster than by serialising it with its merges."""
    names = ("end_of_word_suffix", "continuing_subword_prefix", "unk_token")
    model = {"type": type(backend.model).__name__} | {name: getattr(backend.model, name, None) for name in names}
    if model["type"] == "Unigram":
        model["unk_id"] = json.loads(backend.model.__getstate__())["unk_id"]  # it has no attribute for this
    try:
        decoder = None if backend.decoder is None else json.loads(backend.decoder.__getstate__())
    except Exception as error:  # tokenizers raises a plain Exception for a decoder written in Python
        raise inexact("it has a custom decoder") from error
    added = _added_tokens(backend)
    return _Tables(model, decoder, added, _pieces(backend, added))


def _added_tokens(backend: Any) -> list[dict[str, Any]]:
    added = backend.added_tokens if hasattr(backend, "added_tokens") else backend.get_added_tokens_decoder()
    return [{"id": token_id, "content": token.content, "special": token.special} for token_id, token in added.items()]


def _pieces(backend: Any, added: list[dict[str, Any]]) -> list[str | None]:
    size = max(backend.get_vocab_size(True), backend.get_vocab_size(False), *(token["id"] + 1 for token in added))
    pieces = list(map(backend.id_to_token, range(size)))
    if None in pieces:
        # With holes, the count of tokens falls short of the highest id.
        pieces += map(backend.id_to_token, range(size, max(backend.get_vocab().values()) + 1))
    return pieces


def _of_bare_fastokens(backend: Any) -> _Tables:
    """It shows no settings, so its decoder is the usual one that agrees with it on all tokens."""
    added = backend.added_tokens()
    size = max([backend.vocab_size, *(token["id"] + 1 for token in added)])
    pieces = list(map(backend.id_to_token, range(size)))
    pieces += map(backend.id_to_token, range(size, size + pieces.count(None)))  # holes push ids past the count
    while pieces and pieces[-1] is None:
        pieces.pop()
    known = [piece for piece in pieces if piece]
    for config in _USUAL_DECODERS:
        if _decodes_alike(backend, config, known):
            return _Tables({}, config, added, pieces)
    raise inexact("a bare fastokens.Tokenizer hides its decoder, and this one decodes in no usual way")


def _decodes_alike(backend: Any, config: dict[str, Any], pieces: list[str]) -> bool:
    decoder = read_decoder(config)
    texts = zip(pieces, (token.decode(errors="replace") for token in decoder.decode(pieces)), strict=True)
    # Whole characters only, and a space first, to see whether it is dropped.
    whole = sorted((pair for pair in texts if "\ufffd" not in pair[1]), key=lambda pair: not pair[1].startswith(" "))
    expected = "".join(text for _, text in whole)
    decoded: str = backend.decode_tokens([piece for piece, _ in whole])
    return decoded == (expected.removeprefix(" ") if decoder.dummy_prefix else expected)


def _check_model(model: dict[str, Any]) -> None:
    if model.get("type") == "WordPiece":
        raise inexact("WordPiece does not record the spaces between words")
    if suffix := model.get("end_of_word_suffix"):
        raise inexact(f"its end-of-word suffix {suffix!r} is a space or nothing, depending on what follows")
    if prefix := model.get("continuing_subword_prefix"):
        raise inexact(f"it marks the inside of words with {prefix!r} and does not record the spaces between them")
