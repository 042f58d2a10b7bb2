"""Translates one schema object from a generator's dialect into what the specification asks for.

Only an object that has a malformed keyword, or one of `DIALECT_KEYWORDS`, comes here.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Self

from enforcer.languages.schema.read.type_names import PROTOBUF_TYPES, schema_named

_ONE = (
    *("not", "if", "then", "else", "contains", "propertyNames"),
    *("additionalProperties", "additionalItems", "unevaluatedProperties", "unevaluatedItems"),
)
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas")
_SIZES = tuple(end + what for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains"))
_BOUNDS = ("minimum", "maximum")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][-+]?[0-9]{1,3})?")
_TRUTHS = {"true": True, "false": False}
# Reading the first would lift the second from some values, and a validator, which knows only the second, does not.
_LIFTS = {"prefixItems": "items", "patternProperties": "additionalProperties", "minContains": "contains"}


class Respelled(str):
    """A keyword that is equal to its proper name, and prints as it was written."""

    proper: str
    written: str

    def __new__(cls, name: str, written: str) -> Self:
        self = super().__new__(cls, name)
        self.proper, self.written = name, written
        return self

    def __str__(self) -> str:
        return self.written


class DialectError(ValueError):
    def __init__(self, keyword: str, reason: str) -> None:
        super().__init__(reason)
        self.keyword = keyword


class Translation:
    """A schema object translated into standard `keywords`, with two flags for what no keyword there can say."""

    def __init__(self, written: dict[str, Any]) -> None:
        self.written = written
        self.keywords: dict[str, Any] = {}
        self.notes: dict[str, str] = {}  # how each keyword was read, by the key as it was written
        self.applied: set[str] = set()  # keys that are not in `keywords`, and have an effect all the same
        for key, value in written.items():
            self._take(key, value)
        for name, other in _LIFTS.items():
            spelling = next((str(key) for key in self.keywords if key == name), name)
            if spelling != name and written.get(other) is not None:
                raise DialectError(spelling, f"write `{name}`, since it changes the meaning of `{other}`")
        self._read_type()
        self._order_properties()
        self.is_nullable = self.keywords.pop("nullable", False) is True
        self.is_required = self.keywords.get("required") is True
        if isinstance(self.keywords.get("required"), bool):
            del self.keywords["required"]
            self.notes["required"] = "read as leaving the property optional"
            if self.is_required:
                self.notes["required"] = "it has no effect unless this is the schema of a property"

    def _note(self, key: str, note: str) -> None:
        self.notes[str(key)] = "; ".join(filter(None, [self.notes.get(str(key)), note]))

    def _take(self, key: str, value: Any) -> None:
        name = PROPER_NAMES.get(key, key)
        if name not in _VALUES:
            self.keywords[key] = value
        elif (value is None and (key != "type" or self._has_other_keywords())) or (name != key and value == []):
            self._note(key, f"{json.dumps(value)} is read as no `{name}`")
        elif name == key or _fits(name, value):
            if name != key:
                self._note(key, f"read as `{name}`")
            meant = _VALUES[name](value)
            if meant is not value:
                self._note(key, _change(value, meant))
            if name in self.keywords and self.keywords[name] != meant:
                snake = key if key != name else next(str(one) for one in self.keywords if one == name)
                raise DialectError(snake, f"it differs from `{name}` beside it: keep only `{name}`")
            if name == key:
                self.keywords.pop(name, None)  # or the key would stay as it was respelled
            self.keywords[Respelled(name, key) if name != key else key] = meant

    def _has_other_keywords(self) -> bool:
        """Whether `type` has keywords beside it. Alone, `type: null` is likelier to be YAML for "null"."""
        return any(key != "type" and PROPER_NAMES.get(key, key) in _VALUES for key in self.written)

    def _read_type(self) -> None:
        keywords = self.keywords
        key = next((key for key in keywords if key == "type"), None)
        if key is None:
            return
        name = keywords[key]
        if str(key) == "type_" and type(name) is int and 0 <= name < len(PROTOBUF_TYPES):
            name = PROTOBUF_TYPES[name]
        named = schema_named(name)
        if named is None or named == {"type": keywords[key]}:
            return
        self._note(key, f"read as {_shown(named['type'] if named.keys() == {'type'} else named)}")
        keywords[key] = named.pop("type", None)
        if keywords[key] is None:
            del keywords[key]
        for other, value in named.items():
            if keywords.setdefault(other, value) != value:
                raise DialectError(str(key), f"write {keywords[key]!r}, since `{other}` is given too")
        if name in PROTOBUF_TYPES:
            self._read_protobuf()

    def _read_protobuf(self) -> None:
        keywords = self.keywords
        if keywords.get("enum") == []:  # so it was printed with its unset fields, each as an empty value or zero
            for key, value in [*keywords.items()]:
                if (key in ("enum", "anyOf") and value == []) or (key in (*_SIZES, *_BOUNDS) and value == 0):
                    del keywords[key]
                    self.notes[str(key)] = "read as a field that protobuf left unset"
        elif keywords.get("type") in ("integer", "number") and isinstance(listed := keywords.get("enum"), list):
            if (numbers := _each(_number, listed)) is not listed:  # the field can hold only strings
                keywords["enum"] = numbers
                self._note("enum", "its strings are read as numbers")

    def _order_properties(self) -> None:
        key = next((key for key in self.keywords if key == "propertyOrdering"), None)
        if key is None:
            return
        order, properties = self.keywords.pop(key), self.keywords.get("properties")
        if isinstance(order, list) and isinstance(properties, dict):
            first = [name for name in order if isinstance(name, str) and name in properties]
            self.keywords["properties"] = dict.fromkeys(first) | properties
            self.notes[str(key)] = "read as the order of `properties`"
            self.applied.add(str(key))
        else:
            self.notes[str(key)] = "it has no effect unless it lists keys of `properties`"


def as_subschema(value: Any) -> Any:
    """Read PHP's `[]` as the empty schema, and a type's name as its schema."""
    if value == []:
        return {}
    if not isinstance(value, str):
        return value
    named = schema_named(value)
    return _truth(value) if named is None else named


def _fits(name: str, value: Any) -> bool:
    """Whether the value suits the keyword. `ref` or `max_length` may also be someone's own key, or a stray property."""
    if name == "$ref":
        return isinstance(value, str) and value.startswith("#/defs/")  # the only target that Gemini allows
    return not isinstance(value, dict) or name in (*_ONE, *_MAPS, "dependentRequired")


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False, default=float)[:60]


