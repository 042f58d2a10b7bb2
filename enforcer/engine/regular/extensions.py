"""Respells for Python's parser what other dialects add, such as `\\p{Lu}`, `\\Q...\\E` and `[[:alpha:]]`."""

import re
from collections.abc import Iterator

from enforcer.engine.regular.charsets import SURROGATES, CharSet
from enforcer.engine.regular.classes import OPERATORS, POSIX_CLASS, UNTERMINATED, ClassReader
from enforcer.engine.regular.unicode import class_source, ignoring_case, python_class
from enforcer.engine.runtime.operation import Operation

# The escapes that `re` refuses, so that no meaning of its own is lost.
FOREIGN_ESCAPE = r"\\Q.*?(?:\\E|\Z)|\\[pP](?:\{[^{}]*\}|[A-Za-z])|\\[xuU]\{[^{}]*\}"
_CLASS = rf"\[\^?+\]?+(?:{FOREIGN_ESCAPE}|\\.|[^\]])*+\]?"
_IN_CLASS = re.compile(rf"{FOREIGN_ESCAPE}|\\.|.", re.DOTALL)
_PIECE = re.compile(
    rf"""(?P<escape>{FOREIGN_ESCAPE}) | {_CLASS} | \(\?\#(?:\\.|[^)])*+\)? | \(\?<(?![=!])
       | \(\?(?P<on>[a-zL]*)(?:-(?P<off>[a-z]*))?[:)] | \\. | [^\\\[()\#]+ | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT = re.compile(r"#(?:\\.|[^\n])*", re.DOTALL)
_RENAMED = {"(?<": "(?P<", "\\z": "\\Z"}
_ESCAPE = re.compile(rf"{FOREIGN_ESCAPE}|\\.", re.DOTALL)
_SURE_SIGN = re.compile(rf"{POSIX_CLASS.pattern}|[^^](?:&&|--|~~)\[")


class _Reader(ClassReader):
    """Reads classes with Python's shorthands and cases, and notes whether an operator was surely meant as one."""

    has_operated = False

    def shorthand(self, letter: str) -> CharSet:
        return python_class(letter, "u" not in self.flags)

    def other_cases(self, members: CharSet) -> CharSet:
        self.op.spend(2000 + 100 * len(members.cuts))
        return ignoring_case(f"[{_inside(members)}]", members, "u" not in self.flags)

    def combined(self, operator: str, left: CharSet, right: CharSet) -> CharSet:
        # `[&&]` is only a sign written twice, and `[+--/]` has a range that ends at the hyphen.
        self.has_operated |= bool(left and right if operator == "&&" else left & right)
        return super().combined(operator, left, right)


def pieces(op: Operation, pattern: str, flags: int) -> Iterator[tuple[int, str]]:
    """The pattern in Python's syntax, each piece with the offset of what it stands for."""
    letters = {"i": flags & re.IGNORECASE, "x": flags & re.VERBOSE, "u": not flags & re.ASCII}
    scopes, offset = [frozenset(letter for letter, is_set in letters.items() if is_set)], 0
    while found := ("x" in scopes[-1] and _COMMENT.match(pattern, offset)) or _PIECE.match(pattern, offset):
        (start, offset), piece, scope = found.span(), found[0], scopes[-1]
        if piece[0] == "[":
            members, offset = set_notation(op, pattern, start, offset, scope, unions=True)
            if members is not None and not members and "&&" in piece and "[" not in piece[1:]:
                raise re.error("the two sides of && have nothing in common (the sign itself is \\&)", pattern, start)
            piece = _listed(op, pattern, start, offset, scope) if members is None else f"[{_inside(members)}]"
        elif found.lastgroup == "escape":
            piece = foreign_escape(op, pattern, start, piece, scope, in_class=False)
        elif found.lastgroup:
            scope = scope.union(found["on"]).difference(found["off"] or "", "u" if "a" in found["on"] else "")
            if piece.endswith(")"):  # it opens no group, and sets the flags of the one that it is in
                scopes.pop()
            scopes.append(scope)
        elif piece in ("(", "(?<"):
            scopes.append(scope)
        elif piece == ")" and len(scopes) > 1:
            scopes.pop()
        op.spend(10 * len(piece))  # for parsing it too
        yield start, _RENAMED.get(piece, piece)


def foreign_escape(
    op: Operation, pattern: str, start: int, piece: str, flags: frozenset[str], *, in_class: bool
) -> str:
    """Respell in Python's syntax the `piece` at `start`, which FOREIGN_ESCAPE matches."""
    if piece[1] == "Q":
        return "".join(f"\\U{ord(character):08x}" for character in piece[2:].removesuffix("\\E"))
    member = _Reader(op, pattern, flags, start).member()
    if isinstance(member, int):
        return f"\\U{member:08x}"
    return _inside(member) if in_class else f"[{_inside(member)}]"


def set_notation(
    op: Operation, pattern: str, start: int, stop: int, flags: frozenset[str], *, unions: bool
) -> tuple[CharSet | None, int]:
    """The members and the end of a class that is written with POSIX names, operators or, if `unions`, inner classes.

    Python and ECMA-262 see a plain list there, which ends at `stop`. Where one may be meant, the members are None.
    """
    plain = _signs(pattern[start + 1 : stop])
    if not any(sign in plain for sign in ("[", *OPERATORS)):
        return None, stop
    reader = _Reader(op, pattern, flags - {"x"}, start)
    try:
        members = reader.bracketed()
    except re.error as error:
        if POSIX_CLASS.search(plain) or (error.msg != UNTERMINATED and ("&&" in plain or _SURE_SIGN.search(plain))):
            raise
        return None, stop
    # Inner classes alone prove little: in `\[[^[\]]*]` the last bracket is just itself.
    is_union = unions and "[" in plain and "[]" not in plain and pattern[stop : stop + 1] not in "*+?{()|"
    if is_union or reader.has_operated or _SURE_SIGN.search(_signs(pattern[start + 1 : reader.offset])):
        return members, reader.offset
    return None, stop


def _signs(text: str) -> str:
    """Replace each escape with a letter, but for that of a closing bracket."""
    return _ESCAPE.sub(lambda escape: "]" if escape[0] == "\\]" else "_", text)


def _listed(op: Operation, pattern: str, start: int, stop: int, flags: frozenset[str]) -> str:
    out: list[str] = []
    for found in _IN_CLASS.finditer(pattern, start, stop):
        piece = found[0]
        if len(piece) > 2:
            if piece[1] in "pP" and out[-1] == "-":  # a property ends no range
                out[-1] = "\\-"
            piece = foreign_escape(op, pattern, found.start(), piece, flags, in_class=True)
        out.append(piece)
    return "".join(out)


def _inside(members: CharSet) -> str:
    return class_source(members or SURROGATES)  # Python has no empty class, and these are never text
