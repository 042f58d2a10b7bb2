"""Regular languages over code points, as expressions whose derivatives are the states of an automaton.

The derivative of a language by a character is what may follow that character. Derivatives are made
only when reached and equal ones are shared, so a counted repeat, an intersection or a complement costs
nothing until it is used. Build terms with the functions at the end, which keep them in a normal form.

A lookahead is a zero-width term that holds a language for the whole remaining input. A lookbehind
refers to a tracker, an expression that runs beside the main one from the start of the input.
"""

# mypyc: regular

import itertools
from collections.abc import Iterable
from sys import getsizeof
from typing import Any, Final, final

from enforcer.engine.regular.charsets import ANY, CharSet
from enforcer.engine.regular.intervals import Counts, joined
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table

NEVER: Final = 1 << 60  # the length of the shortest word of an empty language
UNBOUNDED: Final = -1
QUANTIFIERS: Final = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}

# For each tracker: what the remaining input must be for the tracker to match up to here.
Context = tuple["Term", ...]
_NO_SETS: Final[frozenset[CharSet]] = frozenset()
_SERIALS: Final = itertools.count(0, 0x110001)
_MOST_JOINED: Final = (
    32  # options, and parts of each. Those that can be joined stay few, and others should cost no more.
)


@mypyc_attr(allow_interpreted_subclasses=True)
class Term:
    def __init__(self, nullable: bool, least: int, firsts: frozenset[CharSet], plain: bool, looks_back: bool) -> None:
        self.nullable = nullable  # matches at the end of the input; meaningless if it looks back
        self.least = least  # no word is shorter
        self.firsts = firsts  # the sets that decide its derivative
        self.plain = plain  # no assertion, intersection or complement: `least` is exact
        self.looks_back = looks_back
        self.span = 0  # the characters that its longest count lasts for, leaving aside the bodies of repeats
        self.serial = next(_SERIALS)  # plus a character, it is a key that the garbage collector need not visit

    def derive(self, op: Operation, character: int, context: Context = ()) -> "Term":
        """The term for what may follow a character."""
        key: object = (self, character, context) if self.looks_back else self.serial + character
        found = DERIVATIVES.get(op, key)
        if found is not None:
            return found
        op.descend()
        try:
            return DERIVATIVES.keep(op, key, self._derive(op, character, context))
        finally:
            op.ascend()

    def guard(self, op: Operation, context: Context) -> "Term":
        """What the remaining input must be for this term to match the empty text here."""
        if self.plain or self.least:
            return NOTHING if self.least else EVERYTHING
        op.descend()
        try:
            return self._guard(op, context)
        finally:
            op.ascend()

    def follower(self, op: Operation) -> "Term | None":
        """For a grammar's terminal, the characters that may follow if it ends here, or None for any."""
        return None

    def ends(self, op: Operation, context: Context) -> bool:
        """Whether it matches at the end of the input."""
        if not self.looks_back:
            return self.nullable
        op.descend()
        try:
            return self._ends(op, context)
        finally:
            op.ascend()

    def _derive(self, op: Operation, character: int, context: Context) -> "Term":
        return NOTHING

    def _guard(self, op: Operation, context: Context) -> "Term":
        raise AssertionError("only a whole remaining input can be intersected or complemented")

    def _ends(self, op: Operation, context: Context) -> bool:
        return self.guard(op, context).ends(op, context)


@final
class Chars(Term):
    def __init__(self, members: CharSet) -> None:
        super().__init__(False, 1, frozenset([members]), True, False)
        self.members = members

    def derive(self, op: Operation, character: int, context: Context = ()) -> Term:
        return EMPTY_TEXT if character in self.members else NOTHING


@final
class Pair(Term):
    """A head, which is never a pair, and then a tail."""

    def __init__(self, head: Term, tail: Term) -> None:
        nullable, least = head.nullable and tail.nullable, min(head.least + tail.least, NEVER - 1)
        firsts = head.firsts if head.least else _union(head.firsts, tail.firsts)
        super().__init__(nullable, least, firsts, head.plain and tail.plain, head.looks_back or tail.looks_back)
        self.head, self.tail, self.span = head, tail, head.span if head.span > tail.span else tail.span

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        if isinstance(self.head, Chars):
            return self.tail if character in self.head.members else NOTHING
        options: list[Term] = []
        rest: Term = self
        condition = EMPTY_TEXT  # what the skipped heads ask of the input after this character
        while condition is not NOTHING:
            head, tail = _split(rest)
            for option in _options(head.derive(op, character, context)):
                options.append(then(op, condition, then(op, option, tail)))
            if head.least or tail is EMPTY_TEXT:
                break
            if not head.plain:
                condition = then(op, condition, ahead(op, head.guard(op, context).derive(op, character, context)))
            rest = tail
            op.spend(4)
        return either(op, options)

    def _guard(self, op: Operation, context: Context) -> Term:
        guards: list[Term] = []
        for part in _parts(self):
            guards.append(part.guard(op, context))
            if guards[-1] is NOTHING:
                break
        return both(op, guards)