def _change(old: Any, new: Any) -> str:
    if isinstance(old, dict) and isinstance(new, list):
        return "read as an array"
    if old and isinstance(old, dict | list):
        olds, news = (one.values() if isinstance(one, dict) else one for one in (old, new))
        return "; ".join(dict.fromkeys(_change(a, b) for a, b in zip(olds, news, strict=True) if a is not b))
    return f"{_shown(old)} is read as {_shown(new)}"


# Each of these returns its very argument where there is nothing to respell.


def _same(value: Any) -> Any:
    return value


def _truth(value: Any) -> Any:
    return _TRUTHS.get(value.lower(), value) if isinstance(value, str) else value


def _number(value: Any) -> Any:
    """Read a number from a string, which is how protobuf's JSON has 64-bit integers."""
    return Decimal(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value


def _list(value: Any) -> Any:
    """Read a list from a map, which is how PHP writes one with gaps, and Lua an empty one."""
    return [*value.values()] if isinstance(value, dict) and all(map(str.isdigit, value)) else value


def _map(value: Any) -> Any:
    return {} if value == [] else value


def _names(value: Any) -> Any:
    return [value] if isinstance(value, str) and value and _truth(value) is value else _list(_truth(value))


def _each(read: Callable[[Any], Any], values: Any) -> Any:
    if not isinstance(values, list | dict):
        return values
    old = [*values.values()] if isinstance(values, dict) else values
    new = [*map(read, old)]
    if all(a is b for a, b in zip(old, new, strict=True)):
        return values
    return dict(zip(values, new, strict=True)) if isinstance(values, dict) else new


# `const` is not here, since null is a value for it like any other.
_VALUES: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_ONE, as_subschema),
    **dict.fromkeys(_LISTS, lambda value: _each(as_subschema, _list(value))),
    **dict.fromkeys(_MAPS, lambda value: _each(as_subschema, _map(value))),
    **dict.fromkeys(("dependencies", "dependentRequired"), _map),
    **dict.fromkeys((*_SIZES, *_BOUNDS, "multipleOf"), _number),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), lambda value: _number(_truth(value))),
    **dict.fromkeys(("uniqueItems", "nullable"), _truth),
    **dict.fromkeys(("type", "format", "pattern", "$ref", "$dynamicRef", "$recursiveRef", "propertyOrdering"), _same),
    "items": lambda value: _each(as_subschema, value) if isinstance(value, list) else as_subschema(value),
    "enum": _list,
    "required": _names,
}
PROPER_NAMES = {
    **{re.sub("([A-Z])", r"_\1", name).lower(): name for name in _VALUES if name.isalpha() and not name.islower()},
    # Python's SDKs keep clear of its reserved and built-in names.
    **{f"{name}_": name for name in ("type", "format", "not", "if", "else")},
    "ref": "$ref",
}
DIALECT_KEYWORDS = frozenset({*PROPER_NAMES, "nullable", "propertyOrdering"})
