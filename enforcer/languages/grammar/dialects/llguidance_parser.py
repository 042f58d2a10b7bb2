"""Parses llguidance's variant of Lark into a tree. XGrammar's `from_lark` takes the same text."""

import json
import re
from typing import NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.languages.grammar.dialects.draft import DEEPEST_GROUP
from enforcer.languages.grammar.dialects.scanning import Node, Scanner, is_terminal

_LEXEME = re.compile(
    r"""(?:[ \t]|(?:\#|//)[^\n]*+)*+(?:
        (?P<newline>\r?\n(?:\s|(?:\#|//)[^\n]*+)*+)
      | (?P<name>_*+[A-Za-z](?:[A-Za-z0-9_]|-(?!>))*+)
      | (?P<string>"(?:[^"\\\n]|\\.)*+"i?)
      | (?P<regex>/(?:[^/\\]|\\[\s\S])++/[imslux]*+)
      | (?P<number>[+-]?[0-9]++(?:\.(?!\.)[0-9]*+)?(?:[eE][+-]?[0-9]++)?)
      | (?P<token><[^<>\s]++>)
      | (?P<end>\Z)
      | (?P<sign>[%@][\w-]++|->|\.\.|::|.)
    )""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r'\\(?:x([0-9a-fA-F]{2})|u[0-9a-fA-F]{4}|["\\/bfnrt])|(\\.|[\0-\x1f])')
_SURROGATE = re.compile("[\ud800-\udfff]")
_SIGNS = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}
_CLOSERS = frozenset(["newline", "end", "|", "&", "->", ")", "]", "}", "%if"])
_LARKS_OWN = ("%declare", "%override", "%extend")
_A_VALUE = "a name, a string, a /regex/, a <token>, `(`, `[`, `%json`, `%lark` or `%regex`"


class OnlyInLark(ConstraintError):
    """The grammar uses something that Lark itself has, and this variant lacks."""


class Definition(NamedTuple):
    body: Node
    attributes: dict[str, Node]


class Source(NamedTuple):
    """A whole grammar, or one inside `%lark`."""

    offset: int
    definitions: dict[str, Definition]
    ignored: list[Node]
    options: list[Node]


class LlguidanceParser(Scanner):
    """Nodes with parts: "|", "&", "sequence", "~" and "repeat".

    Nodes with a value alone: "name", "string", "regex", "range", "token", "%json", "%regex" and "%lark".
    """

    lexemes, depth = _LEXEME, 0

    def only_in_lark(self, what: str, offset: int | None = None) -> OnlyInLark:
        return OnlyInLark(*self.error(f"{what} not supported in this syntax", offset).args)

    def source(self, closer: str = "end") -> Source:
        found = Source(self.offset, {}, [], [])
        self.take("newline")
        while self.kind != closer:
            self.statement(found)
            if self.kind != closer:
                self.need("newline", "the end of the line" if closer == "end" else "the end of the line or `}`")
        return found

    def statement(self, source: Source) -> None:
        if self.kind in _LARKS_OWN:
            raise self.only_in_lark(f"`{self.kind}` is")
        if self.kind in ("%llguidance", "%grammar_options"):
            source.options.append(self.with_json())
        elif self.take("%ignore"):
            source.ignored.append(self.alternatives())
        elif self.take("%import"):
            self.imports(source)
        else:
            self.definition(source)

    def define(self, source: Source, name: str, offset: int, definition: Definition) -> None:
        if source.definitions.setdefault(name, definition) is not definition:
            raise self.error(f"`{name}` is defined twice", offset)

    def imports(self, source: Source) -> None:
        offset = self.offset
        if self.take("name") != "common":
            raise self.only_in_lark("imports from anything but `common` are", offset)
        if self.take("."):
            name = self.need("name", "a name")
            names = [(self.need("name", "a name") if self.take("->") else name, name)]
        else:
            self.need("(", "`.` or `(`")
            names = [(self.need("name", "a name"),) * 2]
            while self.take(","):
                names.append((self.need("name", "a name"),) * 2)
            self.need(")", "`,` or `)`")
        for alias, name in names:
            if name not in _COMMON:
                raise self.only_in_lark(f"`common.{name}` is", offset)
            self.define(source, alias, offset, Definition(Node("regex", offset, (_COMMON[name], "")), {}))

    def definition(self, source: Source) -> None:
        self.take("!"), self.take("?")  # they shape Lark's trees
        offset, name = self.offset, self.need("name", "a rule, a terminal, or a directive such as `%ignore`")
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

    def alternatives(self) -> Node:
        self.depth += 1
        if self.depth > DEEPEST_GROUP:
            raise self.error(f"groups nest deeper than the limit of {DEEPEST_GROUP}")
        offset, options = self.offset, []
        while True:
            start, parts = self.offset, [self.sequence()]
            while self.take("&"):
                parts.append(self.sequence())
            options.append(_joined("&", start, parts))
            if self.take("->"):
                self.need("name", "a name")
            self.refuse_parameters()
            if self.kind == "newline" and self.text.startswith("|", self.end):
                self.advance()
            if not self.take("|"):
                self.depth -= 1
                return _joined("|", offset, options)

    def sequence(self) -> Node:
        offset, parts = self.offset, []
        while self.kind not in _CLOSERS:
            atom = self.atom()
            counts = self.counts()
            parts.append(Node("repeat", atom.offset, counts, (atom,)) if counts else atom)
        return _joined("sequence", offset, parts)

    def atom(self) -> Node:
        offset, is_negated = self.offset, self.take("~")
        if self.take("("):
            found = self.alternatives()
            self.need(")")
        elif self.take("["):
            found = Node("repeat", offset, (0, 1), (self.alternatives(),))
            self.need("]")
        else:
            found = self.value()
        return Node("~", offset, parts=(found,)) if is_negated else found

    def is_before(self, kind: str) -> bool:
        following = _LEXEME.match(self.text, self.end)
        return following is not None and following[kind] is not None

    def counts(self) -> tuple[int, int] | None:
        offset = self.offset
        if self.kind in _SIGNS:
            return _SIGNS[self.take(self.kind)]
        if self.kind == "~" and self.is_before("number"):
            self.advance()
            low = self.count()
            high = self.count() if self.take("..") else low
        elif self.take("{"):
            if self.kind in ("name", "string", "regex"):
                raise self.only_in_lark("templates are", offset)
            low = 0 if self.kind == "," else self.count()
            high = low if not self.take(",") else UNBOUNDED if self.kind == "}" else self.count()
            self.need("}")
        else:
            return None
        if 0 <= high < low:
            raise self.error(f"bad repeat: {low} is more than {high}", offset)
        return low, high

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
            raise self.error(f"`{kind[:40]}`{', a reference to another grammar,' * (kind[0] == '@')} is not supported")
        raise self.expected(_A_VALUE)

    def string(self) -> Node:
        """Its escapes are JSON's, and `\\xNN`."""
        offset = self.offset
        quoted, _, flags = self.need("string", "a string").rpartition('"')

        def as_json(escape: re.Match[str]) -> str:
            if escape[2]:
                raise self.only_in_lark(f"{escape[2]!r} in a string is", offset + escape.start())
            return rf"\u00{escape[1]}" if escape[1] else escape[0]

        text = json.loads(_ESCAPE.sub(as_json, quoted) + '"')
        if _SURROGATE.search(text):
            raise self.error("the string holds a lone surrogate, which is not a character", offset)
        return Node("string", offset, (text, flags))

    def range(self, first: Node, last: Node) -> Node:
        (low, flags), (high, more_flags) = first.value, last.value
        if len(low) != 1 or len(high) != 1 or low > high or flags or more_flags:
            raise self.error("expected a range from one character up to another", first.offset)
        return Node("range", first.offset, (ord(low), ord(high)))

    def with_json(self) -> Node:
        """The value is the data and its text, in which a schema's numbers are still exact."""
        kind, offset, start = self.kind, self.offset, json.decoder.WHITESPACE.match(self.text, self.end).end()  # type: ignore[attr-defined]
        try:
            data, self.end = json.JSONDecoder(parse_int=float).raw_decode(self.text, start)
        except json.JSONDecodeError as error:
            raise self.error(f"expected JSON after `{kind}`: {error.msg}", error.pos) from None
        found = Node(kind, offset, (data, self.text[start : self.end]))
        self.advance()
        return found


def _joined(kind: str, offset: int, parts: list[Node]) -> Node:
    return parts[0] if len(parts) == 1 else Node(kind, offset, parts=tuple(parts))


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
