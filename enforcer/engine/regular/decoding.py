"""Decodes bytes to characters one byte at a time: strict UTF-8, and the escapes of a JSON string.

A token may end anywhere inside a character, so the state between two bytes is explicit. It is one
integer, `bits << 4 | stage`, which is 0 between characters. Kernels and Python share these functions, which
use `&` and `|` where they can, since each branch adds to the time that numba takes to compile them.
"""

import json

from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.runtime.native import inlined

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
# By byte. A table is far quicker to compile than comparisons are.
_ESCAPED = bytes([_ESCAPES.get(byte, 0) for byte in range(256)])
_HEX_DIGITS = bytes(["0123456789abcdef".find(chr(byte).lower()) % 17 for byte in range(256)])  # or 16


@inlined
def span(pending: int) -> tuple[int, int, bool]:
    """The characters that a partial one may become: a range, and whether all of those past U+FFFF too.

    Those of them that `is_needless` are not allowed.
    """
    stage, bits = pending & 15, (pending & ~PLAIN_ESCAPE) >> 4
    if stage < BACKSLASH:
        low, high = bits << 6 * stage, ((bits + 1) << 6 * stage) - 1
        if not bits:
            low = 0x800 if stage == 2 else 0x10000
        return low, 0xD7FF if pending == 13 << 4 | 2 else high if high < 0x10FFFF else 0x10FFFF, False
    if stage <= HEX:
        return 0, 0xFFFF, True
    if stage < PAIR:
        shift = 4 * (PAIR - stage)
        low, high = bits << shift, ((bits + 1) << shift) - 1
        if low >> 10 == 0x36:
            return 0x10000 + ((low - 0xD800) << 10), 0x10000 + ((high - 0xD7FF) << 10) - 1, False
        return (low, 0xD7FF, True) if pending == 13 << 4 | HEX + 1 else (low, high, False)
    shift = 10 if stage < PAIR + 4 else 4 * (PAIR + 6 - stage)
    return 0x10000 + (bits << shift), 0x10000 + ((bits + 1) << shift) - 1, False


@inlined
def is_needless(pending: int, character: int) -> bool:
    """Whether it is a character that this escape must not stand for."""
    must_be_escaped = (pending & 15 == BACKSLASH) & ((character == 34) | (character == 92))
    return (pending >= PLAIN_ESCAPE) & (character >= 0x20) & (character < 0x7F) & (not must_be_escaped)


@inlined
def decode(pending: int, byte: int, quoted: int) -> tuple[int, int]:
    """The next state, and the character that `byte` completes (or PARTIAL, INVALID, CLOSED)."""
    if not pending:
        if byte < 0x80:
            if (quoted != 0) & ((byte < 32) | (byte == 34) | (byte == 92)):
                opened = BACKSLASH + PLAIN_ESCAPE * (quoted == PLAINLY)
                return (opened, PARTIAL) if byte == 92 else (0, CLOSED if byte == 34 else INVALID)
            return 0, byte
        if (byte < 0xC2) | (byte > 0xF4):
            return 0, INVALID
        stage = 1 + (byte >= 0xE0) + (byte >= 0xF0)
        return (byte & (0x3F >> stage)) << 4 | stage, PARTIAL
    stage, bits, plainly = pending & 15, (pending & ~PLAIN_ESCAPE) >> 4, pending & PLAIN_ESCAPE
    if stage < BACKSLASH:
        bits = bits << 6 | byte & 0x3F
        is_misfit = (stage == 2) & ((bits < 0x20) | (bits >> 5 == 0x1B)) | (stage == 3) & ((bits < 16) | (bits > 0x10F))
        if is_misfit | (byte & 0xC0 != 0x80):  # overlong, a surrogate, or past U+10FFFF
            return 0, INVALID
        return (0, bits) if stage == 1 else (bits << 4 | stage - 1, PARTIAL)
    if stage == BACKSLASH:
        if byte == 117:
            return HEX | plainly, PARTIAL
        return 0, _ESCAPED[byte] * (not is_needless(pending, _ESCAPED[byte] + 0)) or INVALID
    digit = _HEX_DIGITS[byte] + 0
    if (stage >= PAIR) & (stage < PAIR + 3):  # the low surrogate opens with \ud
        expected = byte == 92 if stage == PAIR else byte == 117 if stage == PAIR + 1 else digit == 13
        return (pending + 1, PARTIAL) if expected else (0, INVALID)
    if stage == PAIR + 3:
        return ((bits << 2 | digit - 12) << 4 | stage + 1, PARTIAL) if digit >> 2 == 3 else (0, INVALID)
    bits = bits << 4 | digit
    if (digit == 16) | (stage == HEX + 1) & (bits >> 2 == 0x37):  # or a lone low surrogate
        return 0, INVALID
    if (plainly != 0) & (
        (stage == HEX + 2) & (bits >= 2) & (bits < 7) | (stage == HEX + 3) & is_needless(pending, bits)
    ):
        return 0, INVALID
    if stage == HEX + 3:
        return ((bits - 0xD800) << 4 | PAIR, PARTIAL) if bits >> 10 == 0x36 else (0, bits)
    return (0, 0x10000 + bits) if stage == PAIR + 5 else (bits << 4 | stage + 1 | plainly * (bits < 8), PARTIAL)


def candidates(pending: int) -> CharSet:
    low, high, astral = span(pending)
    found = CharSet.of_ranges([(low, high), (0x10000, 0x10FFFF)]) if astral else CharSet((low, high + 1))
    if pending < PLAIN_ESCAPE:
        return found
    return found - _PRINTABLE | CharSet.of('"\\' if pending & 15 == BACKSLASH else "")


def characters(pending: int, data: bytes) -> str:
    """The characters that `data`, a valid piece of a JSON string, completes."""
    if not pending and data.isascii() and b"\\" not in data:
        return data.decode()
    found = []
    for byte in data:
        pending, character = decode(pending, byte, FREELY)
        if character >= 0:
            found.append(chr(character))
    return "".join(found)


def encode(pending: int, text: str, quoted: bool) -> bytes:
    """The bytes that write `text`, whose first character is the partial one if there is one."""
    if not pending:
        return (json.dumps(text, ensure_ascii=False)[1:-1] if quoted else text).encode()
    stage = pending & 15
    if stage < BACKSLASH:
        head = text[0].encode()[-stage:]
    elif stage == BACKSLASH and ord(text[0]) in SHORT_ESCAPES:
        head = json.dumps(text[0])[-2].encode()
    else:
        escape = json.dumps(text[0])[1:-1] if text[0] > "\uffff" else f"\\u{ord(text[0]):04x}"
        head = escape[stage - BACKSLASH + 1 :].encode()
    return head + encode(0, text[1:], quoted)
