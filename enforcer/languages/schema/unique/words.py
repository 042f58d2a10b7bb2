"""Reads valid JSON as it is written, and gives equal values equal bytes.

An atom is a key, a string, a number, `true`, `false` or `null`. Its word is the same however it is spelled.
"""

import json
import re
from decimal import Decimal

END = b"\xfe"  # closes a word, and is never part of UTF-8
QUOTE, BACKSLASH, COMMA = b'"\\,'
OPENING, CLOSING, BRACKETS = frozenset(b"[{"), frozenset(b"]}"), frozenset(b"[]{}")
# An atom, a bracket or a comma. A string's group is its closing quote, if it has one.
PIECE = re.compile(rb'"(?:[^"\\]|\\.)*+(?:(")|\\?\Z)|[-+.\w]+|[][{},]', re.DOTALL)

# A lead stands for an open atom before any token: all atoms with one lead are continued alike.
_DIGITS, _FRACTION, _AFTER_ZERO, _ANY_NUMBER = b"1", b"1.1", b"1.", b"1e"
_WHOLE_CHARACTERS = re.compile(rb'"(?:[^\\]|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u\w{4}\\u\w{4})*+')
_SHORT_FRACTION = re.compile(rb"(?=.{,8}\Z)-?\d+\.\d*")  # with as many digits more, a double still holds them all


# Its first byte, where it begins and stops, and whether it is an open atom.
Piece = tuple[int, int, int, bool]


def pieces_of(atom: bytes, data: bytes) -> tuple[Piece, ...]:
    """Cut the open atom and `data` into pieces. Offsets are in `data`, so the first may be negative."""
    text, size, found = atom + data, len(atom), []
    for piece in PIECE.finditer(text):
        begin, stop = piece.span()
        is_open = stop == len(text) and not piece[1] and text[begin] not in b"[]{},"
        found.append((text[begin], begin - size, stop - size, is_open))
    return tuple(found)


def word_of(atom: bytes) -> bytes:
    if atom[0] == QUOTE:
        return (_unescaped(atom[:-1]) if BACKSLASH in atom else atom[:-1]) + END
    return (atom if atom.isdigit() or atom.isalpha() else _number(atom.decode())) + END


def initial_of(word: bytes) -> int:
    """A bit for a word's first byte after any quote. That alone tells most words from most tokens."""
    return 1 << word[word[0] == QUOTE]


def _unescaped(opening: bytes) -> bytes:
    text: str = json.loads(opening.decode(errors="surrogateescape") + '"')  # it may start or stop inside a character
    return b'"' + text.encode(errors="surrogateescape")


def _number(text: str) -> bytes:
    """Normalize a number. Those that read as one double are equal, while doubles tell whole numbers apart."""
    double = float(text) + 0.0  # no negative zero
    plain = repr(double) if abs(double) < 2**53 else text
    if "e" in plain or "E" in plain:
        plain = format(Decimal(plain), "f")
    return (plain.rstrip("0").rstrip(".") if "." in plain else plain).encode()


def start_and_lead(atom: bytes) -> tuple[bytes, bytes]:
    """What the word of an open atom is known to start with, and its lead."""
    if not atom or atom == b"-":
        return b"", atom
    if atom[0] == QUOTE:
        if BACKSLASH not in atom:
            return atom, b'"'
        size = _WHOLE_CHARACTERS.match(atom).end()  # type: ignore[union-attr]
        return _unescaped(atom[:size]), b'"' + atom[size:]
    if atom.isdigit() or (atom.removeprefix(b"-").isdigit() and atom != b"-0"):
        return atom, _DIGITS
    if not _SHORT_FRACTION.fullmatch(atom):
        return b"", _ANY_NUMBER
    return atom, _AFTER_ZERO if atom[-1] in b"0." else _FRACTION


def added_by(lead: bytes, atom: bytes, is_open: bool) -> bytes | None:
    """What an atom that opens with `lead` adds to the start of its word, or None if that cannot be told."""
    end = b"" if is_open else END
    if atom[0] == QUOTE:
        return (word_of(atom) if end else start_and_lead(atom)[0])[bool(lead) :]
    if lead in (_FRACTION, _AFTER_ZERO):
        digits = atom[2:].rstrip(b"0")
        return digits[lead == _FRACTION :] + end if digits.isdigit() and len(atom) < 9 else None
    if atom.isalpha() or (atom.removeprefix(b"-").isdigit() and atom != b"-0"):
        return atom[lead == _DIGITS :] + end
    return None


_DECODER = json.JSONDecoder(parse_int=_number, parse_float=_number, object_pairs_hook=lambda pairs: dict(sorted(pairs)))


def first_value(text: bytes) -> tuple[bytes, int]:
    """The word of the value that a text opens with, and where that value stops."""
    if text[0] not in OPENING:
        atom = PIECE.match(text)[0]  # type: ignore[index]
        return word_of(atom), len(atom)
    string = text.decode()
    value, stop = _DECODER.raw_decode(string)
    return repr(value).encode() + END, len(string[:stop].encode())


def words_in(container: bytes) -> frozenset[bytes]:
    return frozenset([word_of(piece[0]) for piece in PIECE.finditer(container) if piece[0] not in b"[]{},"])
