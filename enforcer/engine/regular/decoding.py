"""Decodes bytes to characters one byte at a time: strict UTF-8, and the escapes of a JSON string.

A token may end anywhere inside a character, so the state between two bytes is explicit. It is one
integer, `bits << 4 | stage`, which is 0 between characters.
"""

import json

import cython

from enforcer.engine.regular.charsets import CharSet

# What `decode` gives in place of a character.
PARTIAL, INVALID, CLOSED = -1, -2, -3

# Stages 1 to 3 count the UTF-8 bytes still to come.
BACKSLASH = 4
HEX = 5  # to 8: after `\u` and 0 to 3 digits
PAIR = 9  # to 14: after a high surrogate and 0 to 5 bytes of the low one's escape
PLAIN_ESCAPE = 1 << 24  # beside a stage: this escape could still become a needless one, and must not

# How a text is quoted, if it is: with any of JSON's escapes, or with printable ASCII written as itself.
FREELY, PLAINLY = 1, 2

_ESCAPES = dict(zip(b'"\\/bfnrt', b'"\\/\b\f\n\r\t', strict=True))
SHORT_ESCAPES = CharSet.of(map(chr, _ESCAPES.values()))
_PRINTABLE = CharSet((0x20, 0x7F))
_HEX_DIGITS = {ord(digit): int(digit, 16) for digit in "0123456789abcdefABCDEF"}
# The same in C. Compiled, a module's other names are Python objects.
_PARTIAL = cython.declare(cython.int, PARTIAL)
_INVALID = cython.declare(cython.int, INVALID)
_CLOSED = cython.declare(cython.int, CLOSED)
_BACKSLASH = cython.declare(cython.int, BACKSLASH)
_HEX = cython.declare(cython.int, HEX)
_PAIR = cython.declare(cython.int, PAIR)
_PLAIN_ESCAPE = cython.declare(cython.int, PLAIN_ESCAPE)
_PLAINLY = cython.declare(cython.int, PLAINLY)
# By byte: what it stands for after a backslash, or 0; and its value as a hexadecimal digit, or 16.
_ESCAPED = cython.declare(bytes, bytes([_ESCAPES.get(byte, 0) for byte in range(256)]))
_DIGITS = cython.declare(bytes, bytes([_HEX_DIGITS.get(byte, 16) for byte in range(256)]))


def span(pending: cython.int) -> tuple[cython.int, cython.int, cython.bint]:
    """The characters that a partial one may become: a range, and whether all of those past U+FFFF too.

    Those of them that `is_needless` are not allowed.
    """
    stage: cython.int = pending & 15
    bits: cython.int = (pending & ~_PLAIN_ESCAPE) >> 4
    low: cython.int
    high: cython.int
    shift: cython.int
    if stage < _BACKSLASH:
        low, high = bits << 6 * stage, ((bits + 1) << 6 * stage) - 1
        if not bits:  # the lower ones would be overlong
            low = 0x800 if stage == 2 else 0x10000
        return low, 0xD7FF if stage == 2 and bits == 0xD else min(high, 0x10FFFF), False
    if stage <= _HEX:
        return 0, 0xFFFF, True
    if stage < _PAIR:
        shift = 4 * (_PAIR - stage)
        low, high = bits << shift, ((bits + 1) << shift) - 1
        if 0xD800 <= low < 0xDC00:
            return 0x10000 + ((low - 0xD800) << 10), 0x10000 + ((high - 0xD7FF) << 10) - 1, False
        if stage == _HEX + 1 and bits == 0xD:  # it may still become a high surrogate
            return low, 0xD7FF, True
        return low, high, False
    shift = 10 if stage < _PAIR + 4 else 4 * (_PAIR + 6 - stage)
    return 0x10000 + (bits << shift), 0x10000 + ((bits + 1) << shift) - 1, False


def is_needless(pending: cython.int, character: cython.int) -> cython.bint:
    """Whether it is a character that this escape must not stand for."""
    must_be_escaped: cython.bint = pending & 15 == _BACKSLASH and character in (0x22, 0x5C)
    return pending >= _PLAIN_ESCAPE and 0x20 <= character < 0x7F and not must_be_escaped


def decode(pending: cython.int, byte: cython.uchar, quoted: cython.int) -> tuple[cython.int, cython.int]:
    """The next state, and the character that `byte` completes (or PARTIAL, INVALID, CLOSED)."""
    if pending & 15 >= _BACKSLASH:
        return _in_escape(pending, byte)
    if pending:
        return _in_utf8(pending, byte)
    if byte >= 0x80:
        if not 0xC2 <= byte <= 0xF4:
            return 0, _INVALID
        stage: cython.int = 1 if byte < 0xE0 else 2 if byte < 0xF0 else 3
        return (byte & (0x3F >> stage)) << 4 | stage, _PARTIAL
    if quoted and byte == 0x5C:
        return _BACKSLASH | (_PLAIN_ESCAPE if quoted == _PLAINLY else 0), _PARTIAL
    if quoted and byte == 0x22:
        return 0, _CLOSED
    return 0, _INVALID if quoted and byte < 0x20 else byte


