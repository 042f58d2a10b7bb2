"""Fills a large vocabulary's tables for the pieces of JSON that nearly every schema has, so that no request waits."""

import contextlib
import json

import numpy as np

from enforcer.constraints.compiler import CompiledConstraint
from enforcer.constraints.json_schema import JsonSchema
from enforcer.engine.errors import ConstraintError
from enforcer.engine.vocabulary.vocabulary import Vocabulary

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


def prime(vocabulary: Vocabulary) -> None:
    schema = {"properties": {key: schema for key, (schema, _) in _MEMBERS.items()}, "required": ["a", "b"]}
    text = json.dumps({key: value for key, (_, value) in _MEMBERS.items()}).encode()
    row = np.empty(vocabulary.mask_words, np.int32)
    with contextlib.suppress(ConstraintError):  # it cannot spell JSON
        matcher = CompiledConstraint(JsonSchema({"type": "object", **schema}, extra_keys="allow"), vocabulary).matcher()
        while text:
            matcher.fill_mask(row)
            size, token = max(vocabulary._index.trie.along(text), default=(len(text), -1))
            text = text[size:] if matcher.advance(token) else b""
    vocabulary._store.limit = 0  # for the user's constraints to set