@final
class Repeat(Term):
    def __init__(self, body: Term, low: int, high: int) -> None:
        least = min(body.least * low, NEVER - 1)
        super().__init__(body.nullable or not low, least, body.firsts, body.plain, body.looks_back)
        self.body, self.low, self.high = body, low, high
        if low > 1 or high > 1:
            self.span = min(max(low, high) * max(body.least, 1), NEVER)

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        body, high = self.body, max(self.high - 1, UNBOUNDED)
        first = _options(body.derive(op, character, context))
        if not first:
            return NOTHING
        rest = repeat(op, body, max(self.low - 1, 0), high)
        options = [then(op, option, rest) for option in first]
        if self.low > 1 and not body.least:  # the rounds that are owed may be empty, if their assertions hold
            condition = ahead(op, body.guard(op, context).derive(op, character, context))
            rest = repeat(op, body, 0, max(high - 1, UNBOUNDED))
            options += [then(op, condition, then(op, option, rest)) for option in first]
        return either(op, options)

    def _guard(self, op: Operation, context: Context) -> Term:
        return self.body.guard(op, context) if self.low else EVERYTHING


@final
class Either(Term):
    def __init__(self, options: frozenset[Term]) -> None:
        nullable, least, plain, looks_back, span = False, NEVER, True, False, 0
        firsts: set[CharSet] = set()
        for option in options:
            nullable, least, span = nullable or option.nullable, min(least, option.least), max(span, option.span)
            plain, looks_back = plain and option.plain, looks_back or option.looks_back
            firsts.update(option.firsts)
        super().__init__(nullable, least, frozenset(firsts), plain, looks_back)
        self.options, self.span = options, span

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        op.spend(2 * len(self.options))
        found = []
        for option in self.options:
            if not isinstance(option, Pair) or not isinstance(option.head, Chars):
                found.append(option.derive(op, character, context))
            elif character in option.head.members:  # not worth remembering
                found.append(option.tail)
        return either(op, found)

    def _guard(self, op: Operation, context: Context) -> Term:
        return either(op, [option.guard(op, context) for option in self.options])

    def _ends(self, op: Operation, context: Context) -> bool:
        return any(option.ends(op, context) for option in self.options)


@final
class Both(Term):
    def __init__(self, parts: frozenset[Term]) -> None:
        nullable, least, firsts, looks_back = True, 0, _NO_SETS, False
        for part in parts:
            nullable, least = nullable and part.nullable, max(least, part.least)
            firsts, looks_back = _union(firsts, part.firsts), looks_back or part.looks_back
        super().__init__(nullable, least, firsts, False, looks_back)
        self.parts = parts

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        op.spend(2 * len(self.parts))
        derived: list[Term] = []
        for part in self.parts:
            derived.append(part.derive(op, character, context))
            if derived[-1] is NOTHING:
                return NOTHING
        return both(op, derived)

    def _ends(self, op: Operation, context: Context) -> bool:
        return all(part.ends(op, context) for part in self.parts)


@final
class Except(Term):
    def __init__(self, body: Term) -> None:
        super().__init__(not body.nullable, 0, body.firsts, False, body.looks_back)
        self.body = body

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        return complement(op, self.body.derive(op, character, context))

    def _ends(self, op: Operation, context: Context) -> bool:
        return not self.body.ends(op, context)


@final
class Ahead(Term):
    def __init__(self, remainder: Term) -> None:
        super().__init__(remainder.nullable, 0, remainder.firsts, False, remainder.looks_back)
        self.remainder = remainder

    def _guard(self, op: Operation, context: Context) -> Term:
        return self.remainder


@final
class Behind(Term):
    def __init__(self, tracker: int, holds: bool) -> None:
        super().__init__(False, 0, _NO_SETS, False, True)
        self.tracker, self.holds = tracker, holds

    def _guard(self, op: Operation, context: Context) -> Term:
        return context[self.tracker] if self.holds else complement(op, context[self.tracker])


@final
class Tracked(Term):
    """A whole expression with its trackers, each of which refers only to those before it."""

    def __init__(self, body: Term, trackers: tuple[Term, ...], context: Context, nullable: bool) -> None:
        firsts = body.firsts.union(*[tracker.firsts for tracker in trackers])
        super().__init__(nullable, body.least, firsts, False, False)
        self.body, self.trackers, self.context = body, trackers, context

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        trackers = tuple(tracker.derive(op, character, self.context) for tracker in self.trackers)
        return tracked(op, self.body.derive(op, character, self.context), trackers)


