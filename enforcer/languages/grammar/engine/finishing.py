"""Finds a short text that finishes a parse."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from enforcer.engine.budget.endings import joined
from enforcer.engine.errors import ConstraintError
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING
from enforcer.engine.regular import decoding
from enforcer.engine.regular.charsets import ANY, CharSet, partition, rank
from enforcer.engine.regular.search import shortest
from enforcer.engine.regular.terms import Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table
from enforcer.engine.vocabulary.trie import SINGLE_BYTES
from enforcer.languages.grammar.engine import runner
from enforcer.languages.grammar.engine.dead_ends import is_surely_dead
from enforcer.languages.grammar.engine.packed import Packed, pending_of
from enforcer.languages.grammar.engine.patterns import OTHERS
from enforcer.languages.grammar.engine.records import ABSENT, EXACT_COST, HUGE, MAY_END, UNSURE
from enforcer.languages.grammar.engine.runner import Route
from enforcer.languages.grammar.engine.tables import Tables

_WORK_OF_A_PARSE = 1500  # in a search, beside that of its kernels
_GREED = 2  # a byte that is left counts as so many that are written, which makes a search go deep first
_BEYOND_ASCII = ANY - CharSet((0, OTHERS))
# What searches have found out about the parses on their way.
_IS_ALIVE = Table[tuple[Tables, Packed], bool](lambda key, _: 200 + len(key[1].cells), is_shared=False)


class _Node(NamedTuple):
    """A parse in a search, and the text that leads to it from the one before."""

    packed: Packed
    text: bytes = b""
    before: "_Node | None" = None
    length: int = 0  # of the text from the start

    def path(self) -> list["_Node"]:
        nodes = [self]
        while before := nodes[-1].before:
            nodes.append(before)
        return nodes[::-1]


def calls(op: Operation, tables: Tables, packed: Packed) -> Iterator[tuple[int, Packed]]:
    """Each rule from outside that may come next, and the parse after it."""
    for number in range(len(tables.externals)):
        if after := runner.advance(op, tables, packed, b"", tables.first_external + number).packed:
            yield number, after


def is_alive(op: Operation, tables: Tables, packed: Packed) -> bool:
    """Whether some text finishes the parse."""
    known = _IS_ALIVE.entries(op).get((tables, packed))
    return _search(op, tables, packed, needs_text=False) is not None if known is None else known


def ending(op: Operation, tables: Tables, start: Packed) -> bytes | None:
    """The parser's cheapest way if the lexer reads it as meant, and otherwise the first that a search finds.

    None if there is none, or if it is too long to build.
    """
    if tables.has_unsure or (tables.is_picky and runner.route(op, tables, start, 0).cost < LONGEST_ENDING):
        return _search(op, tables, start, needs_text=True)
    return _direct(op, tables, start)


def _search(op: Operation, tables: Tables, start: Packed, *, needs_text: bool) -> bytes | None:
    """An ending, or None once every way has failed. It never gives up but by raising.

    Unless it needs the text, it stops short at any parse that is known to be alive.
    """
    verdicts, order, seen = _IS_ALIVE.entries(op), itertools.count(), {start}
    queue = [(0, next(order), _Node(start))]
    while queue:
        node = heapq.heappop(queue)[-1]
        known = verdicts.get((tables, node.packed))
        if known is False:
            continue
        rest = b"" if known and not needs_text else _direct(op, tables, node.packed)
        if rest is not None:
            path = node.path()
            for one in path:
                _record(op, tables, one.packed, is_alive=True)
            return joined([*(one.text for one in path), rest])
        if is_surely_dead(op, tables, node.packed):
            continue
        _spend(op)
        for cost, text, after in _successors(op, tables, node.packed):
            if after not in seen:
                seen.add(after)
                length, left = node.length + len(text), cost % UNSURE + cost // UNSURE
                heapq.heappush(queue, (length + _GREED * left, next(order), _Node(after, text, node, length)))
    for packed in seen:
        _record(op, tables, packed, is_alive=False)
    return None


def _record(op: Operation, tables: Tables, packed: Packed, *, is_alive: bool) -> None:
    if (tables, packed) not in _IS_ALIVE.entries(op):
        _IS_ALIVE.keep(op, (tables, packed), is_alive)


def _spend(op: Operation) -> None:
    """A search stops a little before the limit, so that the error can say what was searched for."""
    if op.work_left < op.store.work // 20:
        raise ConstraintError(
            "the grammar is too complex: the search for an ending that its lexer reads as meant went past the limit on "
            "work, which enforcer.Limits(work=...) sets. Look for terminals that run together or hide each other"
        )
    op.spend(_WORK_OF_A_PARSE)


def is_alive_as_completed(op: Operation, tables: Tables, packed: Packed) -> bool:
    """Whether a parse is alive once its partial character is the one that the kernels would make of it."""
    after = _whole_character(op, tables, packed)[1]
    return after is not None and is_alive(op, tables, after)


def _whole_character(op: Operation, tables: Tables, packed: Packed) -> tuple[bytes, Packed | None]:
    if not (pending := pending_of(packed)):
        return b"", packed
    text = decoding.encode(pending, chr(runner.route(op, tables, packed, 0).candidate), False)
    return text, runner.advance(op, tables, packed, text).packed


def _successors(op: Operation, tables: Tables, packed: Packed) -> Iterator[tuple[int, bytes, Packed]]:
    """One character for each parse that any leads to."""
    pending, texts = pending_of(packed), []
    if pending:
        low, high, _ = decoding.span(pending)
        texts = [decoding.encode(pending, one, False) for one in _unlike(op, tables, packed, CharSet((low, high + 1)))]
    else:
        walked = runner.walk(op, tables, packed, SINGLE_BYTES, EXACT_COST)
        found = [(int(SINGLE_BYTES.ids[entry]), cost, digest) for entry, cost, digest in walked.labels.tolist()]
        best: dict[int, tuple[int, bytes]] = {}
        for byte, cost, digest in sorted(found, key=lambda one: rank(one[0])):
            if byte < OTHERS:
                best.setdefault(digest, (cost, bytes([byte])))
        for number, called in calls(op, tables, packed):
            yield runner.route(op, tables, called, 0).cost, tables.externals[number].ending(op, None, None), called
        for cost, text in best.values():
            if after := runner.advance(op, tables, packed, text).packed:
                yield cost, text, after
        if any(byte >= OTHERS for byte, _, _ in found):
            texts = [one.encode() for one in _unlike(op, tables, packed, _BEYOND_ASCII)]
    for text in texts:
        after = runner.advance(op, tables, packed, text).packed
        if after and (cost := runner.route(op, tables, after, 0).cost) < ABSENT:
            yield cost, text, after


def _unlike(op: Operation, tables: Tables, packed: Packed, among: CharSet) -> list[str]:
    """One character of each class that the lexer can tell apart here."""
    starts = [pattern.start for pattern in tables.patterns.values()]
    barred = {pattern.barred for pattern in tables.patterns.values()}
    op.spend(2 * len(starts))
    letters = CharSet.of("".join([one for one in starts if isinstance(one, str) and not one.isascii()])) & among
    sets = frozenset[CharSet]().union(
        *(term.firsts for term in (*starts, *barred, *packed.states) if isinstance(term, Term))
    )
    classes = ((members & among) - letters for members in partition(op, sets).members[1:])
    return [*map(chr, letters), *(chr(members.cuts[0]) for members in classes if members)]


def _direct(op: Operation, tables: Tables, start: Packed) -> bytes | None:
    text, packed = _whole_character(op, tables, start)
    parts, below = [text], HUGE if tables.has_unsure else LONGEST_ENDING
    while packed:
        way = runner.route(op, tables, packed, below)
        if way.ways_out & MAY_END:
            return joined(parts)
        if not way.steps:
            return None
        last, below = way.steps[-1][0], way.cost  # a round that gains nothing was not read as meant
        is_call = last >= tables.first_external
        op.spend(5 * len(way.steps))
        parts.append(text := _spelled(op, tables, way))
        if is_call:
            parts.append(tables.externals[last - tables.first_external].ending(op, None, None))
        elif not way.is_cut:
            is_read = not tables.is_picky or _may_end_after(op, tables, packed, text)
            return joined(parts) if is_read else None
        packed = runner.advance(op, tables, packed, text, last if is_call else -1).packed
    return None


def _may_end_after(op: Operation, tables: Tables, packed: Packed, text: bytes) -> bool:
    return any(size == len(text) and ways & MAY_END for size, ways in runner.advance(op, tables, packed, text).ways_out)


def _spelled(op: Operation, tables: Tables, way: Route) -> bytes:
    """Up to any rule from outside."""
    parts, extenders, joining = [], 0, tables.joining
    if way.state:
        state = way.state
        parts.append(shortest(op, state) if isinstance(state, Term) else tables.literal_left(way.pattern, state))
        parts.append(tables.patterns[way.pattern].closer * (way.steps[0][0] != tables.newline))
        extenders = tables.patterns[way.pattern].extenders
    for index, (terminal, column) in enumerate(way.steps):
        word = joining.words.get(terminal)
        if terminal == tables.newline:
            shifts = itertools.takewhile(lambda step: step[0] in (tables.indent, tables.dedent), way.steps[index + 1 :])
            parts.append("\n" + " " * [column, *(after for _, after in shifts)][-1])
            extenders = 0
        elif word and index:
            text = joining.stand_ins.get((tables.patterns[way.pattern], terminal)) if index == 1 and way.state else None
            parts += [text] if text else (joining.separator(extenders, word.text) or "", word.text)
            extenders = word.extenders
    return "".join(parts).encode()
