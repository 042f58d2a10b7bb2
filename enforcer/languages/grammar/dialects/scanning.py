"""What the parsers for Lark's syntax and for llguidance's variant of it have in common."""

import re
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.productions import error_at


class Node(NamedTuple):
    """A part of a definition's body. Each parser lists its kinds."""

    kind: str
    offset: int
    value: Any = None
    parts: tuple["Node", ...] = ()


def is_terminal(name: str) -> bool:
    return name.lstrip("_")[0].isupper()


class Scanner:
    """Stands at one lexeme. Its kind is the group of `lexemes` that it matched, or for a `sign` its own text."""

    lexemes: re.Pattern[str]

    def __init__(self, op: Operation, text: str) -> None:
        self.op, self.text, self.end = op, text, 0
        self.advance()

    def advance(self) -> None:
        self.op.spend(5)
        found = self.lexemes.match(self.text, self.end)
        assert found
        group = str(found.lastgroup)
        self.lexeme, (self.offset, self.end) = found[group], found.span(group)
        self.kind = self.lexeme if group == "sign" else group

    def error(self, reason: str, offset: int | None = None) -> ConstraintError:
        return error_at(self.text, self.offset if offset is None else offset, reason)

    def expected(self, wanted: str) -> ConstraintError:
        if self.kind in ('"', "/"):
            return self.error(f"this {self.kind} is never closed")
        found = {"newline": "the end of the line", "end": "the end of the grammar"}.get(self.kind)
        return self.error(f"expected {wanted}, not {found or repr(self.lexeme[:40])}")

    def take(self, kind: str) -> str:
        lexeme = self.lexeme if self.kind == kind else ""
        if lexeme:
            self.advance()
        return lexeme

    def need(self, kind: str, wanted: str = "") -> str:
        if self.kind != kind:
            raise self.expected(wanted or f"`{kind}`")
        return self.take(kind)

    def count(self) -> int:
        if not (self.kind == "number" and self.lexeme.lstrip("+").isdigit() and len(self.lexeme) <= 10):
            raise self.expected("a whole number of at most 10 digits")
        return int(self.take("number"))