@final
class FirstMatch(Term):
    """The words of a language that no shorter word of it opens."""

    def __init__(self, body: Term) -> None:
        super().__init__(False, body.least, body.firsts, False, False)
        self.body = body

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        return first_match(op, self.body.derive(op, character))


NOTHING: Final = Term(False, NEVER, _NO_SETS, True, False)
EMPTY_TEXT: Final = Term(True, 0, _NO_SETS, True, False)
ANY_CHARACTER: Final = Chars(ANY)
EVERYTHING: Final[Term] = Repeat(ANY_CHARACTER, 0, UNBOUNDED)

DERIVATIVES: Final = Table[object, Term](0, is_shared=True)
# The commonest classes have keys that add nothing for the garbage collector to visit: serials, or a field of the term.
_PAIRS: Final = Table[object, Term](220, is_shared=True)
_UNIONS: Final = Table[frozenset[Term], Term](100, is_shared=True)
_INTERSECTIONS: Final = Table[frozenset[Term], Term](100, is_shared=True)
_OTHERS: Final = Table[object, Term](160, is_shared=True)  # by a term's class and the arguments that make it
_TRACKED: Final = Table[tuple[Term, tuple[Term, ...]], Term](lambda key, _: 600 + 16 * len(key[1]), is_shared=True)


def _keep(op: Operation, table: Table[Any, Term], key: object, term: Term, size: int = 0) -> Term:
    op.spend(30)
    return table.keep_sized(op, key, term, size + getsizeof(term.firsts))


def _intern(op: Operation, *key: Any) -> Term:
    """The one term of a class, which comes first, for these arguments."""
    return _OTHERS.get(op, key) or _keep(op, _OTHERS, key, key[0](*key[1:]), getsizeof(key[-1]))


def _union(first: frozenset[CharSet], second: frozenset[CharSet]) -> frozenset[CharSet]:
    """Their union, which is one of them if it can be: a set that is shared is hashed once."""
    return first if second <= first else second if first <= second else first | second


def _split(term: Term) -> tuple[Term, Term]:
    return (term.head, term.tail) if isinstance(term, Pair) else (term, EMPTY_TEXT)


def _options(term: Term) -> list[Term]:
    if isinstance(term, Either):
        return list(term.options)
    return [] if term is NOTHING else [term]


def _parts(term: Term) -> list[Term]:
    parts = []
    while isinstance(term, Pair):
        parts.append(term.head)
        term = term.tail
    parts.append(term)
    return parts


def chars(op: Operation, members: CharSet) -> Term:
    if members.cuts and members.cuts[-1] > 0xD800:
        members &= ANY
    if members.cuts == ANY.cuts:
        return ANY_CHARACTER
    return _intern(op, Chars, members) if members else NOTHING


def literal(op: Operation, text: str) -> Term:
    return sequence(op, [chars(op, CharSet((ord(character), ord(character) + 1))) for character in text])


def then(op: Operation, head: Term, tail: Term) -> Term:
    if head is EMPTY_TEXT or tail is NOTHING:
        return tail
    if tail is EMPTY_TEXT or head is NOTHING:
        return head
    if isinstance(head, Pair):
        parts = _parts(head)
        op.spend(2 * len(parts))
        return sequence(op, [*parts, tail])
    if tail is EVERYTHING and head.plain and head.nullable:
        return tail
    if isinstance(head, Ahead):  # neighbouring lookaheads become one, or they would pile up without end
        first, rest = _split(tail)
        if isinstance(first, Ahead):
            return then(op, ahead(op, both(op, [head.remainder, first.remainder])), rest)
    key: object = (head.serial, tail.serial)
    return _PAIRS.get(op, key) or _keep(op, _PAIRS, key, Pair(head, tail))


def sequence(op: Operation, parts: list[Term]) -> Term:
    result = EMPTY_TEXT
    for part in reversed(parts):
        result = then(op, part, result)
    return result


def repeat(op: Operation, body: Term, low: int, high: int = UNBOUNDED) -> Term:
    if high == 0 or body is EMPTY_TEXT:
        return EMPTY_TEXT
    if body is NOTHING:
        return NOTHING if low else EMPTY_TEXT
    if low == 1 and high == 1:
        return body
    if body.plain and body.nullable:
        low = 0
    if isinstance(body, Repeat) and body.low <= 1 and body.high == UNBOUNDED:
        if low or not body.low or high == UNBOUNDED:
            return repeat(op, body.body, body.low * low)
    if body is ANY_CHARACTER and low == 0 and high == UNBOUNDED:
        return EVERYTHING
    return _intern(op, Repeat, body, low, high)