@cython.cfunc
@cython.exceptval(check=False)
def _in_utf8(pending: cython.int, byte: cython.uchar) -> tuple[cython.int, cython.int]:
    stage: cython.int = pending & 15
    bits: cython.int = pending >> 4 << 6 | byte & 0x3F
    is_overlong: cython.bint = (stage == 2 and bits < 0x20) or (stage == 3 and bits < 0x10)
    is_no_character: cython.bint = (stage == 2 and bits >> 5 == 0xD800 >> 11) or (stage == 3 and bits > 0x10F)
    if byte & 0xC0 != 0x80 or is_overlong or is_no_character:
        return 0, _INVALID
    if stage == 1:
        return 0, bits
    return bits << 4 | stage - 1, _PARTIAL


@cython.cfunc
@cython.exceptval(check=False)
def _in_escape(pending: cython.int, byte: cython.uchar) -> tuple[cython.int, cython.int]:
    stage: cython.int = pending & 15
    bits: cython.int = (pending & ~_PLAIN_ESCAPE) >> 4
    plainly: cython.int = pending & _PLAIN_ESCAPE
    digit: cython.int = _DIGITS[byte]
    if stage == _BACKSLASH:
        if byte == ord("u"):
            return _HEX | plainly, _PARTIAL
        character: cython.int = _ESCAPED[byte]
        return 0, character if character and not is_needless(pending, character) else _INVALID
    if _PAIR <= stage < _PAIR + 3:  # the low surrogate opens with a backslash and "ud"
        if byte == 0x5C if stage == _PAIR else byte == ord("u") if stage == _PAIR + 1 else digit == 0xD:
            return pending + 1, _PARTIAL
        return 0, _INVALID
    if stage == _PAIR + 3:
        if 0xC <= digit <= 0xF:
            return (bits << 2 | digit - 0xC) << 4 | stage + 1, _PARTIAL
        return 0, _INVALID
    bits = bits << 4 | digit
    if digit == 16 or (stage == _HEX + 1 and 0xDC <= bits <= 0xDF):  # or a lone low surrogate
        return 0, _INVALID
    if plainly and ((stage == _HEX + 2 and 2 <= bits < 7) or (stage == _HEX + 3 and is_needless(pending, bits))):
        return 0, _INVALID
    if stage == _HEX + 3:
        if 0xD800 <= bits < 0xDC00:
            return (bits - 0xD800) << 4 | _PAIR, _PARTIAL
        return 0, bits
    if stage == _PAIR + 5:
        return 0, 0x10000 + bits
    return bits << 4 | stage + 1 | (plainly if bits < 8 else 0), _PARTIAL


def candidates(pending: cython.int) -> CharSet:
    """The characters that a partial one may become."""
    low, high, astral = span(pending)
    found = CharSet.of_ranges([(low, high), (0x10000, 0x10FFFF)]) if astral else CharSet((low, high + 1))
    if pending < PLAIN_ESCAPE:
        return found
    return found - _PRINTABLE | CharSet.of('"\\' if pending & 15 == BACKSLASH else "")


def characters(pending: cython.int, data: bytes) -> str:
    """The characters that `data`, a valid piece of a JSON string, completes."""
    if not pending and data.isascii() and b"\\" not in data:
        return data.decode()
    found = []
    for byte in data:
        pending, character = decode(pending, byte, FREELY)
        if character >= 0:
            found.append(chr(character))
    return "".join(found)


@cython.wraparound(True)
def encode(pending: cython.int, text: str, quoted: cython.bint) -> bytes:
    """The bytes that write `text`, whose first character is the partial one if there is one."""
    if not pending:
        return (json.dumps(text, ensure_ascii=False)[1:-1] if quoted else text).encode()
    stage = pending & 15
    if stage < BACKSLASH:
        head = text[0].encode()[-stage:]
    elif stage == BACKSLASH and ord(text[0]) in SHORT_ESCAPES:
        head = json.dumps(text[0])[-2:-1].encode()
    else:
        escape = json.dumps(text[0])[1:-1] if text[0] > "\uffff" else f"\\u{ord(text[0]):04x}"
        head = escape[stage - BACKSLASH + 1 :].encode()
    return head + encode(0, text[1:], quoted)
