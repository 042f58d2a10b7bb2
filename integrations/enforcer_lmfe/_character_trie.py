"""A vocabulary arranged by whole characters, for parsers that know nothing of bytes."""

import codecs
import re
import weakref
from dataclasses import dataclass, field

import numpy as np

import enforcer

_PLAIN = re.compile(r'[^\0-\x1f"\\]*')
_RAW_CONTROL = re.compile(r'[^"]*[\0-\x1f]')


def split_utf8(data: bytes) -> tuple[str, bytes] | None:
    """The whole characters, and the bytes of a last unfinished one; None if no text begins this way."""
    try:
        text, used = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return None
    return text, data[used:]


@dataclass(slots=True)
class Node:
    children: dict[str, "Node"] = field(default_factory=dict)
    tokens: list[tuple[int, bytes]] = field(default_factory=list)  # Each with the unfinished character it ends in.

    def add(self, token: int, text: str, rest: bytes) -> None:
        node = self
        for character in text:
            if character not in node.children:
                node.children[character] = Node()
            node = node.children[character]
        node.tokens.append((token, rest))


class CharacterTrie:
    def __init__(self, vocabulary: enforcer.Vocabulary) -> None:
        self.root = Node()
        self.continuing: list[int] = []  # The tokens that begin inside a character.
        # Inside a free JSON string, plain tokens need only fit, and the others are tried one by one.
        self.plain_lengths = np.zeros(len(vocabulary), np.int64)
        self.not_plain = Node()

        texts = [vocabulary.token_bytes(token) for token in range(len(vocabulary))]
        can_finish_characters = {bytes([byte]) for byte in range(0x80, 0xC0)} <= set(texts)
        characters: set[str] = set()
        for token, data in enumerate(texts):
            if data and 0x80 <= data[0] < 0xC0:
                self.continuing.append(token)
            elif data and (parts := split_utf8(data)) and (can_finish_characters or not parts[1]):
                text, rest = parts
                characters.update(text)
                self.root.add(token, text, rest)
                if not rest and _PLAIN.fullmatch(text):
                    self.plain_lengths[token] = len(text)
                elif not _RAW_CONTROL.match(text):
                    self.not_plain.add(token, text, rest)
        self.alphabet = frozenset(characters)


_TRIES: weakref.WeakKeyDictionary[enforcer.Vocabulary, CharacterTrie] = weakref.WeakKeyDictionary()


def character_trie(vocabulary: enforcer.Vocabulary) -> CharacterTrie:
    if vocabulary not in _TRIES:
        _TRIES[vocabulary] = CharacterTrie(vocabulary)
    return _TRIES[vocabulary]
