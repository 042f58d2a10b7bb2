"""The vocabulary that users make: read from a tokenizer once, and primed for JSON."""

import collections
import contextlib
import functools
import json
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from enforcer.constraints.base import plain_matcher
from enforcer.constraints.json_schema import JsonSchema
from enforcer.engine.errors import ConstraintError
from enforcer.engine.vocabulary import vocabulary as engine
from enforcer.engine.vocabulary.tokenizers import read_template, read_tokenizer, revision, unwrap

_BY_TOKENIZER: dict[int, dict[object, "Vocabulary"]] = {}
# The last few tokenizers that take no weak reference. Each is kept alive, so that no other gets its id.
_HELD: collections.deque[object] = collections.deque()
_MOST_HELD = 4
_WORTH_PRIMING = 20_000  # tokens
_STRING = {"type": "string"}
_MEMBERS = {
    "a": (_STRING, "text"),
    "b": ({"type": "integer"}, 1234567),
    "c": ({"type": "number"}, 12.345),
    "d": ({"type": "boolean"}, True),
    "e": ({"type": "array", "items": _STRING}, ["a", "b"]),
    "f": ({"type": "array", "items": {"type": "object"}}, [{"a": 1, "b": {}}, {"a": []}]),
    "g": ({"type": "string", "maxLength": 40}, "text"),
    "h": ({"type": "object", "properties": {"a": _STRING}, "additionalProperties": False}, {"a": "b"}),
    "i": ({"type": "string", "format": "date-time"}, "2025-01-15T10:30:00Z"),
    "j": ({"type": "string", "format": "uri"}, "https://example.com/a/b"),
}


class Vocabulary(engine.Vocabulary):
    """The bytes of every token of one tokenizer. Build it once and share it: it is immutable.

    Args:
        tokens: The bytes of each id, or None for an id that is not text.
        eos_token_ids: The tokens that end the output. They are never text.
        special_tokens: The ids of special tokens, by name. They are never text.
        dummy_prefix: Whether decoding drops a space that opens the first token, as SentencePiece does.
        chat_template: The model's Jinja template for chats with tools. A `ToolCalls` with no style learns one from it.
        bos_token: That variable of the template.
        eos_token: Likewise. By default it is the name of the first end token.
        render_chat: Gives the text of some messages. For learning a style, it stands in for a template.

    >>> Vocabulary([b"yes", b"no", None], eos_token_ids=[2]).decode([0, 2])
    'yes'
    """

    @classmethod
    def from_tokenizer(
        cls, tokenizer: Any, *, eos_token_ids: int | Iterable[int] | None = None, dummy_prefix: bool | None = None
    ) -> "Vocabulary":
        """Read a tokenizer. Another call with the same arguments returns the same vocabulary.

        Args:
            tokenizer: One of tokenizers, fastokens, tiktoken, sentencepiece or mistral-common: bare, in a wrapper
                of transformers, vLLM or SGLang, or in a multimodal processor.
            eos_token_ids: The tokens that end the output; the tokenizer's own by default.
            dummy_prefix: False if the output continues a text, so that its first space is real.

        Raises:
            VocabularyError: The tokenizer does not give each token exact bytes.
        """
        ends = None if eos_token_ids is None else engine.as_ids(eos_token_ids)
        template, tokenizer = read_template(tokenizer), unwrap(tokenizer)
        key = (ends, dummy_prefix, revision(tokenizer), getattr(tokenizer, "eos_token_id", None), template)
        known = _BY_TOKENIZER.get(id(tokenizer), {})
        if key not in known:
            contents = read_tokenizer(tokenizer)
            known[key] = cls(
                contents.tokens,
                eos_token_ids=contents.eos_token_ids if ends is None else ends,
                special_tokens=contents.special_tokens,
                dummy_prefix=contents.dummy_prefix if dummy_prefix is None else dummy_prefix,
                render_chat=contents.render_chat,
                **template._asdict(),
            )
            if id(tokenizer) not in _BY_TOKENIZER:
                _remember(tokenizer, known)
        return known[key]

    def __reduce__(self) -> tuple[Any, ...]:
        names = ("eos_token_ids", "special_tokens", "dummy_prefix", "chat_template", "bos_token", "eos_token")
        options = {name: getattr(self, name) for name in (*names, "render_chat")}
        return functools.partial(Vocabulary, **options), (self._tokens,)

    def _prime(self) -> None:
        """Fill a large vocabulary's tables for the JSON that nearly every schema has, so that no request waits."""
        if len(self) < _WORTH_PRIMING:
            return
        schema = {"properties": {key: schema for key, (schema, _) in _MEMBERS.items()}, "required": ["a", "b"]}
        text = json.dumps({key: value for key, (_, value) in _MEMBERS.items()}).encode()
        row = np.empty(self.mask_words, np.int32)
        with contextlib.suppress(ConstraintError):  # it cannot spell JSON
            matcher = plain_matcher(JsonSchema({"type": "object", **schema}, extra_keys="allow"), self)
            while text:
                matcher.fill_mask(row)
                size, token = max(self._index.trie.along(text), default=(len(text), -1))
                text = text[size:] if matcher.advance(token) else b""
        self._store.limit = 0  # for the user's constraints to set


def _remember(tokenizer: object, vocabularies: dict[object, Vocabulary]) -> None:
    _BY_TOKENIZER[id(tokenizer)] = vocabularies
    try:
        weakref.finalize(tokenizer, _BY_TOKENIZER.pop, id(tokenizer), None)
    except TypeError:
        _HELD.append(tokenizer)
        if len(_HELD) > _MOST_HELD:
            oldest = _HELD.popleft()
            _BY_TOKENIZER.pop(id(oldest), None)


@functools.cache
def single_bytes() -> Vocabulary:
    """The vocabulary in which each token is the byte of its own number."""
    return Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])
