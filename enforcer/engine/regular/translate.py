"""Translates the tree that Python's own parser makes into a term.

A JSON Schema pattern is checked by some users with ECMA-262 and by others with Python's `re`. So it has
two readings: what both surely accept, and what either may. A negation swaps them.
"""

# mypyc: regular

import enum
import importlib
import re
from collections.abc import Iterable
from typing import Any, Final, Literal, final

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import extensions, terms
from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.classes import DEEPEST_GROUP
from enforcer.engine.regular.ecma import respell
from enforcer.engine.regular.terms import EMPTY_TEXT, EVERYTHING, UNBOUNDED, Term
from enforcer.engine.regular.unicode import class_source, ecma_class, ignoring_case, python_class
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared

# Private to CPython, but the only exact definition of its syntax. The tests compare us with `re` itself.
_parser: Any = importlib.import_module("re._parser")

LONGEST_PATTERN: Final = 200_000

# As plain integers, since arithmetic on `re.RegexFlag` is slow.
_ASCII: Final = re.ASCII.value
_UNICODE: Final = re.UNICODE.value
_MULTILINE: Final = re.MULTILINE.value
_DOTALL: Final = re.DOTALL.value
_IGNORECASE: Final = re.IGNORECASE.value
_NEWLINE: Final = CharSet.of("\n")
_ECMA_NEWLINES: Final = CharSet.of("\n\r\u2028\u2029")
_REFUSED: Final = {
    "GROUPREF": "backreferences",
    "GROUPREF_EXISTS": "conditions on backreferences",
    "ATOMIC_GROUP": "atomic groups",
    "POSSESSIVE_REPEAT": "possessive repeats",
}
_LETTERS: Final = {"DIGIT": "d", "SPACE": "s", "WORD": "w"}
Items = list[tuple[Any, Any]]


class Reading(enum.IntEnum):
    PYTHON = enum.auto()
    BOTH = enum.auto()
    EITHER = enum.auto()

    def negated(self) -> "Reading":
        return {Reading.BOTH: Reading.EITHER, Reading.EITHER: Reading.BOTH}.get(self, self)


@shared()
def full_match(op: Operation, pattern: str, flags: int = 0, alphabet: CharSet = ANY) -> Term:
    """The texts over `alphabet` that `re.fullmatch` accepts."""
    return _whole(op, _parse(op, pattern, flags, "python"), alphabet)


@shared()
def xgrammar_term(op: Operation, pattern: str, flags: int, alphabet: CharSet) -> Term:
    """The texts over `alphabet` that a pattern in XGrammar's dialect matches whole."""
    return _whole(op, _parse(op, pattern, flags | _ASCII, "xgrammar"), alphabet)


def _whole(op: Operation, tree: Any, alphabet: CharSet) -> Term:
    items = list(tree)
    while items and _anchor(items[0]).startswith("BEGINNING"):
        del items[0]
    while items and _anchor(items[-1]).startswith("END"):
        del items[-1]
    return _Translator(op, alphabet).whole(items, tree.state.flags)


@shared()
def search(op: Operation, pattern: str, reading: Reading) -> Term:
    """The texts in which a JSON Schema pattern is found."""
    tree = _parse(op, pattern, 0, "ecma")
    translator = _Translator(op, ANY)
    return translator.finish(translator.anywhere(list(tree), tree.state.flags, reading, (False, False), 0))


def branches(op: Operation, pattern: str, alphabet: CharSet) -> list[tuple[Term, bool]]:
    """The outermost alternatives of a pattern, and whether each has a repeat that matches as little as it can."""
    tree = _parse(op, pattern, 0, "python")
    found, stack = [], [list(tree)]
    while stack:
        items = stack.pop()
        name = items[-1][0].name if items else ""
        value: Any = items[-1][1] if items else None
        op.spend(10 * len(items))
        if name == "BRANCH":
            stack += [items[:-1] + list(branch) for branch in value[1]]
        elif name == "SUBPATTERN" and not value[1] and not value[2]:
            stack.append(items[:-1] + list(value[3]))
        else:
            found.append((_Translator(op, alphabet).whole(items, tree.state.flags), _is_lazy(items)))
    return found


def widths_of(pattern: str) -> tuple[int, int] | None:
    """The fewest and the most characters of a match, if `re` itself can read the pattern."""
    try:
        least, most = _parser.parse(pattern).getwidth()
    except (re.error, OverflowError, ValueError, Warning):
        return None
    return int(least), int(most)


def _is_lazy(items: Items) -> bool:
    stack: list[Any] = [items]
    while stack:
        part = stack.pop()
        if part is _parser.MIN_REPEAT:
            return True
        if isinstance(part, list | tuple | _parser.SubPattern):
            stack += part
    return False


