"""Schemas that constrain nothing. By the specification any object is a schema, so other files pass as one."""

import contextlib
import json
import re
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from enforcer.schema.read.document import READERS
from enforcer.schema.read.habits import PROPER_NAMES
from enforcer.schema.read.subschema import Subschema

DEFINITIONS = frozenset({"$defs", "definitions", "defs"})
ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$comment", "nullable"}
    | {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
    | {"contentEncoding", "contentMediaType", "contentSchema", "discriminator", "example"}
)
_KEYWORDS = frozenset({*READERS, *PROPER_NAMES})
# Spares parsing most texts twice: after any members that are strings, the root has a keyword.
_SHOWS_KEYWORD = re.compile(r'\s*\{(?:\s*"[^"\\]*"\s*:\s*"[^"\\]*"\s*,)*?\s*"(?:type|properties|\$ref|anyOf|oneOf)"')
_PASSING_ON = frozenset(
    {"$ref", "allOf", "anyOf", "items", "prefixItems", "unevaluatedItems"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
_IDLE_IF_EMPTY = frozenset(
    {"required", "properties", "patternProperties", "dependencies", "dependentRequired", "dependentSchemas"}
)


def warn_if_no_keyword(schema: Any, text: str) -> None:
    """`schema` is as the user gave it, and `text` its JSON."""
    if isinstance(schema, (str, bytes)) and not _SHOWS_KEYWORD.match(text):
        with contextlib.suppress(ValueError, RecursionError):  # compiling says what is wrong
            schema = json.loads(text)
    if isinstance(schema, (dict, Mapping)) and _KEYWORDS.isdisjoint(schema) and not ANNOTATIONS.issuperset(schema):
        # The keys are not named: Python keeps each distinct warning for good, and a server's clients choose them.
        warnings.warn(
            "this schema allows any JSON, since none of its keys is a keyword that constrains a value. If it is a "
            "document that holds schemas, pass one of them, or add a `$ref` to one; for any JSON, pass {}",
            UserWarning,
            stacklevel=_users_level(),
        )


def _users_level() -> int:
    """The schema may have come through a helper, a tool or a tag."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if not re.match(r"_?enforcer(_|$)", package) and package not in ("contextlib", "functools"):
            break
        level, frame = level + 1, frame.f_back
    return level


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
