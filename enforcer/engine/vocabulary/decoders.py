"""Turn a tokenizer's pieces (`Ġyes`, `▁yes`, `<0x0A>`) into the bytes that its decoder makes of them.

A decoder of the `tokenizers` library is a chain of steps over a whole sequence. Masks need a text for each
token on its own, so only the chains that amount to that are accepted.
"""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from enforcer.engine.errors import VocabularyError

SPACE_MARK = "▁"

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def _byte_level_table() -> list[int]:
    """Make a `str.translate` table: GPT-2's alphabet to Latin-1, and any other character to outside Latin-1."""
    visible = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    shifted = [byte for byte in range(0x100) if byte not in visible]
    return [code if code in visible else 0xFFFD for code in range(0x100)] + shifted


_BYTE_LEVEL_TABLE = _byte_level_table()


def byte_level_bytes(piece: str) -> bytes:
    try:
        return piece.translate(_BYTE_LEVEL_TABLE).encode("latin-1")
    except UnicodeEncodeError:
        # An added token with a character outside the alphabet: the decoder keeps all of it as written.
        return piece.encode()


def _all_as_bytes(pieces: list[str], to_bytes: Callable[[str], bytes]) -> list[bytes]:
    if to_bytes is not byte_level_bytes:
        return list(map(to_bytes, pieces))
    # All at once. No piece but an added token has a character outside the alphabet.
    codes = np.frombuffer("".join(pieces).encode("utf-32-le"), "<u4")
    mapped = np.array([*_BYTE_LEVEL_TABLE, 0xFFFD], np.uint16).take(codes, mode="clip")
    stops = np.cumsum(np.fromiter(map(len, pieces), np.int64, len(pieces)))
    blob, bounds = mapped.astype(np.uint8).tobytes(), [0, *stops.tolist()]
    tokens = [blob[start:stop] for start, stop in itertools.pairwise(bounds)]
    for index in set(stops.searchsorted(np.flatnonzero(mapped > 0xFF), "right").tolist()):
        tokens[index] = byte_level_bytes(pieces[index])
    return tokens


def byte_fallback_bytes(piece: str) -> bytes:
    match = _BYTE_PIECE.fullmatch(piece)
    return bytes.fromhex(match[1]) if match else piece.encode()


class Decoder(NamedTuple):
    """What a chain of steps does to each piece."""

    replacements: tuple[tuple[str, str], ...]
    to_bytes: Callable[[str], bytes]
    dummy_prefix: bool
    erased_in_first_token: str | None

    def decode(self, pieces: list[str]) -> list[bytes]:
        """Give each piece's bytes; none for one that loses more, or less, than one leading space when it is first."""
        for old, new in self.replacements:
            pieces = [piece.replace(old, new) for piece in pieces]
        if self.erased_in_first_token is None:
            return _all_as_bytes(pieces, self.to_bytes)
        mark = self.erased_in_first_token
        tokens = [self.to_bytes(piece.replace(mark, " ")) for piece in pieces]
        return [
            token if self.to_bytes(piece.replace(mark, "")) == token.removeprefix(b" ") else b""
            for piece, token in zip(pieces, tokens, strict=True)
        ]


def read_decoder(config: dict[str, Any]) -> Decoder:
    """Read the "decoder" of a tokenizer.json: replacements, then bytes, then joining, then the dummy prefix."""
    steps = list(_flatten(config))

    def take(kind: str) -> dict[str, Any] | None:
        return steps.pop(0) if steps and steps[0]["type"] == kind else None

    replacements = []
    while replace := take("Replace"):
        if not replace["pattern"].get("String"):
            raise _refusal(replace)
        replacements.append((replace["pattern"]["String"], replace["content"]))

    erased = None
    if metaspace := take("Metaspace"):
        if metaspace["prepend_scheme"] == "never":
            replacements.append((metaspace["replacement"], " "))
        else:
            erased = metaspace["replacement"]

    to_bytes: Callable[[str], bytes] = str.encode
    if byte_level := take("ByteLevel"):
        to_bytes = byte_level_bytes
    elif take("ByteFallback"):
        to_bytes = byte_fallback_bytes

    # Strip works on each token, unless an earlier step has joined them into one.
    joined = take("Fuse") or byte_level
    dummy_prefix = erased is not None
    if joined and not dummy_prefix and (strip := take("Strip")):
        if (strip["content"], strip["start"], strip["stop"]) != (" ", 1, 0):
            raise _refusal(strip)
        dummy_prefix = True

    if steps:
        raise _refusal(steps[0])
    return Decoder(tuple(replacements), to_bytes, dummy_prefix, erased)


def _flatten(config: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if config["type"] == "Sequence":
        for step in config["decoders"]:
            yield from _flatten(step)
    else:
        yield config


def _refusal(step: dict[str, Any]) -> VocabularyError:
    reason = "with these settings or at this place in the chain, is not known to give each token a fixed text"
    return inexact(f"its decoder has a {step['type']} step that, {reason}: {step}")


def inexact(reason: str) -> VocabularyError:
    return VocabularyError(f"cannot read this tokenizer exactly: {reason}")