def check_length(pattern: str) -> None:
    if len(pattern) > LONGEST_PATTERN:
        raise ConstraintError(f"the pattern has {len(pattern):,} characters, and the limit is {LONGEST_PATTERN:,}")


def _parse(op: Operation, pattern: str, flags: int, dialect: Literal["python", "ecma", "xgrammar"]) -> Any:
    check_length(pattern)
    try:
        if dialect == "python":
            return _parse_python(op, pattern, flags)
        source = respell(op, pattern, xgrammar=dialect == "xgrammar")
        op.spend(10 * len(source))
        return _parser.parse(source, flags)
    except re.error as error:
        reason = str(error) if dialect == "python" else error.msg  # respelling moves the positions
        raise ConstraintError(f"bad pattern {pattern[:80]!r}: {reason}") from None
    except ConstraintError:
        raise
    except (OverflowError, ValueError, Warning) as error:
        raise ConstraintError(f"bad pattern {pattern[:80]!r}: {error}") from None


def _parse_python(op: Operation, pattern: str, flags: int) -> Any:
    pieces = list(extensions.pieces(op, pattern, flags))
    try:
        return _parser.parse("".join(piece for _, piece in pieces), flags)
    except re.error as error:  # its position is one in the respelled text
        if (offset := error.pos) is None:
            raise
        for start, piece in pieces:
            if offset < len(piece):
                position = start + offset if pattern.startswith(piece, start) else start
                raise re.error(error.msg, pattern, position) from None
            offset -= len(piece)
        raise re.error(error.msg, pattern, len(pattern)) from None


def _anchor(item: tuple[Any, Any]) -> str:
    return str(item[1].name.removeprefix("AT_")) if item[0].name == "AT" else ""


@final
class _Translator:
    def __init__(self, op: Operation, alphabet: CharSet) -> None:
        self.op, self.alphabet = op, alphabet
        self.trackers: dict[Term, int] = {}

    def finish(self, body: Term) -> Term:
        return terms.tracked(self.op, body, tuple(self.trackers))

    def whole(self, items: Items, flags: int) -> Term:
        return self.finish(self.sequence(items, flags, Reading.PYTHON, 0))

    def anywhere(self, items: Items, flags: int, reading: Reading, pinned: tuple[bool, bool], depth: int) -> Term:
        """Pad a pattern to match anywhere. An anchor at the edge of a branch drops the padding, and no more."""
        start, end = pinned
        if not flags & _MULTILINE:
            while items and _anchor(items[0]).startswith("BEGINNING"):
                items, start = items[1:], True
            while items and _anchor(items[-1]).startswith("END") and reading is Reading.BOTH:
                items, end = items[:-1], True
        if len(items) == 1 and depth < DEEPEST_GROUP:
            operation, value = items[0]
            branches = value[1] if operation.name == "BRANCH" else []
            if operation.name == "SUBPATTERN" and not value[1] and not value[2]:
                branches = [value[3]]
            if branches:
                options = [self.anywhere(list(branch), flags, reading, (start, end), depth + 1) for branch in branches]
                return terms.either(self.op, options)
        body = self.sequence(items, flags, reading, depth)
        return terms.sequence(self.op, [EMPTY_TEXT if start else EVERYTHING, body, EMPTY_TEXT if end else EVERYTHING])

    def sequence(self, items: Iterable[tuple[Any, Any]], flags: int, reading: Reading, depth: int) -> Term:
        if depth > DEEPEST_GROUP:
            raise ConstraintError(f"the pattern's groups nest deeper than the limit of {DEEPEST_GROUP}")
        return terms.sequence(self.op, [self.item(code.name, value, flags, reading, depth) for code, value in items])

    def item(self, name: str, value: Any, flags: int, reading: Reading, depth: int) -> Term:
        if name in ("LITERAL", "NOT_LITERAL", "IN", "ANY"):
            members = _members(self.op, name, value, flags, reading)
            return terms.chars(self.op, members if self.alphabet is ANY else members & self.alphabet)
        if name == "BRANCH":
            return terms.either(self.op, [self.sequence(branch, flags, reading, depth + 1) for branch in value[1]])
        if name == "SUBPATTERN":
            _, added, removed, body = value
            if added & (_ASCII | _UNICODE):
                flags &= ~(_ASCII | _UNICODE)
            return self.sequence(body, (flags | added) & ~removed, reading, depth + 1)
        if name in ("MAX_REPEAT", "MIN_REPEAT"):
            low, high, body = value
            high = UNBOUNDED if high == _parser.MAXREPEAT else high
            return terms.repeat(self.op, self.sequence(body, flags, reading, depth + 1), low, high)
        if name in ("ASSERT", "ASSERT_NOT"):
            direction, body = value
            holds = name == "ASSERT"
            inner = self.sequence(body, flags, reading if holds else reading.negated(), depth + 1)
            return self.before(inner, holds) if direction > 0 else self.after(inner, holds)
        if name == "AT":
            return self.anchor(value.name.removeprefix("AT_"), flags, reading)
        if name == "FAILURE":
            return terms.NOTHING
        raise ConstraintError(f"{_REFUSED.get(name, name)} are not supported in a pattern")

    def before(self, following: Term, holds: bool = True) -> Term:
        remainder = terms.then(self.op, following, EVERYTHING)
        return terms.ahead(self.op, remainder if holds else terms.complement(self.op, remainder))

    def after(self, preceding: Term, holds: bool = True, *, start: Term = EVERYTHING) -> Term:
        so_far = terms.then(self.op, start, preceding)
        return terms.behind(self.op, self.trackers.setdefault(so_far, len(self.trackers)), holds)

    def anchor(self, name: str, flags: int, reading: Reading) -> Term:
        op = self.op
        newline = terms.chars(op, _ECMA_NEWLINES if reading is Reading.EITHER else _NEWLINE)
        if name.startswith("BEGINNING"):
            lines = [terms.then(op, EVERYTHING, newline)] if name == "BEGINNING" and flags & _MULTILINE else []
            return self.after(terms.either(op, [EMPTY_TEXT, *lines]), start=EMPTY_TEXT)
        if name == "END" and flags & _MULTILINE:
            return terms.ahead(op, terms.either(op, [EMPTY_TEXT, terms.then(op, newline, EVERYTHING)]))
        if name == "END" and reading is not Reading.BOTH:  # Python's `$` also matches before a last newline
            return terms.ahead(op, terms.either(op, [EMPTY_TEXT, terms.chars(op, _NEWLINE)]))
        if name.startswith("END"):
            return terms.ahead(op, EMPTY_TEXT)
        python = self.boundary(python_class("w", bool(flags & _ASCII)), name == "BOUNDARY")
        if name != "BOUNDARY" and not re.fullmatch(r"\B", ""):  # before Python 3.14
            has_text = [self.after(EMPTY_TEXT, False, start=EMPTY_TEXT), self.before(terms.ANY_CHARACTER)]
            python = terms.then(op, python, terms.either(op, has_text))
        if reading is Reading.PYTHON:
            return python
        ecma = self.boundary(ecma_class("w"), name == "BOUNDARY")
        return terms.then(op, python, ecma) if reading is Reading.BOTH else terms.either(op, [python, ecma])

    def boundary(self, word: CharSet, holds: bool) -> Term:
        op, letter = self.op, terms.chars(self.op, word)
        ways = [terms.then(op, self.after(letter, side), self.before(letter, side != holds)) for side in (True, False)]
        return terms.either(op, ways)