def either(op: Operation, options: Iterable[Term]) -> Term:
    live = [option for option in options if option is not NOTHING]
    if len(live) <= 1:
        return live[0] if live else NOTHING
    flat: set[Term] = set()
    for option in live:
        if isinstance(option, Either):
            flat.update(option.options)
        else:
            flat.add(option)
    if len(flat) == 1:
        return flat.pop()
    if EVERYTHING in flat:
        return EVERYTHING
    counted = [option for option in flat if option.span]
    if 1 < len(counted) <= _MOST_JOINED and len(fewer := _fewer(op, counted)) < len(counted):
        return either(op, [*flat.difference(counted), *fewer])
    key = frozenset(flat)
    return _UNIONS.get(op, key) or _keep(op, _UNIONS, key, Either(key), getsizeof(key))


def _fewer(op: Operation, options: list[Term]) -> list[Term]:
    """Join options that differ only in their counts, or `(a+b?){1,200}` would keep one for each way to cut a text."""
    alike: dict[tuple[Term | tuple[Term], ...], dict[Counts, Term]] = {}
    for option in options:
        parts: list[Term] = []
        rest = option
        while rest.span and isinstance(rest, Pair) and len(parts) < _MOST_JOINED:
            parts.append(rest.head)
            rest = rest.tail
        parts.append(rest)
        op.spend(len(parts))
        outline = tuple([(part.body,) if isinstance(part, Repeat) else part for part in parts])
        counts = [(part.low, NEVER if part.high < 0 else part.high) for part in parts if isinstance(part, Repeat)]
        alike.setdefault(outline, {})[tuple(counts)] = option
    if len(alike) == len(options):
        return options
    return [
        group.get(counts) or _filled(op, outline, counts)
        for outline, group in alike.items()
        for counts in joined(op, group)
    ]


def _filled(op: Operation, outline: tuple[Term | tuple[Term], ...], counts: Counts) -> Term:
    parts, bounds = [], iter(counts)
    for part in outline:
        if isinstance(part, Term):
            parts.append(part)
        else:
            low, high = next(bounds)
            parts.append(repeat(op, part[0], low, UNBOUNDED if high == NEVER else high))
    return sequence(op, parts)


def both(op: Operation, parts: Iterable[Term]) -> Term:
    flat: set[Term] = set()
    for part in parts:
        if part is NOTHING:
            return NOTHING
        if isinstance(part, Both):
            flat.update(part.parts)
        elif part is not EVERYTHING:
            flat.add(part)
    if len(flat) <= 1:
        return flat.pop() if flat else EVERYTHING
    if any(isinstance(part, Except) and part.body in flat for part in flat):
        return NOTHING
    key = frozenset(flat)
    return _INTERSECTIONS.get(op, key) or _keep(op, _INTERSECTIONS, key, Both(key), getsizeof(key))


def complement(op: Operation, body: Term) -> Term:
    if body is NOTHING or body is EVERYTHING:
        return EVERYTHING if body is NOTHING else NOTHING
    return body.body if isinstance(body, Except) else _intern(op, Except, body)


def without(op: Operation, term: Term, others: Iterable[Term]) -> Term:
    return both(op, [term, complement(op, either(op, others))])


def lacking(op: Operation, texts: Iterable[str]) -> Term:
    """Any text that holds none of these."""
    found = either(op, [literal(op, text) for text in texts])
    return complement(op, sequence(op, [EVERYTHING, found, EVERYTHING]))


def first_match(op: Operation, body: Term) -> Term:
    return EMPTY_TEXT if body.nullable else body if body is NOTHING else _intern(op, FirstMatch, body)


def ahead(op: Operation, remainder: Term) -> Term:
    """A lookahead: it matches no text, where all the remaining input is in `remainder`."""
    if remainder is NOTHING or remainder is EVERYTHING:
        return NOTHING if remainder is NOTHING else EMPTY_TEXT
    return _intern(op, Ahead, remainder)


def behind(op: Operation, tracker: int, holds: bool) -> Term:
    """A lookbehind: it matches no text, where the input so far is (or is not) in that tracker's language."""
    return _intern(op, Behind, tracker, holds)


def tracked(op: Operation, body: Term, trackers: tuple[Term, ...]) -> Term:
    if not body.looks_back:
        return body
    found = _TRACKED.get(op, (body, trackers))
    if found is None:
        context: Context = ()
        for tracker in trackers:
            context += (tracker.guard(op, context),)
        found = _TRACKED.keep(op, (body, trackers), Tracked(body, trackers, context, body.ends(op, context)))
    return found
