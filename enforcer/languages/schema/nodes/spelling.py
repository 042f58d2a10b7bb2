"""How listed values and keys are written, and what a vocabulary must be able to write."""

# mypyc: schema

import json
import re
import string
from fractions import Fraction
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, Final, NamedTuple, final

from enforcer.engine.kinds import ALL_KINDS, ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import ANY, LONE_SURROGATE, CharSet
from enforcer.engine.regular.terms import UNBOUNDED, Term
from enforcer.engine.regular.unicode import class_source
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.schema.algebra.numbers import decimal_places
from enforcer.languages.schema.read.values import Number

_ESCAPE_CHARACTERS: Final = "\\u0123456789abcdef"
_SYNTAX: Final = {
    OBJECT: '{}":,',
    ARRAY: "[],",
    STRING: '"',
    NUMBER: string.digits + "-.",
    BOOLEAN: "truefals",
    NULL: "nul",
}


def number_spellings(number: Number, whole: bool) -> list[bytes]:
    places = decimal_places(number)
    digits = f"{abs(number * 10**places).numerator:0{places + 1}}"
    plain = ("-" if number < 0 else "") + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)
    as_float = repr(float(number))
    is_exact = not whole and Fraction(as_float) == number
    return [text.encode() for text in dict.fromkeys([plain, as_float] if is_exact else [plain])]


def bare_spellings(kind: int, payload: Any, whole: bool) -> list[bytes]:
    return number_spellings(payload, whole) if kind == NUMBER else [json.dumps(payload).encode()]


class FreeKeys(NamedTuple):
    """The keys that may be written without being named in the schema."""

    pattern: str
    most: int = UNBOUNDED


@final
class Alphabet:
    """The characters that a vocabulary can write and, for a notation, the strings that can be written in it."""

    def __init__(self, spellable: CharSet, has_backslash: bool) -> None:
        missing = re.compile(f"[^{class_source(spellable)}]" if spellable else "(?s).")
        self.is_partial = spellable != ANY
        self.spellable = spellable if self.is_partial else ANY
        self._missing, self.has_backslash = missing, has_backslash
        self.can_escape = not missing.search(_ESCAPE_CHARACTERS)
        self.can_write_any_json = self.can_escape and not missing.search(string.printable[:95])
        self.is_unlimited = self.can_write_any_json
        self.banned: tuple[str, ...] = ()  # in any string or key
        self.free_keys: FreeKeys | None = None
        self.has_escapes = True

    def strings(self, op: Operation) -> Term:
        """The term for all the strings that can be written."""
        return _writable(op, self)

    def missing(self, text: str) -> str | None:
        found = self._missing.search(text)
        return None if found is None else found.group()

    def missing_syntax(self, kinds: int, spaced: bool) -> str | None:
        needed = "".join(text for kind, text in _SYNTAX.items() if kind & kinds)
        if kinds & (STRING | OBJECT) and self.has_backslash:  # an escape that is opened must be able to close
            needed += _ESCAPE_CHARACTERS
        return self.missing(needed + " " if spaced and kinds & (ARRAY | OBJECT) else needed)

    def writable_kinds(self, spaced: bool) -> int:
        if self.can_write_any_json:
            return ALL_KINDS
        return sum(kind for kind in _SYNTAX if self.missing_syntax(kind, spaced) is None)

    def is_literal(self, text: str) -> bool:
        """Whether a string's only spelling is its own characters."""
        return self.is_unlimited and len(encode_basestring_ascii(text)) == len(text) + 2

    def spellings(self, text: str) -> list[bytes]:
        """A string after its opening quote, as `json.dumps` writes it with and without `ensure_ascii`."""
        if self.is_literal(text):
            return [text.encode() + b'"']
        if LONE_SURROGATE.search(text) or any(banned in text for banned in self.banned):
            return []
        if not self.has_escapes and self.missing(text):
            return []
        forms = dict.fromkeys([encode_basestring(text)[1:], encode_basestring_ascii(text)[1:]])
        return [form.encode() for form in forms if self.missing(form) is None]


@shared(0)
def _writable(op: Operation, alphabet: Alphabet) -> Term:
    characters = alphabet.spellable
    if not alphabet.can_escape:
        characters -= CharSet.of_ranges([(0, 31), (34, 34), (92, 92)])
    elif alphabet.has_escapes:
        characters = ANY
    return terms.both(op, [terms.repeat(op, terms.chars(op, characters), 0), terms.lacking(op, alphabet.banned)])


@shared(600)
def restricted(
    op: Operation, alphabet: Alphabet, banned: tuple[str, ...], keys: FreeKeys | None, raw: bool
) -> Alphabet:
    """The alphabet under a notation's limits. Equal ones are the same object, and so share their leaves."""
    if not (banned or keys or raw):
        return alphabet
    twin = Alphabet(alphabet.spellable, alphabet.has_backslash)
    twin.banned, twin.free_keys, twin.has_escapes, twin.is_unlimited = banned, keys, not raw, False
    return twin
