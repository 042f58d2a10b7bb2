"""Respells an ECMA-262 pattern, or XGrammar's near copy of one, so that Python's parser reads the same structure."""

# mypyc: regular

import re
from typing import Final, final

from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.extensions import FOREIGN_ESCAPE, foreign_escape, set_notation
from enforcer.engine.regular.unicode import class_source
from enforcer.engine.runtime.operation import Operation

_PIECE: Final = re.compile(
    rf"""{FOREIGN_ESCAPE} | \\u[dD][89abAB][0-9a-fA-F]{{2}}\\u[dD][c-fC-F][0-9a-fA-F]{{2}}
      | \\c[a-zA-Z] | \\k<[^>]*> | \\. | .""",
    re.VERBOSE | re.DOTALL,
)
_NAMED_GROUP: Final = re.compile(r"\(\?<(?![=!])[^>]*>")
_BRACED_CODE: Final = re.compile(r"\\u\{(0*(?:10|[0-9a-fA-F])?[0-9a-fA-F]{1,4})\}")  # which may be a surrogate
_KNOWN_LETTERS: Final = "AZabBdDfnrsStuUvwWxpPz"
_EVERY_CHARACTER: Final = r"\x00-\U0010ffff"
_NO_FLAGS: Final = frozenset("u")
_XGRAMMAR_SPACES: Final = CharSet.of("\t\n\v\f\r \xa0")
_XGRAMMAR_ESCAPES: Final = {"\\s": _XGRAMMAR_SPACES, "\\S": ~_XGRAMMAR_SPACES}


def respell(op: Operation, pattern: str, *, xgrammar: bool = False) -> str:
    return _Respeller(op, pattern, xgrammar).whole()


def _is_class(piece: str) -> bool:
    return piece[0] == "\\" and piece[1:2] in "dDsSwWpP"


@final
class _Respeller:
    def __init__(self, op: Operation, pattern: str, xgrammar: bool) -> None:
        self.op, self.pattern, self.xgrammar, self.offset = op, pattern, xgrammar, 0

    def whole(self) -> str:
        out: list[str] = []
        while (start := self.offset) < len(self.pattern):
            if named := _NAMED_GROUP.match(self.pattern, start):
                out.append("(")
                self.offset = named.end()
            elif (piece := self.piece()) == "[":
                out.append(self.bracketed(start))
            else:
                out.append("\\Z" if piece == "\\z" else self.escape(piece, start, in_class=False))
        return "".join(out)

    def piece(self) -> str:
        found = _PIECE.match(self.pattern, self.offset)
        if found is None:
            raise re.error("unterminated character set")
        self.offset = found.end()
        return found[0]

    def bracketed(self, start: int) -> str:
        caret = "^" if self.pattern.startswith("^", self.offset) else ""
        self.offset += len(caret)
        pieces, starts = [], [self.offset]
        while (piece := self.piece()) != "]":
            pieces.append(piece)
            starts.append(self.offset)
        if not pieces:
            return f"[{'' if caret else '^'}{_EVERY_CHARACTER}]"
        self.refuse_set_notation(start)
        out = []
        range_ends_at = -1
        for i, piece in enumerate(pieces):
            inner = 0 < i < len(pieces) - 1 and i > range_ends_at + 1
            if piece == "-" and inner and not _is_class(pieces[i - 1]) and not _is_class(pieces[i + 1]):
                out.append("-")
                range_ends_at = i + 1
            else:
                out.append("\\" + piece if piece in "-[&~|^" else self.escape(piece, starts[i], in_class=True))
        return f"[{caret}{''.join(out)}]"

    def refuse_set_notation(self, start: int) -> None:
        """Refuse a class with POSIX names or set operators, which the dialect's own readers take as a plain list."""
        members, stop = set_notation(self.op, self.pattern, start, self.offset, _NO_FLAGS, unions=False)
        if members is not None:
            dialect = "XGrammar's dialect" if self.xgrammar else "ECMA-262"
            raise re.error(
                f"{dialect} has no POSIX classes and no set operators such as &&: "
                f"list the characters of {self.pattern[start:stop][:80]}, or escape its signs"
            )

    def escape(self, piece: str, start: int, *, in_class: bool) -> str:
        if len(piece) < 2:
            return piece
        letter = piece[1]
        if self.xgrammar and piece in _XGRAMMAR_ESCAPES:
            inside = class_source(_XGRAMMAR_ESCAPES[piece])
            return inside if in_class else f"[{inside}]"
        if self.xgrammar and letter == "e":
            return "\\x1b"
        if len(piece) == 2:
            return letter if letter.isascii() and letter.isalpha() and letter not in _KNOWN_LETTERS else piece
        if letter == "k":
            raise re.error("backreferences are not supported")
        if letter == "c":
            code = ord(piece[2]) % 32
        elif braced := _BRACED_CODE.fullmatch(piece):
            code = int(braced[1], 16)
        elif letter == "u" and piece[2] != "{":
            code = 0x10000 + ((int(piece[2:6], 16) - 0xD800) << 10) + int(piece[8:], 16) - 0xDC00
        else:
            return foreign_escape(self.op, self.pattern, start, piece, _NO_FLAGS, in_class=in_class)
        return f"\\U{code:08x}"
