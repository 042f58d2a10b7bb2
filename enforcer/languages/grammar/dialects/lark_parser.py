"""Parses Lark's own dialect into definitions. Lark's loader takes several times as long as the rest of compiling."""

import importlib.util
import re
from pathlib import Path
from typing import NamedTuple

from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.grammar.dialects.parser import LITERALS, Node, Parser, is_terminal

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


class LarkParser(Parser):
    """Adds the nodes "alias", "template" and "name", and "string", "regex" and "range" as they were written."""

    lexemes = re.compile(
        rf"""(?:[ \t]++|\s*+(?:\#|//)[^\n]*+|\\[ ]*+(?:\r?\n|\Z)|\r?\n\s*+(?=\|))*+(?:
            (?P<newline>\r?\n\s*+)
          | (?P<name>_?[a-z][_a-z0-9]*+|_?[A-Z][_A-Z0-9]*+)
          | {LITERALS}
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
        for offset in self.statements():
            if self.take("%import"):
                self.imports(imports)
            elif self.take("%ignore"):
                if self.kind in ("newline", "end"):
                    raise self.expected("a terminal")
                statements.append(("%ignore", "", Definition(offset, self.alternatives(), True)))
            elif self.take("%declare"):
                statements.append(self.declared())
                while self.kind == "name":
                    statements.append(self.declared())
            else:
                statements.append((self.take("%override") or self.take("%extend"), *self.definition()))
        for module, names in imports.items():  # wherever they stand, they come first
            self.add_imported(found, module, names)
        for statement in statements:
            self.apply(found, *statement)
        for name, offset in found.ignored:
            if name not in found.definitions:
                raise self.error(f"`{name}` is not defined", offset)
        return found

    def declared(self) -> tuple[str, str, Definition]:
        offset, name = self.offset, self.name()
        return "", name, Definition(offset, None, is_terminal(name))

    def imports(self, found: dict[str, dict[str, tuple[str, int]]]) -> None:
        offset, dot, path = self.offset, self.take("."), [self.name()]
        while self.take("."):
            path.append(self.name())
        names = self.imported(path.pop() if len(path) > 1 and self.kind != "(" else None)
        module = dot + ".".join(path)
        if module not in _BUNDLED:
            raise self.error(f"'{module}' cannot be imported: only `common` and `unicode` can", offset)
        found.setdefault(module, {}).update({f"{module}.{name}": (alias, offset) for name, alias in names})

    def add_imported(self, source: Source, module: str, names: dict[str, tuple[str, int]]) -> None:
        """Define a bundled module's terminals. A name that it lacks is an error only where it is used."""
        bundled = _bundled(self.op, module)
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
        offset, name = self.head()
        parameters = self.listed(self.name, "}") if not is_terminal(name) and self.take("{") else ()
        if len(set(parameters)) < len(parameters):
            raise self.error("a template's parameters must differ", offset)
        priority = int(self.need("number", "a priority")[:99]) if self.take(".") else 0
        self.need(":")
        return self.prefix + name, Definition(offset, self.alternatives(), is_terminal(name), priority, parameters)

    def alternative(self, offset: int, sequence: Node) -> Node:
        arrow = self.offset
        return Node("alias", arrow, self.name(), (sequence,)) if self.take("->") else sequence

    def value(self, wanted: str = "a name, a string, a /regex/, `(`, `[`, `|` or the end of the line") -> Node:
        kind, offset, lexeme = self.kind, self.offset, self.lexeme
        if kind not in ("name", "string", "regex"):
            raise self.expected(wanted)
        self.advance()
        if kind == "string" and self.take(".."):
            return Node("range", offset, (lexeme, self.need("string", "a string")))
        if kind != "name":
            return Node(kind, offset, lexeme)
        if self.kind != "{" or is_terminal(lexeme):
            return Node(kind, offset, self.prefix + lexeme)
        self.advance()
        return Node("template", offset, lexeme, self.listed(lambda: self.value("a name, a string or a /regex/"), "}"))


@shared(60_000)
def _bundled(op: Operation, module: str) -> dict[str, Definition]:
    """Read a grammar that the lark package ships, without importing the package, which is slow."""
    package = importlib.util.find_spec("lark")
    assert package and package.origin
    text = (Path(package.origin).parent / "grammars" / f"{module}.lark").read_text(encoding="utf-8")
    return LarkParser(op, text, f"{module}.").source().definitions
