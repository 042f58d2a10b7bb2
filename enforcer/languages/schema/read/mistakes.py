"""Schemas that are legal, and almost surely not what was meant. By the specification any object is a schema."""

# mypyc: schema

import difflib
import functools
import re
from collections.abc import Iterator, Mapping
from typing import Any, Final

from enforcer.languages.schema.read.document import ANNOTATIONS, DEFINITIONS, KEYWORDS, READERS, Document
from enforcer.languages.schema.read.sources import load_json
from enforcer.languages.schema.read.subschema import Subschema
from enforcer.languages.schema.read.type_names import schema_named

_BY_LOWER_CASE: Final = {name.lower(): name for name in sorted({*READERS, *ANNOTATIONS, *DEFINITIONS})}
_BY_LETTERS: Final = {"".join(sorted(lower)): name for lower, name in _BY_LOWER_CASE.items()}
_LONGEST_MISSPELLING: Final = 32
_TEXT_ANNOTATIONS: Final = frozenset({"title", "description", "id"})
# After any members that are strings, the root has a keyword that no wrapper has.
_SHOWS_KEYWORD: Final = re.compile(
    r'\s*\{(?:\s*"[^"\\]*"\s*:\s*"[^"\\]*"\s*,)*?'
    r'\s*"(?:type"\s*:\s*"(?:object|array|string)|properties|\$ref|anyOf|oneOf)"'
)
_PASSING_ON: Final = frozenset(
    {"$ref", "allOf", "anyOf", "items", "prefixItems", "unevaluatedItems"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
_IDLE_IF_EMPTY: Final = frozenset(
    {"required", "properties", "patternProperties", "dependencies", "dependentRequired", "dependentSchemas"}
)


def root_in_doubt(schema: Any, text: str) -> Any:
    """A schema as data, or None if its text shows that it is a plain one. That spares parsing most texts twice."""
    if not isinstance(schema, (str, bytes)):
        return schema
    try:
        return None if _SHOWS_KEYWORD.match(text) else load_json(text)
    except (ValueError, RecursionError):  # compiling says what is wrong
        return None


def has_no_keyword(root: Any) -> bool:
    """Whether it has keys, none of which constrains a value, and is not just a description of any JSON."""
    return isinstance(root, (dict, Mapping)) and KEYWORDS.isdisjoint(root) and _has_strays(root)


def has_only_idle_keywords(document: Document) -> bool:
    """Whether it is data that happens to have a keyword for a key, as in `{"id": 1, "items": []}`."""
    if not document.subschemas or not is_idle(document.root):
        return False
    root = document.subschemas[0][1]
    return not KEYWORDS.isdisjoint(root) and _has_strays({key: root[key] for key in root.keys() - DEFINITIONS})


def _has_strays(root: Mapping[str, Any]) -> bool:
    if not all(key in ANNOTATIONS or key in KEYWORDS for key in root):
        return True
    # `{"title": "string"}` and `{"id": 1}` speak of properties.
    return any(
        not isinstance(root[key], str) or bool(schema_named(root[key])) for key in root.keys() & _TEXT_ANNOTATIONS
    )


def constrains_nothing(root: Mapping[str, Any]) -> str:
    """The message for such a schema."""
    opening = "#: the schema constrains nothing, so it allows any JSON"
    for key in root:
        if isinstance(key, str) and key not in KEYWORDS and (meant := keyword_like(key)) in READERS:
            return f"{opening}: {key!r} is no keyword; did you mean `{meant}`?"
    return (
        f'{opening}. Fields go under "properties", as in {{"name": {{"type": "string"}}}}; of a document that holds '
        "schemas, pass one or add a `$ref` to one; for any JSON, pass {}"
    )


def misspellings(document: Document) -> Iterator[str]:
    """A message for the first use of each unknown key that looks like a keyword that constrains."""
    for key, schema in document.unknown.items():
        is_switched_off = key.startswith(("_", "x-"))
        if not is_switched_off and (meant := keyword_like(key)) in READERS:
            yield f"{schema.pointer(key)}: unknown keyword, which has no effect; did you mean `{meant}`?"


def keyword_like(key: str) -> str | None:
    """The keyword that an unknown key may be a misspelling of."""
    return _closest(key.lower()) if len(key) <= _LONGEST_MISSPELLING else None


@functools.lru_cache(1024)
def _closest(key: str) -> str | None:
    if shuffled := _BY_LETTERS.get("".join(sorted(key))):
        return shuffled
    # One slip leaves one of the ends whole. `difflib` is too slow to be shown every keyword.
    start, end = key[:2], key[-3:]
    candidates = [name for name in _BY_LOWER_CASE if len(name) > 3 and (name[:2] == start or name[-3:] == end)]
    close = difflib.get_close_matches(key, candidates, 1, 0.8) if candidates else []
    return _BY_LOWER_CASE[close[0]] if close else None


def is_idle(root: Subschema) -> bool:
    """Whether its keywords, if it has any, only lead to other schemas that have none. Data may have `items` too."""
    seen, waiting = {root}, [root]
    while waiting:
        for name, value in waiting.pop().keywords.items():
            if name in _IDLE_IF_EMPTY and not value:
                continue
            if name not in _PASSING_ON:
                return False
            fresh = {value} - seen if isinstance(value, Subschema) else {*value} - seen
            seen |= fresh
            waiting += fresh
    return True
