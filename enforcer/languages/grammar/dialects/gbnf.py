"""Reads GBNF, the grammar syntax of llama.cpp, with what XGrammar adds to it."""

import re
from typing import Any

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.classes import DEEPEST_GROUP
from enforcer.engine.regular.terms import QUANTIFIERS, UNBOUNDED, chars
from enforcer.languages.grammar.dialects.builder import Builder, ReaderContext
from enforcer.languages.grammar.dialects.gbnf_attributes import Attributes, apply_attributes, read_attributes
from enforcer.languages.grammar.dialects.gbnf_macros import MACROS, MacroUse
from enforcer.languages.grammar.productions import Bnf, Production, Symbol

_SPACE = re.compile(r"(?:\s|#[^\r\n]*)*+")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]++")
_NAME = re.compile(rf"{_PLAIN_NAME.pattern}(?:\.[A-Za-z0-9_.-]{{0,200}}+)?")
_HEAD = re.compile(rf"({_NAME.pattern})(?:\[([^\[\]\n]{{1,500}}+)\])?\s*+::=")
_ANY_HEAD = re.compile(rf"(?<![A-Za-z0-9_.-]){_HEAD.pattern}")
_REPEAT = re.compile(r"[*+?]|\{\s*+([0-9]{1,18})\s*+(?:(,)\s*+(?:-1|([0-9]{0,18}))\s*+)?\}")
# XGrammar's `\x` takes every digit that follows it, and llama.cpp's takes two.
_CHARACTER = re.compile(r"\\(?:x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[abefnrtv0!-/:-@\[-`{-~])|[^\\]")
_TOKEN = re.compile(r"(!?)(<\[([^\]]*+)\]>|<[^>\n]*+>)")
_NUMBER = re.compile(r"[0-9]{1,18}(?![\w.-])")
_OPTION = re.compile(r"(\w++)\s*+=")
_CONTROLS = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))
_AN_ATOM = "a name, a string, a [class], a <token>, `.` or `(`"


