"""Respells an ECMA-262 pattern so that Python's parser reads the same structure."""

import re

from enforcer.regular.unicode import class_source, named_property

_PIECE = re.compile(
    r"""\\[pP]\{[^}]*\} | \\u\{[0-9a-fA-F]+\} | \\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
      | \\c[a-zA-Z] | \\k<[^>]*> | \\. | .""",
    re.VERBOSE | re.DOTALL,
)
_NAMED_GROUP = re.compile(r"\(\?<(?![=!])[^>]*>")
_KNOWN_LETTERS = "AZabBdDfnrsStuUvwWx"
_EVERY_CHARACTER = r"\x00-\U0010ffff"


def respell(pattern: str) -> str:
    out: list[str] = []
    offset = 0
    while offset < len(pattern):
        if named := _NAMED_GROUP.match(pattern, offset):
            out.append("(")
            offset = named.end()
            continue
        piece = _piece(pattern, offset)
        offset += len(piece)
        if piece == "[":
            piece, offset = _bracketed(pattern, offset)
        elif piece.startswith(("\\p{", "\\P{")):
            piece = f"[{_escape(piece)}]"
        else:
            piece = _escape(piece)
        out.append(piece)
    return "".join(out)


def _piece(pattern: str, offset: int) -> str:
    found = _PIECE.match(pattern, offset)
    if found is None:
        raise re.error("unterminated character set")
    return found.group()


def _is_class(piece: str) -> bool:
    return piece[0] == "\\" and piece[1:2] in "dDsSwWpP"


def _bracketed(pattern: str, offset: int) -> tuple[str, int]:
    negated = pattern.startswith("^", offset)
    offset += negated
    pieces = []
    while (piece := _piece(pattern, offset)) != "]":
        pieces.append(piece)
        offset += len(piece)
    if not pieces:
        return f"[{'' if negated else '^'}{_EVERY_CHARACTER}]", offset + 1
    out = []
    range_ends_at = -1
    for i, piece in enumerate(pieces):
        inner = 0 < i < len(pieces) - 1 and i > range_ends_at + 1
        if piece == "-" and inner and not _is_class(pieces[i - 1]) and not _is_class(pieces[i + 1]):
            out.append("-")
            range_ends_at = i + 1
        else:
            out.append("\\" + piece if piece in "-[&~|^" else _escape(piece))
    return f"[{'^' * negated}{''.join(out)}]", offset + 1


def _escape(piece: str) -> str:
    if len(piece) < 2:
        return piece
    letter = piece[1]
    if len(piece) == 2:
        return letter if letter.isascii() and letter.isalpha() and letter not in _KNOWN_LETTERS + "pPz" else piece
    if letter in "pP":
        members = named_property(piece[3:-1])
        return class_source(members if letter == "p" else ~members)
    if letter == "k":
        raise re.error("backreferences are not supported")
    if letter == "c":
        code = ord(piece[2]) % 32
    elif piece[2] == "{":
        code = int(piece[3:-1], 16)
    else:
        code = 0x10000 + ((int(piece[2:6], 16) - 0xD800) << 10) + int(piece[8:], 16) - 0xDC00
    if code > 0x10FFFF:
        raise re.error(f"bad escape {piece}")
    return f"\\U{code:08x}"
