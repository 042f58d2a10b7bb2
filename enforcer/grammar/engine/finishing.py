"""Finds a short text that finishes a parse."""

import heapq
import itertools
from collections.abc import Iterator

from enforcer.budget.endings import joined
from enforcer.grammar.engine import runner
from enforcer.grammar.engine.layout import EXACT_COST, HUGE, MAY_END, UNSURE
from enforcer.grammar.engine.runner import Route
from enforcer.grammar.engine.shelves import Packed
from enforcer.grammar.engine.tables import Tables
from enforcer.lexemes.lexeme import LONGEST_ENDING
from enforcer.regular import decoding
from enforcer.regular.charsets import rank
from enforcer.regular.search import shortest
from enforcer.regular.terms import Term
from enforcer.runtime.operation import Operation
from enforcer.vocabulary.trie import SINGLE_BYTES

_MOST_SEARCHED = 60  # parses, after which one counts as a dead end


def pending_of(packed: Packed) -> int:
    return memoryview(packed.cells).cast("i")[0]


def calls(op: Operation, tables: Tables, packed: Packed) -> Iterator[tuple[int, Packed]]:
    """Each rule from outside that may come next, and the parse after it."""
    for number in range(len(tables.externals)):
        if after := runner.advance(op, tables, packed, b"", tables.first_external + number).packed:
            yield number, after


def ending(op: Operation, tables: Tables, start: Packed) -> bytes | None:
    """The parser's cheapest way if the lexer reads it as meant, and otherwise the first that a search finds."""
    order, seen = itertools.count(), {start}
    queue = [(0, next(order), b"", start)]
    for _ in range(_MOST_SEARCHED if tables.is_picky else 1):
        if not queue:
            break
        _, _, text, packed = heapq.heappop(queue)
        if (rest := _direct(op, tables, packed)) is not None:
            return joined((text, rest))
        for cost, more, after in _successors(op, tables, packed) if tables.is_picky else ():
            if after not in seen:
                seen.add(after)
                heapq.heappush(
                    queue, (len(text + more) + cost % UNSURE + cost // UNSURE, next(order), text + more, after)
                )
    return None


def _whole_character(op: Operation, tables: Tables, packed: Packed) -> tuple[bytes, Packed | None]:
    if not (pending := pending_of(packed)):
        return b"", packed
    text = decoding.encode(pending, chr(runner.route(op, tables, packed, 0).candidate), False)
    return text, runner.advance(op, tables, packed, text).packed


def _successors(op: Operation, tables: Tables, packed: Packed) -> Iterator[tuple[int, bytes, Packed]]:
    """One character for each parse that any leads to."""
    if pending_of(packed):
        options = [(0, b"")]
    else:
        walked = runner.walk(op, tables, packed, SINGLE_BYTES, EXACT_COST)
        found = [(int(SINGLE_BYTES.ids[entry]), cost, digest) for entry, cost, digest in walked.labels.tolist()]
        best_last = sorted(found, key=lambda one: -rank(one[0]))
        options = list({digest: (cost, bytes([byte])) for byte, cost, digest in best_last}.values())[::-1]
        for number, called in calls(op, tables, packed):
            yield runner.route(op, tables, called, 0).cost, tables.externals[number].ending(op, None, None), called
    for cost, byte in options:
        after = runner.advance(op, tables, packed, byte).packed if byte else packed
        rest, after = _whole_character(op, tables, after) if after else (b"", None)
        if after:
            yield cost, byte + rest, after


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
        parts.append(text := _spelled(op, tables, way))
        if not is_call:
            is_read = not tables.is_picky or (text and runner.advance(op, tables, packed, text).ways_out[-1] & MAY_END)
            return joined(parts) if is_read else None
        parts.append(tables.externals[last - tables.first_external].ending(op, None, None))
        packed = runner.advance(op, tables, packed, text, last).packed
    return None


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
