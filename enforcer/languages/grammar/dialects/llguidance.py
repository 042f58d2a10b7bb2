"""Reads llguidance's syntax into productions, with its own meaning or with the one that XGrammar gives it."""

import itertools
import re
from typing import Any

from enforcer.engine.lexemes.text import RAW
from enforcer.engine.regular import terms
from enforcer.engine.regular.search import distance
from enforcer.engine.regular.terms import EMPTY_TEXT, EVERYTHING, NEVER, UNBOUNDED, Term
from enforcer.languages.grammar.dialects.builder import Builder, ReaderContext
from enforcer.languages.grammar.dialects.ignoring import put_before_terminals, without_opening
from enforcer.languages.grammar.dialects.llguidance_parser import Definition, LlguidanceParser, Source
from enforcer.languages.grammar.dialects.llguidance_terminals import Terminals
from enforcer.languages.grammar.dialects.parser import Node, is_terminal
from enforcer.languages.grammar.productions import Bnf, Lazy, Production, Symbol
from enforcer.languages.grammar.rule import grammar_rule
from enforcer.languages.parts.markers import some_text

_SHAPING = frozenset(["lazy", "stop", "suffix", "max_tokens", "max_chars"])  # these make a rule one terminal
_ONLY_FOR_TERMINALS = "`&` is supported only in terminals, whose names are in upper case"
# `no_forcing` is about how llguidance tokenizes forced text, and we force none.
_FREE_OPTIONS = ("allow_initial_skip", "ignore_once", "no_forcing")
_LAYOUTS = {(True, ",", ":"): "flexible", (False, ",", ":"): "compact", (False, ", ", ": "): "spaced"}
_LAYOUT_OPTIONS = {"whitespace_flexible": True, "item_separator": ",", "key_separator": ":"}
_LOOSENERS = ("lenient", "coerce_one_of")  # they let llguidance pass over keywords, which we enforce
_LISTED_TOKENS = re.compile(r"<\[(\^?)(.*)\]>")


def read_llguidance(context: ReaderContext, text: str, *, as_xgrammar: bool = False) -> Bnf:
    source = LlguidanceParser(context.op, text).source()
    return _Scope(Builder(context, text), source, as_xgrammar).grammar(is_nested=False)


