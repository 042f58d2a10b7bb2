"""Parses Lark's syntax. Lark itself and llguidance each have a dialect of it, which adds lexemes and constructs."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.terms import QUANTIFIERS
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.productions import error_at

LITERALS = r"""(?P<string>"(?:[^"\\\n]|\\.)*+"i?) | (?P<regex>/(?:[^/\\]|\\[\s\S])++/[imslux]*+)"""
_OPENS_COUNTS = frozenset([*QUANTIFIERS, "~", "{"])

T = TypeVar("T")


class Node(NamedTuple):
    """A node of a definition's syntax tree: a "|", a "sequence", a "repeat", or a kind that a dialect adds."""

    kind: str
    offset: int
    value: Any = None  # for a repeat: the least and the most rounds, and their spelling in a regex
    parts: tuple["Node", ...] = ()


def is_terminal(name: str) -> bool:
    return name.lstrip("_")[0].isupper()


class Parser(ABC):
    """A recursive descent parser. A lexeme's kind is its group in `lexemes`, or for a `sign` its own text."""

    lexemes: re.Pattern[str]
    closers = frozenset(["newline", "end", "|", "->", ")", "]"])  # the kinds that end a sequence
    deepest_group: float = math.inf

    def __init__(self, op: Operation, text: str) -> None:
        self.op, self.text, self.end, self.depth = op, text, 0, 0
        self.advance()

    @abstractmethod
    def value(self) -> Node:
        """Parse an atom that is not a group."""

    @abstractmethod
    def alternative(self, offset: int, sequence: Node) -> Node:
        """Parse what follows the sequence that opens an alternative."""

    def advance(self) -> None:
        self.op.spend(5)
        found = self.lexemes.match(self.text, self.end)
        assert found
        group = found.lastgroup or ""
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

    def name(self) -> str:
        return self.need("name", "a name")

    def listed(self, item: Callable[[], T], closer: str) -> tuple[T, ...]:
        """Parse one or more items with commas between them, and the closing bracket."""
        items = [item()]
        while self.take(","):
            items.append(item())
        self.need(closer, f"`,` or `{closer}`")
        return tuple(items)

    def statements(self, closer: str = "end") -> Iterator[int]:
        """Yield the offset of each statement, which the caller must parse before it asks for the next."""
        while self.kind != closer:
            if not self.take("newline"):
                yield self.offset
                if self.kind != closer:
                    self.need("newline", "the end of the line" if closer == "end" else "the end of the line or `}`")

    def imported(self, name: str | None) -> list[tuple[str, str]]:
        """Parse the end of an `%import` into names and aliases: the `name` that ended its path, or else a list."""
        if name:
            return [(name, self.name() if self.take("->") else name)]
        self.need("(", "`.` or `(`")
        return [(one, one) for one in self.listed(self.name, ")")]

    def head(self) -> tuple[int, str]:
        """Parse the name that opens a definition, and return it after its offset."""
        return self.offset, self.need("name", "a rule, a terminal, or a directive such as `%ignore`")

    def joined(self, kind: str, offset: int, parts: list[Node]) -> Node:
        return Node(kind, offset, None, tuple(parts))

    def alternatives(self) -> Node:
        self.depth += 1
        if self.depth > self.deepest_group:
            raise self.error(f"groups nest deeper than the limit of {self.deepest_group}")
        offset = self.offset
        options = [self.alternative(offset, self.sequence())]
        while self.take("|"):
            options.append(self.alternative(self.offset, self.sequence()))
        self.depth -= 1
        return self.joined("|", offset, options)

    def sequence(self) -> Node:
        offset, parts = self.offset, []
        while self.kind not in self.closers:
            atom = self.atom()
            counts = self.counts() if self.kind in _OPENS_COUNTS else None
            parts.append(Node("repeat", atom.offset, counts, (atom,)) if counts else atom)
        return self.joined("sequence", offset, parts)

    def atom(self) -> Node:
        opener, offset = self.kind, self.offset
        if opener not in ("(", "["):
            return self.value()
        self.advance()
        inside = self.alternatives()
        self.need(")" if opener == "(" else "]")
        return inside if opener == "(" else Node("repeat", offset, (0, 1, "?"), (inside,))

    def counts(self) -> tuple[int, int, str] | None:
        """Parse the quantifier after an atom, if there is one, into the value of a repeat."""
        if self.kind in QUANTIFIERS:
            return *QUANTIFIERS[self.kind], self.take(self.kind)
        if self.kind != "~":
            return None
        offset = self.offset
        self.advance()
        low = self.count()
        return self.between(offset, low, self.count()) if self.take("..") else (low, low, f"{{{low}}}")

    def between(self, offset: int, low: int, high: int) -> tuple[int, int, str]:
        if 0 <= high < low:
            raise self.error(f"bad repeat: {low} is more than {high}", offset)
        return low, high, f"{{{low},{'' if high < 0 else high}}}"
