"""The bytes of each token, and the index of them that matchers use."""

import functools
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from enforcer.engine.errors import VocabularyError
from enforcer.engine.runtime.recent import Recent
from enforcer.engine.runtime.stores import Store
from enforcer.engine.vocabulary.contents import RenderChat
from enforcer.engine.vocabulary.fewest import fewest_tokens
from enforcer.engine.vocabulary.trie import UNSPELLABLE, Trie

SPECIAL = b"\xff"  # never part of UTF-8, so no text can pass for a special token
BY_ID = re.compile(SPECIAL + rb"(\d+);")  # a special token; in an ending, it may also stand for any other
_Tokens = Sequence[bytes | None]


class Vocabulary:
    """The bytes of every token, with the tables that constraints share. Users make `enforcer.Vocabulary`."""

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        *,
        eos_token_ids: int | Iterable[int],
        special_tokens: Mapping[str, int] | None = None,
        dummy_prefix: bool = False,
        chat_template: str | None = None,
        bos_token: str | None = None,
        eos_token: str | None = None,
        render_chat: RenderChat | None = None,
    ) -> None:
        if not isinstance(chat_template, str | None):
            raise VocabularyError(f"chat_template is {type(chat_template).__name__}, not a template's text or None")
        self.eos_token_ids = as_ids(eos_token_ids)
        self.special_tokens = dict(special_tokens or {})
        self.dummy_prefix = dummy_prefix
        self._tokens = _text_tokens(tokens, self.eos_token_ids, self.special_tokens)
        ends = (name for name, token in self.special_tokens.items() if token == self.eos_token_ids[0])
        self.chat_template, self.bos_token, self.eos_token = chat_template, bos_token, eos_token or next(ends, None)
        self.render_chat = render_chat
        self.mask_words = (len(self._tokens) + 31) // 32
        self._names = {token: name for name, token in self.special_tokens.items() if token not in self.eos_token_ids}
        self._index = TokenIndex(self._tokens, self.eos_token_ids, self._names, dummy_prefix)
        self._store = Store()
        self._recent: Recent[Any] = Recent(self._store)
        self._prime()

    def _prime(self) -> None:
        """Fill the shared tables ahead of any constraint. The engine knows no language to fill them for."""

    def __len__(self) -> int:
        return len(self._tokens)

    def token_bytes(self, token: int) -> bytes | None:
        """The bytes of a token, or None if it is not text."""
        return self._tokens[token] if 0 <= token < len(self._tokens) else None

    def token_name(self, token: int) -> str:
        """The name of a special token that is not an end token. Empty for any other."""
        return self._names.get(token, "")

    def spell(self, data: bytes) -> list[int]:
        """Spell these bytes in tokens that are text, each as long as it can be."""
        tokens, ids = [], self._index.by_text
        while data:
            size = next((size for size in range(min(len(data), 256), 0, -1) if data[:size] in ids), 0)
            if not size:
                raise VocabularyError(f"no token spells the start of {data[:20]!r}")
            tokens.append(ids[data[:size]])
            data = data[size:]
        return tokens

    def decode(self, tokens: Iterable[int], *, keep_special: bool = False) -> str:
        """The text of a whole output. Only a character that was cut off reads as U+FFFD.

        Args:
            keep_special: Write the names of special tokens other than end tokens, as `Constraint.parse` needs.
        """
        names = self._names if keep_special else {}
        data = b"".join(self.token_bytes(token) or names.get(token, "").encode() for token in tokens)
        return (data.removeprefix(b" ") if self.dummy_prefix else data).decode(errors="replace")


class Spelled(NamedTuple):
    tokens: int  # how many it takes, or UNSPELLABLE
    first: int
    first_size: int  # in the text's bytes


