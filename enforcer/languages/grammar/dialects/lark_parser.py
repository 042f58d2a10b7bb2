"""Parses Lark's syntax into definitions. Lark's own loader takes several times as long as all the rest of compiling."""

import functools
import importlib.util
import re
from pathlib import Path
from typing import NamedTuple

from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.grammar.dialects.scanning import Node, Scanner, is_terminal

_SIGNS = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}
_OPENERS = frozenset(["name", "string", "regex", "(", "["])
_CLOSERS = frozenset(["newline", "end", "|", "->", ")", "]"])
_BUNDLED = ("common", "unicode")


class Definition(NamedTuple):
    offset: int
    body: Node | None  # none if it is only declared
    is_terminal: bool
    priority: int = 0
    parameters: tuple[str, ...] = ()


class Source(NamedTuple):
    definitions: dict[str, Definition]  # in Lark's order; a bundled grammar's have names such as `common.INT`
    ignored: list[tuple[str, int]]  # with their offsets


class LarkParser(Scanner):
    """Nodes with parts: "|", "sequence", "alias", "repeat" and "template". No lone part stands in for its node.

    Nodes with a value alone: "name", and "string", "regex" and "range" as they were written.
    """

    lexemes = re.compile(
        r"""(?:[ \t]++|\s*+(?:\#|//)[^\n]*+|\\[ ]*+(?:\r?\n|\Z)|\r?\n\s*+(?=\|))*+(?:
            (?P<newline>\r?\n\s*+)
          | (?P<name>_?[a-z][_a-z0-9]*+|_?[A-Z][_A-Z0-9]*+)
          | (?P<string>"(?:[^"\\\n]|\\.)*+"i?)
          | (?P<regex>/(?:[^/\\]|\\[\s\S])++/[imslux]*+)
          | (?P<number>[+-]?\d++)
          | (?P<end>\r?\Z)
          | (?P<sign>%(?:ignore|import|declare|override|extend|\w*+)|->|\.\.|.)
        )""",
        re.VERBOSE,
    )

    def __init__(self, op: Operation, text: str, prefix: str = "") -> None:
        super().__init__(op, text)
        self.prefix = prefix

    def source(self) -> Source:
        found = Source({}, [])
        statements: list[tuple[str, str, Definition]] = []
        imports: dict[str, dict[str, tuple[str, int]]] = {}
        while self.kind != "end":
            offset = self.offset
            if self.take("%import"):
                self.imports(imports)
            elif self.take("%ignore"):
                if self.kind in ("newline", "end"):
                    raise self.expected("a terminal")
                statements.append(("%ignore", "", Definition(offset, self.alternatives(), True)))
            elif self.take("%declare"):
                while True:
                    offset, name = self.offset, self.need("name", "a name")
                    statements.append(("", name, Definition(offset, None, is_terminal(name))))
                    if self.kind != "name":
                        break
            elif self.kind != "newline":
                statements.append((self.take("%override") or self.take("%extend"), *self.definition()))
            if self.kind != "end":
                self.need("newline", "the end of the line")
        for module, names in imports.items():  # wherever they stand, they come first
            self.add_imported(found, module, names)
        for statement in statements:
            self.apply(found, *statement)
        for name, offset in found.ignored:
            if name not in found.definitions:
                raise self.error(f"`{name}` is not defined", offset)
        return found

    def imports(self, found: dict[str, dict[str, tuple[str, int]]]) -> None:
        offset, dot, path = self.offset, self.take("."), [self.need("name", "a name")]
        while self.take("."):
            path.append(self.need("name", "a name"))
        if self.take("("):
            names = {name: name for name in self.listed(")")}
        elif len(path) > 1:
            name = path.pop()
            names = {name: self.need("name", "a name") if self.take("->") else name}
        else:
            raise self.expected("`.` or `(`")
        module = dot + ".".join(path)
        if module not in _BUNDLED:
            raise self.error(f"'{module}' cannot be imported: only `common` and `unicode` can", offset)
        found.setdefault(module, {}).update({f"{module}.{name}": (alias, offset) for name, alias in names.items()})

    def listed(self, closer: str) -> tuple[str, ...]:
        names = [self.need("name", "a name")]
        while self.take(","):
            names.append(self.need("name", "a name"))
        self.need(closer, f"`,` or `{closer}`")
        return tuple(names)

    def add_imported(self, source: Source, module: str, names: dict[str, tuple[str, int]]) -> None:
        """A name that the module lacks is an error only where it is used."""
        bundled = LarkParser(self.op, _bundled(module), f"{module}.").source().definitions
        source.definitions.update(bundled)
        for name in filter(names.__contains__, bundled):
            alias, offset = names[name]
            self.apply(source, "", alias, Definition(offset, Node("name", offset, name), True))

    def apply(self, source: Source, directive: str, name: str, new: Definition) -> None:
        definitions, body = source.definitions, new.body
        if directive == "%ignore":
            match body:
                case Node(parts=[Node("sequence", parts=[Node("name", _, str(name))])]) if is_terminal(name):
                    pass
                case _:
                    definitions[name := f"__IGNORE_{len(source.ignored)}"] = new
            source.ignored.append((name, new.offset))
        elif (name in definitions) != bool(directive):
            reason = f"has no definition for `{directive}` to change" if directive else "is defined twice"
            raise self.error(f"`{name}` {reason}", new.offset)
        elif directive == "%extend":
            old = definitions[name]
            if old.body and old.body.kind == "name":  # imported, so the others that use it change too
                old = definitions[name := old.body.value]
            if old.body is None or body is None or old.parameters != new.parameters:
                raise self.error("`%extend` needs a definition with a body and the same parameters", new.offset)
            definitions[name] = old._replace(body=old.body._replace(parts=(body, *old.body.parts)))
        else:
            definitions[name] = new

    def definition(self) -> tuple[str, Definition]:
        while self.take("!") or self.take("?"):  # they shape Lark's trees
            pass
        offset, name = self.offset, self.need("name", "a rule, a terminal, or a directive such as `%ignore`")
        parameters = self.listed("}") if not is_terminal(name) and self.take("{") else ()
        if len(set(parameters)) < len(parameters):
            raise self.error("a template's parameters must differ", offset)
        priority = int(self.need("number", "a priority")[:99]) if self.take(".") else 0
        self.need(":")
        return self.prefix + name, Definition(offset, self.alternatives(), is_terminal(name), priority, parameters)

    def alternatives(self) -> Node:
        offset, options = self.offset, []
        while True:
            start, parts = self.offset, []
            while self.kind in _OPENERS:
                parts.append(self.repeated(self.atom()))
            if self.kind not in _CLOSERS:
                raise self.expected("a name, a string, a /regex/, `(`, `[`, `|` or the end of the line")
            option = Node("sequence", start, None, tuple(parts))
            if self.kind == "->":
                option = Node("alias", self.offset, self.take("->") and self.need("name", "a name"), (option,))
            options.append(option)
            if not self.take("|"):
                return Node("|", offset, None, tuple(options))

    def atom(self) -> Node:
        offset = self.offset
        if self.take("("):
            found = self.alternatives()
            self.need(")")
        elif self.take("["):
            found = Node("repeat", offset, (0, 1, "?"), (self.alternatives(),))
            self.need("]")
        else:
            found = self.value()
        return found

    def repeated(self, atom: Node) -> Node:
        """The value has the counts, and their spelling in a regex."""
        if self.kind in _SIGNS:
            return Node("repeat", atom.offset, (*_SIGNS[self.kind], self.take(self.kind)), (atom,))
        if self.kind != "~":
            return atom
        offset = self.offset
        self.advance()
        counts = [self.count()]
        if self.take(".."):
            counts.append(self.count())
        if counts[-1] < counts[0]:
            raise self.error(f"bad repeat: {counts[0]} is more than {counts[-1]}", offset)
        return Node("repeat", atom.offset, (counts[0], counts[-1], f"{{{','.join(map(str, counts))}}}"), (atom,))

    def value(self) -> Node:
        kind, offset, lexeme = self.kind, self.offset, self.lexeme
        if kind not in ("name", "string", "regex"):
            raise self.expected("a name, a string or a /regex/")
        self.advance()
        if kind == "string" and self.take(".."):
            return Node("range", offset, (lexeme, self.need("string", "a string")))
        if kind != "name":
            return Node(kind, offset, lexeme)
        if self.kind != "{" or is_terminal(lexeme):
            return Node(kind, offset, self.prefix + lexeme)
        self.advance()
        arguments = [self.value()]
        while self.take(","):
            arguments.append(self.value())
        self.need("}", "`,` or `}`")
        return Node("template", offset, lexeme, tuple(arguments))


@functools.cache
def _bundled(module: str) -> str:
    """The lark package's own file. The package is slow to import."""
    package = importlib.util.find_spec("lark")
    assert package and package.origin
    return (Path(package.origin).parent / "grammars" / f"{module}.lark").read_text(encoding="utf-8")