class GbnfReader:
    def __init__(self, context: ReaderContext, text: str) -> None:
        self.builder = Builder(context, text)
        self.op, self.text, self.alphabet, self.offset = context.op, text, context.alphabet, 0
        self.uses: dict[str, int] = {}
        # To llama.cpp, `a.b` is three symbols and `Token` is a name like any other. What is defined decides.
        self.defined = {head[1] for head in _ANY_HEAD.finditer(text)}

    def error(self, reason: str, offset: int | None = None) -> ConstraintError:
        return self.builder.error(self.offset if offset is None else offset, reason)

    def expected(self, wanted: str) -> ConstraintError:
        return self.error(f"expected {wanted}, not {repr(self.peek()) if self.peek() else 'the end of the grammar'}")

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.offset)
        self.offset = found.end() if found else self.offset
        return found

    def peek(self) -> str:
        return self.text[self.offset : self.offset + 1]

    def skip(self, character: str) -> bool:
        if is_there := self.text.startswith(character, self.offset):
            self.offset += 1
        return is_there

    def grammar(self) -> Bnf:
        builder = self.builder
        attributes: dict[str, Attributes] = {}
        while self.take(_SPACE) and self.peek():
            head = self.take(_HEAD)
            if head is None:
                is_named = self.take(_NAME) and self.take(_SPACE)
                raise self.expected("`::=`" if is_named else "a rule's name and `::=`")
            attributes[head[1]] = read_attributes(builder, *head.span(2))
            builder.rules[head[1]] = self.alternatives(0)  # as in llama.cpp, the last definition holds
        for name, offset in self.uses.items():
            if name not in builder.rules:
                raise self.error(f"the rule `{name}` is not defined", offset)
        if "root" not in builder.rules:
            raise self.error("there is no rule named `root`", 0)
        if shaped := {name: found for name, found in attributes.items() if found.values}:
            apply_attributes(builder, "root", shaped)
        builder.check_ends()
        return Bnf(builder.rules, "root", repeats=builder.repeats)

    def check_depth(self, depth: int) -> None:
        if depth > DEEPEST_GROUP:
            raise self.error(f"groups nest deeper than the limit of {DEEPEST_GROUP}")

    def alternatives(self, depth: int) -> list[Production]:
        self.check_depth(depth)
        found: list[list[Symbol]] = [[]]
        while self.take(_SPACE) and self.peek() not in ("", ")") and not _HEAD.match(self.text, self.offset):
            if self.skip("|"):
                found.append([])
                continue
            symbol = self.atom(depth)
            while self.take(_SPACE) and (repeat := self.take(_REPEAT)):
                symbol = self.repeated(symbol, repeat)
            found[-1].append(symbol)
        return list(map(self.builder.body, found))

    def repeated(self, symbol: Symbol, repeat: re.Match[str]) -> Symbol:
        if repeat[0] in QUANTIFIERS:
            return self.builder.repeated(symbol, *QUANTIFIERS[repeat[0]])
        low = int(repeat[1])
        high = int(repeat[3]) if repeat[3] else UNBOUNDED if repeat[2] else low
        if 0 <= high < low:
            raise self.error(f"bad repeat {repeat[0]}", repeat.start())
        return self.builder.repeated(symbol, low, high)

    def atom(self, depth: int) -> Symbol:
        start, opener = self.offset, self.peek()
        if name := self.name():
            if name in MACROS and name not in self.defined and self.take(_SPACE) and self.peek() == "(":
                return self.macro(name, start, depth)
            self.uses.setdefault(name, start)
            return name
        if token := self.take(_TOKEN):
            return self.token(token)
        if opener == "{":
            raise self.error("expected a repeat such as {2}, {2,} or {2,5}, after what it repeats")
        if opener not in '."[(':
            raise self.expected(_AN_ATOM)
        self.offset += 1
        if opener == ".":
            return chars(self.op, self.alphabet)
        if opener == '"':
            return self.string(start).encode()
        if opener == "[":
            return chars(self.op, self.members(start) & self.alphabet)
        is_hint = self.skip("=")  # XGrammar's lookahead speeds up its masks, and changes no text
        inside = self.alternatives(depth + 1)
        self.closes(")", start, required=True)
        return b"" if is_hint else self.builder.helper(*inside)

    def name(self) -> str:
        dotted = _NAME.match(self.text, self.offset)
        found = self.take(_NAME if dotted and dotted[0] in self.defined else _PLAIN_NAME)
        return found[0] if found else ""

    def token(self, token: re.Match[str]) -> Symbol:
        builder, start = self.builder, token.start()
        tokens = [builder.token_named(start, token[2])] if token[3] is None else builder.tokens_listed(start, token[3])
        return builder.one_token(start, tokens, is_negated=bool(token[1]))

    def macro(self, name: str, start: int, depth: int) -> Symbol:
        make, known = MACROS[name]
        options: dict[str, Any] = {}
        values = self.values(depth, options)
        if unknown := options.keys() - {*known}:
            raise self.error(f"the option `{min(unknown)}` of {name} is not supported", start)
        return make(MacroUse(self.builder, start, name, values, options))

    def values(self, depth: int, options: dict[str, Any] | None = None) -> list[Any]:
        """Read a list of values in parentheses. Named ones are allowed if there are `options` to put them in."""
        self.check_depth(depth)
        start, found = self.offset, []
        self.offset += 1
        while self.take(_SPACE) and not self.closes(")", start):
            if options is not None and (option := self.take(_OPTION)):
                options[option[1]] = self.value(depth)
            else:
                found.append(self.value(depth))
            if self.take(_SPACE) and self.peek() not in ("", ",", ")"):
                raise self.expected("`,` or `)`")
            self.skip(",")
        return found

    def value(self, depth: int) -> Any:
        self.take(_SPACE)
        start = self.offset
        if self.peek() == "(":
            return tuple(self.values(depth + 1))
        if self.skip('"'):
            return self.string(start).encode()
        if number := self.take(_NUMBER):
            return int(number[0])
        if not (name := self.name()):
            raise self.expected("a string, a number, true, false, a rule's name or `(`")
        if name in ("true", "false"):
            return name == "true"
        self.uses.setdefault(name, start)
        return name

    def string(self, start: int) -> str:
        characters = []
        while not self.closes('"', start):
            characters.append(self.character())
        return "".join(characters)

    def closes(self, closer: str, start: int, *, required: bool = False) -> bool:
        if self.skip(closer):
            return True
        if required or not self.peek():
            raise self.error(f"this {self.text[start]} is never closed", start)
        return False

    def character(self) -> str:
        start, found = self.offset, self.take(_CHARACTER)
        if found is None:
            raise self.error(f"bad escape {self.text[start : start + 2]}")
        piece = found[0]
        if len(piece) == 2:
            return _CONTROLS.get(piece[1], piece[1])
        code = ord(piece) if len(piece) == 1 else int(piece[2:], 16)
        if code not in ANY:
            raise self.error(f"{piece!r} is not a character", start)
        return chr(code)

    def members(self, start: int) -> CharSet:
        negated = self.skip("^")
        ranges = []
        while not self.closes("]", start):
            low = high = self.character()
            if self.peek() == "-" and self.text[self.offset + 1 : self.offset + 2] not in ("]", ""):
                self.offset += 1
                high = self.character()
            ranges.append((ord(low), ord(high)))
        return ~CharSet.of_ranges(ranges) if negated else CharSet.of_ranges(ranges)
