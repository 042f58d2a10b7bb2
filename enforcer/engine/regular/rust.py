"""Reads the dialect of Rust's regex crate, as far as llguidance serves it: with no assertions but at the ends."""

import re
from typing import NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.classes import DEEPEST_GROUP, ClassReader
from enforcer.engine.regular.terms import EMPTY_TEXT, QUANTIFIERS, UNBOUNDED, Term
from enforcer.engine.regular.translate import check_length
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared

_FLAGS = "imsuxRU"
_MOST_ROUNDS = (1 << 32) - 1
_COUNTS = re.compile(r"\{\s*([0-9]{1,20})\s*(?:(,)\s*(?:([0-9]{1,20})\s*)?)?\}")
_NAME = re.compile(r"\?P?<[^\W\d][\w.\[\]]*>")
_SET_FLAGS = re.compile(rf"\?(?!\))([{_FLAGS}]*)(?:-([{_FLAGS}]+))?([:)])")
_ANCHOR = re.compile(r"[$^]|\\[Az]")
_LACKING = {
    r"\(\?<?[=!]": "lookaround is",
    r"\(\?>": "atomic groups are",
    r"\(\?P=|\\k": "backreferences are",
    r"\\[bB<>]": "word boundaries are",
    r"\\Q": "quoting with \\Q...\\E is",
}
_FIRST_LACKING = re.compile("|".join(f"({opening})" for opening in _LACKING))


@shared()
def rust_match(op: Operation, pattern: str, flags: str = "", alphabet: CharSet = ANY) -> Term:
    """The texts over `alphabet` that the pattern matches whole. `flags` are letters, as in `(?is)`."""
    check_length(pattern)
    op.spend(10 * len(pattern))
    try:
        if unknown := set(flags) - set(_FLAGS):
            raise re.error(f"the flag {min(unknown)!r} is not supported")
        return _Reader(op, pattern, frozenset(flags + "u"), alphabet).whole()
    except re.error as error:
        raise ConstraintError(f"bad pattern {pattern[:80]!r}: {error}") from None


class _Part(NamedTuple):
    term: Term
    # The offsets of anchors in it, which hold only if it opens, or closes, the whole text.
    opens: int | None = None
    closes: int | None = None


class _Reader(ClassReader):
    def __init__(self, op: Operation, pattern: str, flags: frozenset[str], alphabet: CharSet) -> None:
        super().__init__(op, pattern, flags)
        self.alphabet = alphabet

    def whole(self) -> Term:
        found = self.alternatives(0)
        if self.peek():
            raise self.error("unbalanced parenthesis", self.offset)
        return found.term

    def alternatives(self, depth: int) -> _Part:
        parts = [self.sequence(depth)]
        while self.take("|"):
            parts.append(self.sequence(depth))
        return _anchored(terms.either(self.op, [part.term for part in parts]), parts)

    def sequence(self, depth: int) -> _Part:
        parts = []
        while self.peek() not in ("", "|", ")"):
            if part := self.atom(depth):
                parts.append(self.repeated(part))
        written = [i for i, part in enumerate(parts) if part.term is not EMPTY_TEXT]
        if written:
            self.refuse_anchors(*(part.opens for part in parts[written[0] + 1 :]))
            self.refuse_anchors(*(part.closes for part in parts[: written[-1]]))
        return _anchored(terms.sequence(self.op, [part.term for part in parts]), parts)

    def refuse_anchors(self, *offsets: int | None) -> None:
        for offset in offsets:
            if offset is not None:
                raise self.error("anchors are supported only at the ends of a pattern", offset)

    def repeated(self, part: _Part) -> _Part:
        while (sign := self.peek()) in ("*", "+", "?", "{"):
            if part.term is not EMPTY_TEXT:
                self.refuse_anchors(part.opens, part.closes)
            part = _Part(terms.repeat(self.op, part.term, *self.counts(sign)))
            self.take("?")  # a lazy repeat matches the same whole texts
        return part

    def counts(self, sign: str) -> tuple[int, int]:
        if sign in QUANTIFIERS:
            self.offset += 1
            return QUANTIFIERS[sign]
        start, found = self.offset, self.match(_COUNTS)
        if found is None:
            raise self.error("a repeat is {m}, {m,} or {m,n}, and a brace itself is \\{", start)
        low = int(found[1])
        high = int(found[3]) if found[3] else UNBOUNDED if found[2] else low
        if 0 <= high < low or max(low, high) > _MOST_ROUNDS:
            raise self.error(f"bad counts {found[0]}", start)
        return low, high

    def atom(self, depth: int) -> _Part | None:
        """Read one atom. Returns None for a group that only sets flags."""
        start, first = self.offset, self.peek()
        if lacking := self.match(_FIRST_LACKING):
            reason = [*_LACKING.values()][(lacking.lastindex or 0) - 1]
            raise self.error(f"{reason} not supported in llguidance's dialect", start)
        if first in "*+?{":
            raise self.error("nothing to repeat", start)
        if anchor := self.match(_ANCHOR):
            if "m" in self.flags and first != "\\":
                raise self.error("anchors of lines are not supported in llguidance's dialect", start)
            return _Part(EMPTY_TEXT, opens=start) if anchor[0] in ("^", "\\A") else _Part(EMPTY_TEXT, closes=start)
        if self.take("("):
            return self.group(start, depth + 1)
        if self.take("."):
            members = ANY if "s" in self.flags else ANY - CharSet.of("\n\r" if "R" in self.flags else "\n")
        else:
            found = self.bracketed() if first == "[" else self.member()
            members = self.cased(found) if isinstance(found, int) else found
        if "u" not in self.flags and first.isascii() and members.cuts[-1:] > (128,):
            raise self.error("without the flag u, only ASCII can be matched: bytes are not supported", start)
        return _Part(terms.chars(self.op, members if self.alphabet is ANY else members & self.alphabet))

    def group(self, start: int, depth: int) -> _Part | None:
        if depth > DEEPEST_GROUP:
            raise self.error(f"groups nest deeper than the limit of {DEEPEST_GROUP}", start)
        outer = self.flags
        if self.peek() == "?" and not self.match(_NAME):
            found = self.match(_SET_FLAGS)
            if found is None:
                raise self.error("unknown flag or bad group name", start)
            self.flags = outer.union(found[1]).difference(found[2] or "")
            if found[3] == ")":
                return None
        inside = self.alternatives(depth)
        if not self.take(")"):
            raise self.error("missing ), unterminated subpattern", start)
        self.flags = outer
        return inside


def _anchored(term: Term, parts: list[_Part]) -> _Part:
    opens = next((part.opens for part in parts if part.opens is not None), None)
    return _Part(term, opens, next((part.closes for part in parts if part.closes is not None), None))