class _Scope:
    """The names of one grammar. A nested one adds its rules to the same builder, where it can share the lexer."""

    def __init__(self, builder: Builder, source: Source, as_xgrammar: bool) -> None:
        self.builder, self.op, self.source, self.as_xgrammar = builder, builder.op, source, as_xgrammar
        self.terminals = Terminals(builder, source, as_xgrammar)
        self.ignored = tuple(dict.fromkeys(map(self.terminals.term, source.ignored)))
        self.options = self._options()
        self.prefix = ""
        self.names: dict[str, str] = {}
        self.waiting: list[str] = []
        self.stops: dict[Symbol, tuple[Node, Term]] = {}  # by the rule that has the attribute
        self.externals: set[Symbol] = set()  # schemas, and grammars with a lexer of their own
        self.gap: Symbol = b""  # XGrammar has no lexer: it puts ignored text after each terminal
        if as_xgrammar and self.ignored:
            self.gap = self._gap()

    def _options(self) -> set[str]:
        """Check the grammar's options, and return the names of those that are true."""
        options: dict[str, Any] = {}
        for node in self.source.options:
            if not isinstance(node.value[0], dict):
                raise self.builder.error(node.offset, f"expected a JSON object after `{node.kind}`")
            for name, value in node.value[0].items():
                is_supported = name in _FREE_OPTIONS or (name == "allow_invalid_utf8" and not value)
                if not (isinstance(value, bool) and is_supported):
                    raise self.builder.error(node.offset, f"the option `{name[:60]}` is not supported with this value")
            options |= node.value[0]
        return {name for name, value in options.items() if value}

    def grammar(self, *, is_nested: bool) -> Bnf:
        builder, start = self.builder, self.read()
        builder.check_ends()
        if self.as_xgrammar:
            return Bnf(builder.rules, start, (), builder.repeats, "greedy" if self._is_dispatch() else "anywhere")
        self._check_stops()
        ignores_leading = "allow_initial_skip" in self.options and not is_nested
        if not self.ignored or not (self.externals or "ignore_once" in self.options):
            return Bnf(builder.rules, start, self.ignored, builder.repeats, "greedy", ignores_leading)
        put_before_terminals(builder, gap := self._gap(), self.externals)
        start = start if ignores_leading else without_opening(builder, start, gap)
        return Bnf(builder.rules, start, (), builder.repeats, "greedy")

    def _gap(self) -> Symbol:
        most = 1 if "ignore_once" in self.options else UNBOUNDED
        return self.builder.repeated(terms.either(self.op, self.ignored), 0, most)

    def _is_dispatch(self) -> bool:
        """Whether the grammar is `start: call* text`, where a lazy rule ends the text as under the greedy lexer."""
        definitions, start = self.source.definitions, self.source.definitions["start"].body
        has_lazy = any(definitions[name].attributes.keys() & {"lazy", "stop", "suffix"} for name in self.names)
        return has_lazy and start.kind == "sequence" and len(start.parts) == 2 and start.parts[0].kind == "repeat"

    def read(self) -> str:
        """Add the rules that `start` reaches, and return its name among them."""
        if "start" not in self.source.definitions:
            raise self.builder.error(self.source.offset, "there is no rule named `start`")
        start = self.rule("start")
        for name in self.waiting:  # grows as it goes
            self.builder.rules[self.names[name]] = self.defined(name, self.source.definitions[name])
        if self.gap and "allow_initial_skip" in self.options:
            self.builder.rules[start + "^"] = [(self.gap, start)]
            return start + "^"
        return start

    def rule(self, name: str) -> str:
        if name not in self.names:
            self.names[name] = self.prefix + name
            self.waiting.append(name)
        return self.names[name]

    def defined(self, name: str, definition: Definition) -> list[Production]:
        body, attributes = definition
        shaping = {key: node for key, node in attributes.items() if key in _SHAPING}
        # No text holds a special token, so text ends at the first one without being told to.
        if not shaping or (shaping.keys() == {"lazy"} and body.kind == "sequence" and self._ends_in_token(body)):
            return self.bodies(body)
        term = self.terminals.term(body, f"a rule with `{min(shaping)}`")
        marker = shaping.get("stop") or shaping.get("suffix")
        is_lazy = "lazy" in shaping
        if marker and not (marker.kind == "string" and not marker.value[0]):
            closing = self.terminals.term(marker)
            term, is_lazy = terms.then(self.op, term, closing), True
            if "stop" in shaping:
                self.stops[self.names[name]] = (marker, closing)
        return [self.builder.body((symbol, self.gap)) for symbol in self.shaped(term, shaping, is_lazy=is_lazy)]

    def _ends_in_token(self, body: Node) -> bool:
        name = body.parts[-1].value if body.parts and body.parts[-1].kind == "token" else None
        return self.as_xgrammar and name in self.builder.context.vocabulary.special_tokens

    def shaped(self, term: Term, shaping: dict[str, Node], *, is_lazy: bool) -> list[Symbol]:
        most_tokens = shaping["max_tokens"].value if "max_tokens" in shaping else None
        if most_tokens == 0 or (is_lazy and term.nullable and self.as_xgrammar):
            return [b""]
        if "max_chars" in shaping:
            term = self.builder.within(term, 0, shaping["max_chars"].value)
        options: list[Symbol] = []
        if is_lazy and term.nullable:  # llguidance makes it optional, and looks for a match after each character
            term, options = self.builder.within(term, 1), [b""]
        if most_tokens is not None:
            return [*options, self.builder.capped(terms.first_match(self.op, term) if is_lazy else term, most_tokens)]
        return [*options, Lazy(term) if is_lazy else term]

    def bodies(self, node: Node) -> list[Production]:
        options = node.parts if node.kind == "|" else (node,)
        return [self.builder.body(map(self.symbol, one.parts if one.kind == "sequence" else (one,))) for one in options]

    def symbol(self, node: Node) -> Symbol:
        builder = self.builder
        match node.kind:
            case "|" | "sequence":
                return builder.helper(*self.bodies(node))
            case "repeat":
                return builder.repeated(self.symbol(node.parts[0]), *node.value[:2])
            case "&":
                raise builder.error(node.offset, _ONLY_FOR_TERMINALS)
            case "name" if node.value in self.source.definitions and not is_terminal(node.value):
                return self.rule(node.value)
            case "token":
                found = self.token(node)
            case "%json":
                self.externals.add(found := self.schema(node))
            case "%lark":
                found = self.nested(node)
            case _:
                found = self.terminals.symbol(node)
        return builder.helper((found, self.gap)) if self.gap and found != b"" and not builder.is_end(found) else found

    def token(self, node: Node) -> Symbol:
        builder, listed = self.builder, _LISTED_TOKENS.fullmatch(node.value)
        if not listed:
            return builder.one_token(node.offset, [builder.token_named(node.offset, node.value)])
        if node.value == "<[*]>":
            return builder.one_token(node.offset, (), is_negated=True)
        return builder.one_token(node.offset, builder.tokens_listed(node.offset, listed[2]), is_negated=bool(listed[1]))

    def schema(self, node: Node) -> Symbol:
        data, text = node.value
        options = data.get("x-guidance", {}) if isinstance(data, dict) else {}
        if not isinstance(options, dict):
            raise self.builder.error(node.offset, "`x-guidance` must be an object")
        for name, value in options.items():
            if name not in _LAYOUT_OPTIONS and name not in _LOOSENERS and value is not None:
                raise self.builder.error(node.offset, f"the option `{name[:60]}` of `x-guidance` is not supported")
        layout = tuple(options.get(name, default) for name, default in _LAYOUT_OPTIONS.items())
        whitespace = next((style for known, style in _LAYOUTS.items() if known == layout), None)
        if whitespace is None:
            raise self.builder.error(node.offset, "these separators of `x-guidance` are not supported")
        with self.builder.at(node.offset):
            style = {"whitespace": whitespace, "extra_keys": "avoid" if self.as_xgrammar else "allow"}
            return self.builder.context.schema(text, style)

    def nested(self, node: Node) -> Symbol:
        inner = _Scope(self.builder, node.value, self.as_xgrammar)
        if self.as_xgrammar or (
            {*inner.ignored} == {*self.ignored} and "ignore_once" not in inner.options - self.options
        ):
            inner.prefix, inner.stops, inner.externals = f"{node.offset}:", self.stops, self.externals
            return inner.read()
        context = self.builder.context._replace(is_last=False)
        bnf = _Scope(Builder(context, self.builder.text), node.value, self.as_xgrammar).grammar(is_nested=True)
        with self.builder.at(node.offset):
            rule = grammar_rule(self.op, bnf, RAW)
        context.hold(0 if isinstance(rule, Term) else rule.nbytes)
        self.externals.add(symbol := some_text(rule) if isinstance(rule, Term) else rule)
        return symbol

    def _check_stops(self) -> None:
        """Merge a `stop` text with a string that repeats it, and refuse any other repeat.

        llguidance reads it a second time if all that may follow opens with it, and otherwise once.
        """
        op, builder = self.op, self.builder
        if self.ignored or not self.stops:
            return
        for bodies in [*builder.rules.values()]:
            bodies[:] = map(self._without_repeated_stops, bodies)
        for name, (marker, closing) in self.stops.items():
            opened = terms.then(op, closing, EVERYTHING)
            for one in builder.follow_sets.of(str(name)):
                term = terms.literal(op, one.decode()) if isinstance(one, bytes) else getattr(one, "term", one)
                if isinstance(term, Term) and distance(op, terms.without(op, term, [opened, EMPTY_TEXT])) == NEVER:
                    reason = "`stop` is not supported where its text may come again, other than in a string right after"
                    raise builder.error(marker.offset, f"{reason} the rule; use `suffix`")

    def _without_repeated_stops(self, body: Production) -> Production:
        symbols = list(body)
        for index, (symbol, following) in enumerate(itertools.pairwise(body)):
            if symbol in self.stops and isinstance(following, bytes):
                stop = self.terminals.symbol(self.stops[symbol][0])
                if isinstance(stop, bytes) and following.startswith(stop):
                    symbols[index] = self.builder.helper(*self.builder.rules[str(symbol)])  # a copy, with no `stop`
                    symbols[index + 1] = following.removeprefix(stop)
        return self.builder.body(symbols)