def _members(op: Operation, name: str, value: Any, flags: int, reading: Reading) -> CharSet:
    if name == "ANY":
        return ANY if flags & _DOTALL else ANY - (_ECMA_NEWLINES if reading is Reading.BOTH else _NEWLINE)
    if name == "LITERAL" and not flags & _IGNORECASE:
        return CharSet((value, value + 1))
    negated, letters = name == "NOT_LITERAL", ""
    ranges: list[tuple[int, int]] = [] if name == "IN" else [(value, value)]
    for operation, argument in value if name == "IN" else ():
        if operation.name == "NEGATE":
            negated = True
        elif operation.name == "CATEGORY":
            letter = _LETTERS[argument.name.rpartition("_")[2]]
            letters += letter.upper() if "_NOT_" in argument.name else letter
        else:
            ranges.append(argument if operation.name == "RANGE" else (argument, argument))
    return _class(op, name, CharSet.of_ranges(ranges), letters, negated, flags & (_ASCII | _IGNORECASE), reading)


@shared()
def _class(
    op: Operation, name: str, listed: CharSet, letters: str, negated: bool, flags: int, reading: Reading
) -> CharSet:
    python = ecma = listed
    # Where ECMA-262's class is all ASCII and is the narrower, the rest of Python's cannot matter.
    is_moot = reading is not Reading.PYTHON and (reading is Reading.BOTH) != negated and set(letters) <= {"d", "w"}
    for letter in letters:
        python |= python_class(letter, bool(flags & _ASCII) or (is_moot and not flags))
        ecma |= ecma_class(letter)
    if negated:
        python, ecma = ~python, ~ecma
    if flags & _IGNORECASE:  # ECMA-262 has no inline flag for a whole pattern, so only Python's reading counts
        inside = class_source(listed) + "".join("\\" + letter for letter in letters)
        inside = inside if name == "IN" else f"\\U{listed.cuts[0]:08x}"
        python = ecma = ignoring_case(f"[{'^' if negated else ''}{inside}]", python, bool(flags & _ASCII))
        op.spend(2000)
    if reading is not Reading.PYTHON and letters:
        python = python & ecma if reading is Reading.BOTH else python | ecma
    return python
