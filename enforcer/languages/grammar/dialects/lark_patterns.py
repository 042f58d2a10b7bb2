"""The regex and the name that Lark gives each terminal. Both decide which terminal its lexer tries first."""

import re
import sys
from typing import NamedTuple

from enforcer.engine.regular.translate import widths_of
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.grammar import LONGEST_GRAMMAR
from enforcer.languages.grammar.dialects.lark_parser import Definition
from enforcer.languages.grammar.dialects.parser import Node
from enforcer.languages.grammar.productions import components, error_at

_ESCAPE = re.compile(r'\\(?:\\"|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[\s\S])')
# In an escaped backslash before a quote, Lark takes the second backslash to escape the quote.
_MEANT = {r"\n": "\n", r"\f": "\f", r"\t": "\t", r"\r": "\r", r"\"": '"', r'\\"': r"\""}
# A property, any other escape, and the first of two signs for which `re` would warn.
_UNLIKE_RE = re.compile(r"(\\p\{[A-Za-z_]+\})|\\.|(\[(?=\[)|&(?=&)|-(?=-))")
_ENDLESS = max(widths_of(".*") or ())
_SIGN_NAMES = dict(
    zip(
        [*".,:;+-*/\\|?!@#$%^&_<>=\"'`~(){}[]\n\t ", "\r\n"],
        """DOT COMMA COLON SEMICOLON PLUS MINUS STAR SLASH BACKSLASH VBAR QMARK BANG AT HASH DOLLAR PERCENT CIRCUMFLEX
        AMPERSAND UNDERSCORE LESSTHAN MORETHAN EQUAL DBLQUOTE QUOTE BACKQUOTE TILDE LPAR RPAR LBRACE RBRACE LSQB RSQB
        NEWLINE TAB SPACE CRLF""".split(),  # noqa: SIM905
        strict=True,
    )
)


class LarkPattern(NamedTuple):
    value: str
    flags: str = ""
    is_string: bool = False

    def source(self) -> str:
        text = re.escape(self.value) if self.is_string else self.value
        return "".join([f"(?{flag}:" for flag in self.flags]) + text + ")" * len(self.flags)

    def widths(self, op: Operation) -> tuple[int, int]:
        """The least and most characters of a match as Lark measures them: by `re`, even where that misreads it."""
        if self.is_string:
            return len(self.value), len(self.value)
        op.spend(len(self.value))
        return _widths(op, self.source())


@shared()
def _widths(op: Operation, source: str) -> tuple[int, int]:
    return widths_of(_UNLIKE_RE.sub(_measurable, source)) or (1, _ENDLESS)


def _measurable(found: re.Match[str]) -> str:
    if found[1]:
        return "A"
    return found[0] + "\\" if found[2] else found[0]


class TerminalDef(NamedTuple):
    name: str
    pattern: LarkPattern
    offset: int
    priority: int = 0


