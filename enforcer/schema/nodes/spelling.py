"""How listed values and keys are written, and what a vocabulary must be able to write."""

import json
import re
import string
from fractions import Fraction
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any

from enforcer.kinds import ALL_KINDS, ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.regular.charsets import ANY, CharSet
from enforcer.regular.unicode import class_source
from enforcer.schema.algebra.numbers import decimal_places
from enforcer.schema.read.values import Number

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE_CHARACTERS = "\\u0123456789abcdef"
_SYNTAX = {OBJECT: '{}":,', ARRAY: "[],", STRING: '"', NUMBER: string.digits + "-.", BOOLEAN: "truefals", NULL: "nul"}


def number_spellings(number: Number, whole: bool) -> list[bytes]:
    places = decimal_places(number)
    digits = f"{abs(number * 10**places).numerator:0{places + 1}}"
    plain = "-" * (number < 0) + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)
    as_float = repr(float(number))
    is_exact = not whole and Fraction(as_float) == number
    return [text.encode() for text in dict.fromkeys([plain, as_float] if is_exact else [plain])]


def bare_spellings(kind: int, payload: Any, whole: bool) -> list[bytes]:
    return number_spellings(payload, whole) if kind == NUMBER else [json.dumps(payload).encode()]


class Alphabet:
    """The characters that a vocabulary can write."""

    def __init__(self, spellable: CharSet, has_backslash: bool) -> None:
        self.is_partial = spellable != ANY
        self.spellable = spellable if self.is_partial else ANY
        self._missing = re.compile(f"[^{class_source(spellable)}]" if spellable else "(?s).")
        self.can_escape = self.missing(_ESCAPE_CHARACTERS) is None
        self._has_backslash = has_backslash
        self.can_write_any_json = self.can_escape and self.missing(string.printable[:95]) is None

    def missing(self, text: str) -> str | None:
        found = self._missing.search(text)
        return found and found.group()

    def missing_syntax(self, kinds: int, spaced: bool) -> str | None:
        needed = "".join(text for kind, text in _SYNTAX.items() if kind & kinds)
        if kinds & (STRING | OBJECT) and self._has_backslash:  # an escape that is opened must be able to close
            needed += _ESCAPE_CHARACTERS
        return self.missing(needed + " " * (spaced and bool(kinds & (ARRAY | OBJECT))))

    def writable_kinds(self, spaced: bool) -> int:
        if self.can_write_any_json:
            return ALL_KINDS
        return sum(kind for kind in _SYNTAX if self.missing_syntax(kind, spaced) is None)

    def is_literal(self, text: str) -> bool:
        """Whether a string's only spelling is its own characters."""
        return self.can_write_any_json and len(encode_basestring_ascii(text)) == len(text) + 2

    def spellings(self, text: str) -> list[bytes]:
        """A string after its opening quote, as `json.dumps` writes it with and without `ensure_ascii`."""
        if self.is_literal(text):
            return [text.encode() + b'"']
        if _SURROGATE.search(text):
            return []
        forms = dict.fromkeys([encode_basestring(text)[1:], encode_basestring_ascii(text)[1:]])
        return [form.encode() for form in forms if self.missing(form) is None]
