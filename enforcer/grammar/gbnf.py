"""Reads GBNF, the grammar syntax of llama.cpp."""

import re

from enforcer.errors import ConstraintError
from enforcer.grammar.productions import Bnf, Production, Productions, Symbol, error_at
from enforcer.regular.charsets import ANY, CharSet
from enforcer.regular.terms import UNBOUNDED, chars
from enforcer.regular.translate import full_match
from enforcer.runtime.operation import Operation

DEEPEST_GROUP = 100

_SPACE = re.compile(r"(?:\s|#[^\r\n]*)*+")
_NAME = re.compile(r"[A-Za-z0-9_-][A-Za-z0-9_.-]*")
_HEAD = re.compile(rf"({_NAME.pattern})\s*::=")
_REPEAT = re.compile(r"[*+?]|\{\s*([0-9]{1,18})\s*(,?)\s*(?:-1|([0-9]{0,18}))\s*\}")
_CHARACTER = re.compile(r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[abefnrtv0!-/:-@\[-`{-~])|[^\\]")
_REGEX_OPTION = re.compile(r"\s*(?:,\s*json_string\s*=\s*(true|false)\s*)?")
_NOT_IN_JSON = CharSet.of_ranges([(0, 31), (34, 34), (92, 92)])
_COUNTS = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}
_CONTROLS = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))


class GbnfReader:
    def __init__(self, op: Operation, text: str, alphabet: CharSet) -> None:
        self.op, self.text, self.alphabet, self.offset = op, text, alphabet, 0
        self.rules: Productions = {}
        self.repeats: dict[str, tuple[int, int]] = {}
        self.uses: dict[str, int] = {}

    def error(self, reason: str, offset: int | None = None) -> ConstraintError:
        return error_at(self.text, self.offset if offset is None else offset, reason)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.offset)
        self.offset = found.end() if found else self.offset
        return found

    def peek(self) -> str:
        return self.text[self.offset : self.offset + 1]

    def grammar(self) -> Bnf:
        while self.take(_SPACE) and self.peek():
            head = self.take(_HEAD)
            if head is None:
                raise self.error(f"expected a rule's name and `::=`, not {self.peek()!r}")
            if head[1] in self.rules:
                raise self.error(f"the rule `{head[1]}` is defined twice", head.start())
            self.rules[head[1]] = self.alternatives(0)
        for name, offset in self.uses.items():
            if name not in self.rules:
                raise self.error(f"the rule `{name}` is not defined", offset)
        if "root" not in self.rules:
            raise self.error("there is no rule named `root`", 0)
        return Bnf(self.rules, "root", repeats=self.repeats)

    def alternatives(self, depth: int) -> list[Production]:
        if depth > DEEPEST_GROUP:
            raise self.error(f"groups nest deeper than the limit of {DEEPEST_GROUP}")
        found: list[list[Symbol]] = [[]]
        while self.take(_SPACE) and self.peek() not in ("", ")") and not _HEAD.match(self.text, self.offset):
            if self.peek() == "|":
                self.offset += 1
                found.append([])
                continue
            symbol = self.atom(depth)
            while self.take(_SPACE) and (repeat := self.take(_REPEAT)):
                symbol = self.repeated(symbol, repeat)
            found[-1] += [symbol] * (symbol != b"")
        return list(map(tuple, found))

    def helper(self, productions: list[Production]) -> str:
        name = f"({len(self.rules)})"
        self.rules[name] = productions
        return name

    def repeated(self, symbol: Symbol, repeat: re.Match[str]) -> Symbol:
        if repeat[0] in _COUNTS:
            low, high = _COUNTS[repeat[0]]
        else:
            low = int(repeat[1])
            high = int(repeat[3]) if repeat[3] else UNBOUNDED if repeat[2] else low
            if 0 <= high < low or (repeat[3] and not repeat[2]):
                raise self.error(f"bad repeat {repeat[0]}", repeat.start())
        if symbol == b"":
            return symbol
        name = self.helper([(symbol,)])
        self.repeats[name] = (low, high)
        return name

    def atom(self, depth: int) -> Symbol:
        start, opener = self.offset, self.peek()
        if name := self.take(_NAME):
            if name[0] == "Regex" and self.text.startswith('("', self.offset):
                return self.regex(start)
            self.uses.setdefault(name[0], start)
            return name[0]
        self.offset += 1
        if opener == ".":
            return chars(self.op, self.alphabet)
        if opener == '"':
            return self.string(start).encode()
        if opener == "[":
            return chars(self.op, self.members(start) & self.alphabet)
        if opener == "(":
            is_hint = self.peek() == "="  # XGrammar's lookahead speeds up its masks, and changes no text
            self.offset += is_hint
            inside = self.alternatives(depth + 1)
            self.closes(")", start, required=True)
            return b"" if is_hint else self.helper(inside)
        if opener in "<!":
            raise self.error("rules on tokens are not supported; use Concat with SpecialToken", start)
        raise self.error(f"unexpected {opener!r}", start)

    def string(self, start: int) -> str:
        characters = []
        while not self.closes('"', start):
            characters.append(self.character())
        return "".join(characters)

    def regex(self, start: int) -> Symbol:
        self.offset += 2
        pattern, option = self.string(self.offset - 1), self.take(_REGEX_OPTION)
        self.closes(")", start + len("Regex"), required=True)
        alphabet = self.alphabet - _NOT_IN_JSON if option and option[1] == "true" else self.alphabet
        try:
            return full_match(self.op, pattern, re.ASCII | re.DOTALL, alphabet)
        except ConstraintError as error:
            raise self.error(str(error), start) from None

    def closes(self, closer: str, start: int, *, required: bool = False) -> bool:
        if self.peek() == closer:
            self.offset += 1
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
        negated = self.peek() == "^"
        self.offset += negated
        ranges = []
        while not self.closes("]", start):
            low = high = self.character()
            if self.peek() == "-" and self.text[self.offset + 1 : self.offset + 2] not in ("]", ""):
                self.offset += 1
                high = self.character()
            ranges.append((ord(low), ord(high)))
        return ~CharSet.of_ranges(ranges) if negated else CharSet.of_ranges(ranges)