class Patterns:
    def __init__(self, op: Operation, text: str, definitions: dict[str, Definition]) -> None:
        self._op, self._text, self._definitions = op, text, definitions
        self._written: dict[str, LarkPattern] = {}
        bodies = {name: one.body for name, one in definitions.items() if one.is_terminal and one.body}
        own = [name for name in bodies if "." not in name]
        uses = {name: self._uses(body) for name, body in bodies.items()}
        for group in components("", {**uses, "": own}):
            if name := min(group, key=lambda one: "." in one):  # a bundled one has no place in the text
                if len(group) > 1 or name in uses[name]:
                    reason = f"the terminal `{name}` is recursive, which only a rule may be"
                    raise error_at(text, definitions[name].offset, reason)
                self._written[name] = self._pattern(bodies[name])
        self.named = {name: self._defined(name, bodies[name]) for name in own}
        self._by_pattern = {one.pattern: one for one in self.named.values()}
        self._nameless = 0

    def _defined(self, name: str, body: Node) -> TerminalDef:
        offset, _, _, priority, _ = self._definitions[name]
        if len(body.parts) == 1 and not body.parts[0].parts:
            raise error_at(self._text, offset, f"the terminal `{name}` is empty")
        return TerminalDef(name, self._written[name], body.offset, priority)

    def _uses(self, body: Node) -> list[str]:
        nodes, found = [body], []
        for node in nodes:  # grows as it goes
            nodes += node.parts
            if node.kind in ("alias", "template"):
                raise error_at(self._text, node.offset, f"a terminal can have no {node.kind}")
            if node.kind == "name":
                used = self._definitions.get(node.value)
                if used is None:
                    raise error_at(self._text, node.offset, f"`{node.value}` is not defined")
                if not (used.is_terminal and used.body):
                    raise error_at(self._text, node.offset, f"`{node.value}` has no pattern for a terminal to use")
                found.append(node.value)
        return found

    def _pattern(self, node: Node) -> LarkPattern:
        """Join a terminal's parts as text, as Lark does, so that a `|` inside a /regex/ reaches past it."""
        if node.kind == "name":
            return self._written[node.value]
        if node.kind in ("string", "regex", "range"):
            return self._literal(node)
        parts = [self._pattern(part) for part in node.parts]
        if len(parts) <= 1 and node.kind != "repeat":
            return parts[0] if parts else LarkPattern("", is_string=True)
        size = sum([len(part.value) for part in parts])
        if size > 2 * LONGEST_GRAMMAR:
            raise error_at(self._text, node.offset, "this terminal expands past the limit")
        self._op.spend(size // 4)
        if node.kind == "repeat":
            return LarkPattern(f"(?:{parts[0].source()}){node.value[2]}", parts[0].flags)
        if node.kind == "sequence":
            return LarkPattern("".join([part.source() for part in parts]))
        parts.sort(key=lambda part: (*part.widths(self._op)[::-1], len(part.value)), reverse=True)
        return LarkPattern(f"(?:{'|'.join([part.source() for part in parts])})")

    def _literal(self, node: Node) -> LarkPattern:
        if node.kind == "range":
            ends = [end[1:-1] for end in node.value]
            has_flag = any(end[-1] != '"' for end in node.value)
            if has_flag or any(len(self._unescaped(end, node.offset)) != 1 for end in ends):
                raise error_at(self._text, node.offset, "expected a range from one character up to another")
            return LarkPattern(f"[{ends[0]}-{ends[1]}]")
        body, _, flags = node.value[1:].rpartition(node.value[0])
        if not body or ("\n" in body and "x" not in flags):
            reason = "a /regex/ may span lines only with the flag `x`" if body else "a string may not be empty"
            raise error_at(self._text, node.offset, reason)
        value, is_string = self._unescaped(body, node.offset), node.kind == "string"
        return LarkPattern(value.replace("\\\\", "\\") if is_string else value, "".join(sorted(set(flags))), is_string)

    def _unescaped(self, body: str, offset: int) -> str:
        def meant(escape: re.Match[str]) -> str:
            text = escape[0]
            if text[1] not in "xuU":
                return _MEANT.get(text, text)
            if len(text) == 2 or int(text[2:], 16) > sys.maxunicode:
                reason = "Lark has only `\\xNN`, `\\uNNNN` and `\\UNNNNNNNN` for a code point"
                raise error_at(self._text, offset + 1 + escape.start(), reason)
            return chr(int(text[2:], 16))

        return _ESCAPE.sub(meant, body.replace("\r\n", "\n").replace("\r", "\n"))

    def name_of(self, literal: Node) -> str:
        """Name a literal in a rule: as the last terminal that was defined as just that, or else as a new one."""
        pattern = self._literal(literal)
        if pattern not in self._by_pattern:
            text = pattern.value if pattern.is_string else ""
            name = _SIGN_NAMES.get(text, text.upper() if text.isidentifier() else "")
            while not name or name in self.named:
                name, self._nameless = f"__ANON_{self._nameless}", self._nameless + 1
            self.named[name] = self._by_pattern[pattern] = TerminalDef(name, pattern, literal.offset)
        return self._by_pattern[pattern].name