class TokenIndex:
    """What the matcher needs of a vocabulary."""

    def __init__(self, tokens: _Tokens, ends: tuple[int, ...], special: Mapping[int, str], dummy_prefix: bool) -> None:
        texts = [token or b"" for token in tokens]
        singles = {text[0] for text in texts if len(text) == 1}
        splits_characters = singles.issuperset(range(0x80, 0xC0))
        is_never_utf8, is_broken, is_unusual, has_backslash = _flaws(texts)
        is_unusable = is_never_utf8 if splits_characters else is_broken
        for token in np.flatnonzero(is_unusable).tolist():
            texts[token] = b""
        # A flag for each token that is whole characters, none of them special in a JSON string.
        self.is_ordinary = (~(is_broken | is_unusual)).tobytes()
        self.end_tokens, self.end_ids = ends, np.array(ends, np.int32).tobytes()
        self.dummy_prefix, self._names = dummy_prefix, special
        self.has_backslash = bool(np.any(has_backslash & ~is_unusable))
        self.spellable = _spellable(texts, singles if splits_characters else set())
        for token in special:
            texts[token] = special_bytes(token)
        self.texts = tuple(texts)
        self.trie = self.opening_trie = Trie.of(self.texts)
        if dummy_prefix:
            ids, lengths = self.trie.ids.copy(), self.trie.lengths.copy()
            lengths -= np.frombuffer(self.trie.blob, np.uint8)[self.trie.ends[ids] - lengths] == ord(" ")
            self.opening_trie = Trie(self.trie.blob, self.trie.ends, ids, lengths)

    @functools.cached_property
    def names(self) -> Trie:
        """The special tokens alone, each spelling its name."""
        texts = [b""] * len(self.texts)
        for token, name in self._names.items():
            texts[token] = name.encode(errors="replace")
        return Trie.of(texts)

    @functools.cached_property
    def by_text(self) -> dict[bytes, int]:
        """Each text's token. Of equal ones the later wins: SentencePiece lists first those that it falls back on."""
        return {text: token for token, text in enumerate(self.texts) if text}

    def written(self, token: int) -> bytes:
        """A token's text, or its name if it is special."""
        return self._names[token].encode(errors="replace") if token in self._names else self.texts[token]

    def is_whole(self, trie: Trie) -> bool:
        return trie is self.trie or trie is self.opening_trie

    def spell(self, ending: bytes) -> Spelled:
        """Spell an ending in the fewest tokens."""
        first, *others = BY_ID.split(ending)
        count, token = fewest_tokens(self.trie, first)
        count += sum([1 + fewest_tokens(self.trie, text)[0] for text in others[1::2]])
        if first or not others:
            return Spelled(min(count, UNSPELLABLE), token, len(self.texts[token]))
        return Spelled(min(count, UNSPELLABLE), int(others[0]), len(special_bytes(int(others[0]))))


def special_bytes(token: int) -> bytes:
    """What stands for a special token inside the engine."""
    return SPECIAL + b"%d;" % token


def as_ids(ids: int | Iterable[int]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(map(operator.index, ids if isinstance(ids, Iterable) else [ids])))


def _text_tokens(tokens: _Tokens, ends: tuple[int, ...], special: Mapping[str, int]) -> _Tokens:
    if not ends:
        raise VocabularyError("there is no end-of-sequence token: pass eos_token_ids")
    texts = list(tokens)
    for token, text in () if {bytes, type(None)}.issuperset(map(type, texts)) else enumerate(texts):
        if text is not None and not isinstance(text, bytes):
            raise VocabularyError(f"token {token} is {type(text).__name__}, not bytes or None")
    for token in (*ends, *special.values()):
        if not 0 <= token < len(texts):
            raise VocabularyError(f"special token {token} is outside the vocabulary of {len(texts)} tokens")
        texts[token] = None
    return tuple(texts)


def _flaws(texts: list[bytes]) -> list[NDArray[np.bool_]]:
    """Which have a byte that no UTF-8 has, are not whole characters, are not plain in JSON, have a backslash."""
    data = b" ".join([*texts, b""])  # a character cannot run from one into the next
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    stops = np.cumsum(lengths + 1)
    # Each stray byte becomes one question mark, so the places stay the same.
    mended = data.decode(errors="surrogateescape").encode(errors="replace")
    codes = np.frombuffer(data, np.uint8)
    is_backslash = codes == ord("\\")
    by_byte = (
        (codes >> 1 == 0x60) | (codes >= 0xF5),
        codes != np.frombuffer(mended, np.uint8),
        (codes < 32) | (codes == ord('"')) | is_backslash,
        is_backslash,
    )
    found = [np.bincount(stops.searchsorted(np.flatnonzero(one), "right"), minlength=len(texts)) > 0 for one in by_byte]
    found[2] |= lengths == 0
    return found


def _spellable(texts: Sequence[bytes], single_bytes: set[int]) -> list[tuple[int, int]]:
    """Ranges of the characters that can be written alone, so that any text made of them can be finished."""
    ranges = [(byte, byte) for byte in single_bytes if byte < 0x80]
    for leads, bits, lowest in ((range(0xC2, 0xE0), 6, 0x80), (range(0xE0, 0xF0), 12, 0x800)):
        ranges += _lead_ranges(single_bytes.intersection(leads), leads.start & 0xF0, bits, lowest)
    ranges += _lead_ranges(single_bytes.intersection(range(0xF0, 0xF5)), 0xF0, 18, 0x10000)
    if not single_bytes:
        ranges += [(ord(word), ord(word)) for word in map(bytes.decode, texts) if len(word) == 1]
    return ranges


def _lead_ranges(leads: set[int], base: int, bits: int, lowest: int) -> list[tuple[int, int]]:
    return [(max((lead - base) << bits, lowest), min(((lead - base + 1) << bits) - 1, 0x10FFFF)) for lead in leads]
