"""Escapes and bracketed classes in the notation of Rust's regex crate: nested, with POSIX names and set operators."""

import re
from collections.abc import Callable

from enforcer.engine.regular.charsets import END, SURROGATES, CharSet
from enforcer.engine.regular.unicode import named_property, python_class, simply_folded, unicode_class
from enforcer.engine.runtime.operation import Operation

DEEPEST_GROUP = 100
UNTERMINATED = "unterminated character set"

_POSIX = {  # each pair of characters is a range
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
POSIX_CLASS = re.compile(r"\[:(\^?)([A-Za-z]+):\]")
OPERATORS: dict[str, Callable[[CharSet, CharSet], CharSet]] = {
    "&&": lambda left, right: left & right,
    "--": lambda left, right: left - right,
    "~~": lambda left, right: (left - right) | (right - left),
}
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_HEX = {letter: re.compile(rf"\{{([0-9a-fA-F]+)\}}|([0-9a-fA-F]{{{2 << i}}})") for i, letter in enumerate("xuU")}
_PROPERTY = re.compile(r"\{([^}]*)\}|([A-Za-z])")
_BLANKS = re.compile(r"(?:[^\S\x1c-\x1f]|#.*)*")


def _single(member: int | CharSet) -> CharSet:
    return CharSet((member, member + 1)) if isinstance(member, int) else member


class ClassReader:
    """A cursor in a pattern. `flags` are the letters in force: `i`, `x`, and `u` for Unicode rather than ASCII."""

    def __init__(self, op: Operation, pattern: str, flags: frozenset[str], offset: int = 0) -> None:
        self.op, self.pattern, self.flags, self.offset = op, pattern, flags, offset

    def error(self, reason: str, offset: int) -> re.error:
        return re.error(reason, self.pattern, offset)

    def shorthand(self, letter: str) -> CharSet:
        """The members of `\\d`, `\\s` or `\\w`."""
        return unicode_class(letter) if "u" in self.flags else python_class(letter, True)

    def other_cases(self, members: CharSet) -> CharSet:
        return simply_folded(self.op, members, "u" not in self.flags)

    def cased(self, member: int | CharSet, negated: bool = False) -> CharSet:
        """Add the other cases if the flag `i` is set, and only then negate, so that `(?i)[^k]` has no `K`."""
        members = self.other_cases(_single(member)) if "i" in self.flags else _single(member)
        self.op.spend(10 + len(members.cuts))
        return ~members if negated else members

    def match(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        found = expected.match(self.pattern, self.offset)
        if found:
            self.offset = found.end()
        return found

    def peek(self, count: int = 1) -> str:
        if "x" in self.flags:
            self.match(_BLANKS)
        return self.pattern[self.offset : self.offset + count]

    def take(self, text: str) -> bool:
        if is_there := self.peek(len(text)) == text:
            self.offset += len(text)
        return is_there

    def member(self) -> int | CharSet:
        """Read the character or the escape at the cursor."""
        start = self.offset
        if self.pattern[start] != "\\":
            self.offset += 1
            return ord(self.pattern[start])
        letter, self.offset = self.pattern[start + 1 : start + 2], start + 2
        if letter in _HEX:
            digits = self.match(_HEX[letter])
            code = int(digits[1] or digits[2], 16) if digits else END
            if code >= END or code in SURROGATES:
                raise self.error(f"\\{letter} needs the hexadecimal code of a character", start)
            return code
        if letter in ("p", "P"):
            return self.property(letter == "P", start)
        if letter in ("d", "s", "w", "D", "S", "W"):
            return ~self.shorthand(letter.lower()) if letter.isupper() else self.shorthand(letter)
        if letter.isdigit():
            raise self.error("backreferences and octal escapes are not supported", start)
        if letter not in _CONTROLS and (not letter or letter.isalpha()):
            raise self.error(f"bad escape \\{letter}", start)
        return _CONTROLS.get(letter, ord(letter))

    def property(self, negated: bool, start: int) -> CharSet:
        found = self.match(_PROPERTY)
        name = found[1] or found[2] or "" if found else ""
        try:
            members = named_property(name.removeprefix("^"))
        except re.error as error:
            raise self.error(error.msg, start) from None
        return self.cased(members, negated != name.startswith("^"))

    def bracketed(self, depth: int = 0) -> CharSet:
        """Read the class that opens at the cursor. The operators bind alike, from the left, and looser than a list."""
        start = self.offset
        if depth > DEEPEST_GROUP:
            raise self.error(f"classes nest deeper than the limit of {DEEPEST_GROUP}", start)
        self.offset += 1
        negated = self.take("^")
        leading = "]" if self.take("]") else ""
        while "]" not in leading and self.take("-"):
            leading = "-"
        members = self.cased(CharSet.of(leading)) | self.listed(start, depth)
        while not self.take("]"):
            operator, self.offset = self.peek(2), self.offset + 2
            members = self.combined(operator, members, self.listed(start, depth))
        return ~members if negated else members

    def combined(self, operator: str, left: CharSet, right: CharSet) -> CharSet:
        self.op.spend(len(left.cuts) + len(right.cuts))
        return OPERATORS[operator](left, right)

    def listed(self, start: int, depth: int) -> CharSet:
        """Read the members up to an operator or the closing bracket."""
        written: list[tuple[int, int]] = []
        named: list[tuple[int, int]] = []
        while self.peek() != "]" and self.peek(2) not in OPERATORS:
            if not self.peek():
                raise self.error(UNTERMINATED, start)
            self.op.spend(10)
            item = self.nested(depth) if self.peek() == "[" else self.range()
            if isinstance(item, CharSet):
                self.op.spend(len(item.cuts))
                named += item.ranges()
            else:
                written.append(item)
        return self.cased(CharSet.of_ranges(written)) | CharSet.of_ranges(named)

    def nested(self, depth: int) -> CharSet:
        posix = self.match(POSIX_CLASS)
        if posix is None:
            return self.bracketed(depth + 1)
        if posix[2] not in _POSIX:
            raise self.error(f"unknown POSIX class {posix[0]}", posix.start())
        ends = _POSIX[posix[2]].encode()
        return self.cased(CharSet.of_ranges(zip(ends[::2], ends[1::2], strict=True)), bool(posix[1]))

    def range(self) -> tuple[int, int] | CharSet:
        first = self.offset
        low = self.member()
        dash = self.offset
        if not self.take("-") or self.peek() in ("]", "-", ""):
            self.offset = dash
            return (low, low) if isinstance(low, int) else low
        high = self.member()
        if isinstance(low, CharSet) or isinstance(high, CharSet) or high < low:
            raise self.error(f"bad character range {self.pattern[first : self.offset]}", first)
        return low, high
