"""Parses llguidance's dialect of Lark into a tree. XGrammar's `from_lark` takes the same text."""

import json
import re
from typing import NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.charsets import LONE_SURROGATE
from enforcer.engine.regular.classes import DEEPEST_GROUP
from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.languages.grammar.dialects.parser import LITERALS, Node, Parser, is_terminal

_LEXEME = re.compile(
    rf"""(?:[ \t]|(?:\#|//)[^\n]*+)*+(?:
        (?P<newline>\r?\n(?:\s|(?:\#|//)[^\n]*+)*+)
      | (?P<name>_*+[A-Za-z](?:[A-Za-z0-9_]|-(?!>))*+)
      | {LITERALS}
      | (?P<number>[+-]?[0-9]++(?:\.(?!\.)[0-9]*+)?(?:[eE][+-]?[0-9]++)?)
      | (?P<token><[^<>\s]++>)
      | (?P<end>\Z)
      | (?P<sign>[%@][\w-]++|->|\.\.|::|.)
    )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r'\\(?:x([0-9a-fA-F]{2})|u[0-9a-fA-F]{4}|["\\/bfnrt])|(\\.|[\0-\x1f])')


class OnlyInLark(ConstraintError):
    """The grammar uses something that Lark itself has, and this dialect lacks."""


class Definition(NamedTuple):
    body: Node
    attributes: dict[str, Node]


class Source(NamedTuple):
    """A whole grammar, or one inside `%lark`."""

    offset: int
    definitions: dict[str, Definition]
    ignored: list[Node]
    options: list[Node]


class LlguidanceParser(Parser):
    """Adds the nodes "&", "~", "name", "string", "regex", "range", "token", "%json", "%regex" and "%lark"."""

    lexemes, closers, deepest_group = _LEXEME, Parser.closers | {"&", "}", "%if"}, DEEPEST_GROUP

    def only_in_lark(self, what: str, offset: int | None = None) -> OnlyInLark:
        return OnlyInLark(*self.error(f"{what} not supported in this syntax", offset).args)

    def source(self, closer: str = "end") -> Source:
        found = Source(self.offset, {}, [], [])
        for _ in self.statements(closer):
            if self.kind in ("%declare", "%override", "%extend"):
                raise self.only_in_lark(f"`{self.kind}` is")
            if self.kind in ("%llguidance", "%grammar_options"):
                found.options.append(self.with_json())
            elif self.take("%ignore"):
                found.ignored.append(self.alternatives())
            elif self.take("%import"):
                self.imports(found)
            else:
                self.definition(found)
        return found

    def define(self, source: Source, name: str, offset: int, definition: Definition) -> None:
        if source.definitions.setdefault(name, definition) is not definition:
            raise self.error(f"`{name}` is defined twice", offset)

    def imports(self, source: Source) -> None:
        offset = self.offset
        if self.take("name") != "common":
            raise self.only_in_lark("imports from anything but `common` are", offset)
        for name, alias in self.imported(self.name() if self.take(".") else None):
            if name not in _COMMON:
                raise self.only_in_lark(f"`common.{name}` is", offset)
            self.define(source, alias, offset, Definition(Node("regex", offset, (_COMMON[name], "")), {}))

    def definition(self, source: Source) -> None:
        self.take("!"), self.take("?")  # they shape Lark's trees
        offset, name = self.head()
        self.refuse_parameters()
        if self.kind in ("{", "."):
            raise self.only_in_lark("templates are" if self.kind == "{" else "priorities are")
        attributes: dict[str, Node] = {}
        if not is_terminal(name) and self.take("["):
            while self.kind != "]":
                self.attribute(attributes)
                if not self.take(","):
                    break
            self.need("]", "`,` or `]`")
        self.need(":")
        self.define(source, name, offset, Definition(self.alternatives(), attributes))

    def refuse_parameters(self) -> None:
        if self.text.startswith("::=", self.offset):
            raise self.error("expected `:`, not '::='")
        if self.kind in ("::", "%if"):
            raise self.error(f"parametric rules (`{self.kind}`) are not supported")

    def attribute(self, found: dict[str, Node]) -> None:
        offset, name = self.offset, self.need("name", "an attribute, such as `lazy`")
        if name in found or (name in ("stop", "suffix") and found.keys() & {"stop", "suffix"}):
            raise self.error("a rule takes each attribute once, and only one of `stop` and `suffix`", offset)
        if name == "lazy" or (name == "capture" and self.kind != "="):
            found[name] = Node("flag", offset)
        elif name in ("capture", "stop_capture", "stop", "suffix"):
            self.need("=")
            found[name] = self.string() if name.endswith("capture") else self.value()
        elif name in ("max_tokens", "max_chars"):
            self.need("=")
            found[name] = Node("number", offset, self.count())
        else:
            raise self.error(f"the attribute `{name}` is not supported", offset)

    def joined(self, kind: str, offset: int, parts: list[Node]) -> Node:
        return parts[0] if len(parts) == 1 else Node(kind, offset, None, tuple(parts))

    def alternative(self, offset: int, sequence: Node) -> Node:
        parts = [sequence]
        while self.take("&"):
            parts.append(self.sequence())
        if self.take("->"):
            self.name()
        self.refuse_parameters()
        if self.kind == "newline" and self.text.startswith("|", self.end):
            self.advance()
        return self.joined("&", offset, parts)

    def atom(self) -> Node:
        offset = self.offset
        return Node("~", offset, parts=(super().atom(),)) if self.take("~") else super().atom()

    def counts(self) -> tuple[int, int, str] | None:
        offset = self.offset
        if self.kind == "~" and not ((following := _LEXEME.match(self.text, self.end)) and following["number"]):
            return None  # it negates the next atom
        if not self.take("{"):
            return super().counts()
        if self.kind in ("name", "string", "regex"):
            raise self.only_in_lark("templates are", offset)
        low = 0 if self.kind == "," else self.count()
        high = low if not self.take(",") else UNBOUNDED if self.kind == "}" else self.count()
        self.need("}")
        return self.between(offset, low, high)

    def value(self) -> Node:
        kind, offset = self.kind, self.offset
        if kind in ("name", "token"):
            found = Node(kind, offset, self.take(kind))
            self.refuse_parameters()
            return found
        if kind == "string":
            first = self.string()
            return self.range(first, self.string()) if self.take("..") else first
        if kind == "regex":
            pattern, _, flags = self.take(kind)[1:].rpartition("/")
            return Node(kind, offset, (pattern, flags))
        if kind in ("%json", "%regex"):
            return self.with_json()
        if self.take("%lark"):
            self.need("{")
            inner = self.source("}")
            self.advance()
            return Node(kind, offset, inner)
        if kind[0] in "@%" and kind[1:]:
            note = ", a reference to another grammar," if kind[0] == "@" else ""
            raise self.error(f"`{kind[:40]}`{note} is not supported")
        raise self.expected("a name, a string, a /regex/, a <token>, `(`, `[`, `%json`, `%lark` or `%regex`")

    def string(self) -> Node:
        """Parse a string, whose escapes are JSON's, and `\\xNN`."""
        offset = self.offset
        quoted, _, flags = self.need("string", "a string").rpartition('"')

        def as_json(escape: re.Match[str]) -> str:
            if escape[2]:
                raise self.only_in_lark(f"{escape[2]!r} in a string is", offset + escape.start())
            return rf"\u00{escape[1]}" if escape[1] else escape[0]

        text = json.loads(_ESCAPE.sub(as_json, quoted) + '"')
        if LONE_SURROGATE.search(text):
            raise self.error("the string holds a lone surrogate, which is not a character", offset)
        return Node("string", offset, (text, flags))

    def range(self, first: Node, last: Node) -> Node:
        (low, flags), (high, more_flags) = first.value, last.value
        if len(low) != 1 or len(high) != 1 or low > high or flags or more_flags:
            raise self.error("expected a range from one character up to another", first.offset)
        return Node("range", first.offset, (ord(low), ord(high)))

    def with_json(self) -> Node:
        """Parse a directive and its JSON into the data and its text, in which a schema's numbers are still exact."""
        kind, offset, start = self.kind, self.offset, json.decoder.WHITESPACE.match(self.text, self.end).end()  # type: ignore[attr-defined]
        try:
            data, self.end = json.JSONDecoder(parse_int=float).raw_decode(self.text, start)
        except json.JSONDecodeError as error:
            raise self.error(f"expected JSON after `{kind}`: {error.msg}", error.pos) from None
        found = Node(kind, offset, (data, self.text[start : self.end]))
        self.advance()
        return found


_DECIMAL, _EXPONENT = r"(?:[0-9]+\.[0-9]*|\.[0-9]+)", "[eE][-+]?[0-9]+"
_FLOAT = f"(?:{_DECIMAL}(?:{_EXPONENT})?|[0-9]+{_EXPONENT})"
_SIGNED = {"INT": "[0-9]+", "FLOAT": _FLOAT, "NUMBER": f"(?:[0-9]+|{_FLOAT})"}
_COMMON = {
    **_SIGNED,
    **{f"SIGNED_{name}": f"[-+]?{pattern}" for name, pattern in _SIGNED.items()},
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9A-Fa-f]",
    "DECIMAL": _DECIMAL,
    "_EXP": _EXPONENT,
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "ESCAPED_STRING": r'"(?:\\.|[^\\"])*"',
    "WS": r"[\t\n\f\r ]+",
    "WS_INLINE": r"[\t ]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(?:\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "SQL_COMMENT": "--.*",
    "C_COMMENT": r"/\*(?:\**[^*/]|/)*\*+/",
}
