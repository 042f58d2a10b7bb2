"""Run any `CharacterLevelParser` as a matcher, feeding it whole characters from the tokens' exact bytes."""

import copy
import functools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from lmformatenforcer import CharacterLevelParser, RegexParser, SequenceParser, UnionParser
from numpy.typing import NDArray

import enforcer
from enforcer_lmfe._character_trie import Node, character_trie, split_utf8
from enforcer_lmfe._config import config_of

_MOST_MASKS = 1024


class ParserMatcher:
    """The part of `enforcer.Matcher` that a `Follower` uses to go forward. It deals with what follows an end token."""

    was_cut_short = False  # There is no budget.

    def __init__(self, parser: CharacterLevelParser, vocabulary: enforcer.Vocabulary) -> None:
        self._vocabulary, self._trie = vocabulary, character_trie(vocabulary)
        # Parsers read "any character" from their config, and expect the host to put the tokenizer's there.
        config = config_of(parser)
        config.alphabet = "".join(sorted(self._trie.alphabet.union(config.alphabet)))
        parser.config = config
        self._parser = parser
        self._pending = b""  # The start of a character that the parser has not seen yet.
        self._drops_space = vocabulary.dummy_prefix
        self._masks: dict[Hashable, NDArray[np.int32]] = {}  # Shared with forks.

    @property
    def can_end(self) -> bool:
        return not self._pending and self._parser.can_end()

    def fork(self) -> "ParserMatcher":
        return copy.copy(self)

    def advance(self, token: int) -> bool:
        if token in self._vocabulary.eos_token_ids:
            return self.can_end
        after = self._after(token)
        if after is not None:
            self._parser, self._pending = after
            self._drops_space = False
        return after is not None

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        state = _state_key(self._parser)
        key = (state, self._pending, self._drops_space)
        mask = self._masks.get(key)
        if mask is None:
            mask = self._mask()
            if state is not None:
                if len(self._masks) >= _MOST_MASKS:
                    self._masks.clear()
                self._masks[key] = mask
        row[: len(mask)], row[len(mask) :] = mask, 0

    def _mask(self) -> NDArray[np.int32]:
        allowed = np.zeros(32 * self._vocabulary.mask_words, np.bool_)
        allowed[self._text_tokens()] = True
        allowed[list(self._vocabulary.eos_token_ids)] = self.can_end
        if not allowed.any():
            raise enforcer.ConstraintError(
                f"{type(self._parser).__name__} is at a dead end: it cannot end, and no token spells any of "
                f"the characters that it allows ({self._parser.get_allowed_characters()[:40]!r})"
            )
        return np.packbits(allowed, bitorder="little").view("<i4")

    def _text_tokens(self) -> list[int]:
        trie, parser = self._trie, self._parser
        if self._pending:
            return [token for token in trie.continuing if self._after(token)]
        if self._drops_space:
            unspaced = Node(
                {first: node for first, node in trie.root.children.items() if first != " "}, trie.root.tokens
            )
            return [*_walk(unspaced, parser), *_walk(trie.root.children.get(" ", Node()), parser)]
        if room := self._free_text_room():
            plain = np.flatnonzero((trie.plain_lengths > 0) & (trie.plain_lengths <= room))
            return [*plain.tolist(), *_walk(trie.not_plain, parser)]
        return list(_walk(trie.root, parser))

    def _free_text_room(self) -> int:
        """How many plain characters the parser promises to take, if it says that it is inside a JSON string."""
        match None if self._pending or self._drops_space else self._parser.shortcut_key():
            case ("json_freetext", int(length), _, int(longest)):
                return longest - length
        return 0

    def _after(self, token: int) -> tuple[CharacterLevelParser, bytes] | None:
        data = self._vocabulary.token_bytes(token)
        parts = data and split_utf8(self._pending + (data.removeprefix(b" ") if self._drops_space else data))
        if not parts:
            return None
        (text, rest), parser = parts, self._parser
        is_promised = 0 < self._trie.plain_lengths[token] <= self._free_text_room()
        for character in text:
            if not is_promised and character not in parser.get_allowed_characters():
                return None
            parser = parser.add_character(character)
        return (parser, rest) if not rest or rest in _beginnings(parser.get_allowed_characters()) else None


def _walk(root: Node, start: CharacterLevelParser) -> Iterator[int]:
    pending = [(root, start)]
    while pending:
        node, parser = pending.pop()
        allowed = parser.get_allowed_characters()
        yield from (token for token, rest in node.tokens if not rest or rest in _beginnings(allowed))
        for character, child in node.children.items():
            if character in allowed:
                pending.append((child, parser.add_character(character)))


def _beginnings(characters: Any) -> frozenset[bytes]:
    """Every unfinished UTF-8 form of the characters, which some parsers give as a list or a set."""
    return _beginnings_of_text(characters if isinstance(characters, str) else "".join(characters))


@functools.lru_cache(maxsize=64)
def _beginnings_of_text(characters: str) -> frozenset[bytes]:
    encoded = [character.encode(errors="ignore") for character in characters if not character.isascii()]
    return frozenset(data[:length] for data in encoded for length in range(1, len(data)))


def _state_key(parser: CharacterLevelParser) -> Hashable | None:
    """Make `cache_key` safe where parsers are mixed: two regexes, say, number their states alike."""
    if (key := parser.cache_key()) is None:
        return None
    kind: Any = type(parser)
    if isinstance(parser, UnionParser | SequenceParser):
        return kind, key, tuple(map(_state_key, parser.parsers))
    return kind, key, parser.context if isinstance(parser, RegexParser) else None
