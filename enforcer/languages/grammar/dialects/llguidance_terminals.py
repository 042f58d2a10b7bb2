"""The terms for the terminals of a grammar in llguidance's syntax."""

import re

from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.rust import rust_match
from enforcer.engine.regular.terms import Term
from enforcer.languages.grammar.dialects.builder import Builder
from enforcer.languages.grammar.dialects.llguidance_parser import Source
from enforcer.languages.grammar.dialects.parser import Node, is_terminal
from enforcer.languages.grammar.dialects.patterns import sealed, xgrammar_match

_WORDS = re.compile(r"\w+|[^\S\x1c-\x1f]+|(?:[^\w\s]|[\x1c-\x1f])+")


class Terminals:
    def __init__(self, builder: Builder, source: Source, as_xgrammar: bool) -> None:
        self.builder, self.op, self.definitions = builder, builder.op, source.definitions
        self._match = xgrammar_match if as_xgrammar else rust_match
        self._named: dict[str, Term | None] = {}  # None while it is being read

    def symbol(self, node: Node) -> bytes | Term:
        """A terminal's symbol: its term, or for a plain string a literal, which is cheaper."""
        inner = self.definitions[node.value].body if node.kind == "name" and node.value in self.definitions else node
        if inner.kind == "string" and not (inner.value[0] and inner.value[1]):
            with self.builder.at(inner.offset):
                return self.builder.context.encode(inner.value[0])
        return self.term(node)

    def term(self, node: Node, owner: str = "a terminal") -> Term:
        """The term for a terminal's body, in a form that another term can follow."""
        op, builder, alphabet = self.op, self.builder, self.builder.context.alphabet
        parts = [self.term(part, owner) for part in node.parts]
        match node.kind:
            case "|":
                return terms.either(op, parts)
            case "sequence":
                return terms.sequence(op, parts)
            case "repeat":
                return terms.repeat(op, parts[0], *node.value[:2])
            case "&":
                return sealed(op, terms.both(op, parts))
            case "~":
                return sealed(op, terms.without(op, builder.any_text(), parts))
            case "range":
                return terms.chars(op, CharSet.of_ranges([node.value]) & alphabet)
            case "string" if not node.value[1]:
                return terms.sequence(op, [terms.chars(op, CharSet.of(one) & alphabet) for one in node.value[0]])
            case "string":
                return self._pattern(node, "".join(rf"\U{ord(one):08x}" for one in node.value[0]), "i")
            case "regex":
                return self._pattern(node, *node.value)
            case "%regex":
                return builder.substrings(node.offset, self._chunks(node))
            case "name":
                return self._named_term(node, owner)
        what = "a token" if node.kind == "token" else f"`{node.kind}`"
        raise builder.error(node.offset, f"{what} is not supported in {owner}")

    def _pattern(self, node: Node, pattern: str, flags: str) -> Term:
        with self.builder.at(node.offset):
            return self._match(self.op, pattern, flags, self.builder.context.alphabet)

    def _named_term(self, node: Node, owner: str) -> Term:
        name = node.value
        if name not in self._named:
            if name not in self.definitions:
                raise self.builder.error(node.offset, f"`{name}` is not defined")
            if not is_terminal(name):
                raise self.builder.error(node.offset, f"the rule `{name}` is not supported in {owner}")
            self._named[name] = None
            self._named[name] = self.term(self.definitions[name].body)
        found = self._named[name]
        if found is None:
            raise self.builder.error(node.offset, f"the terminal `{name}` is recursive, which only a rule may be")
        return found

    def _chunks(self, node: Node) -> list[str]:
        data = node.value[0]
        match [item for item in data.items() if item[1] is not None] if isinstance(data, dict) else None:
            case [("substring_chunks", list(chunks))] if all(isinstance(chunk, str) for chunk in chunks):
                return chunks
            case [("substring_words", str(text))]:
                return _WORDS.findall(text)
            case [("substring_chars", str(text))]:
                return list(text)
        reason = "a string as `substring_words` or `substring_chars`, or a list of them as `substring_chunks`"
        raise self.builder.error(node.offset, f"`%regex` is supported only with one field: {reason}")
