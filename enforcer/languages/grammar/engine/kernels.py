"""What Python asks of the lexer and the parser. Each kernel stops with a STATUS if it lacks room or a state."""

from enforcer.engine.regular.decoding import INVALID, decode
from enforcer.engine.regular.heap import CLASSES, RUN_FARTHEST, survives
from enforcer.engine.runtime.native import (
    BYTES,
    FROZEN_INTS,
    INT,
    INTS,
    LONG_TABLE,
    LONGS,
    TABLE,
    Ints,
    Longs,
    cells,
    helper,
    kernel,
    line,
)
from enforcer.engine.vocabulary import trie
from enforcer.languages.grammar.engine.earley import above, after_terminal
from enforcer.languages.grammar.engine.layout import *
from enforcer.languages.grammar.engine.lexer import column_of, has_flag, is_skipped, step, ways_out
from enforcer.languages.grammar.engine.measuring import (
    cheapest,
    completed,
    cost_after,
    cost_in_line,
    cost_past,
    in_bytes,
    may_close,
)
from enforcer.languages.grammar.engine.packing import mixed, pack, unpack

_PARSE = (LONGS, INTS, LONGS, FROZEN_INTS, LONGS)  # tables, heap, workspace, and a packed parse with its states
_LEVEL_CELLS = 3


@helper
def _take(g: Longs, heap: Ints, w: Longs, low: int, high: int, pending: int, byte: int, wanted: int) -> tuple[int, int]:
    """As `step`, and the partial character. While there is one, the new threads only show what it may lead to."""
    character = byte
    if pending or byte >= 0x80:
        pending, character = decode(pending, byte, ZERO)
    if character >= 0:
        return step(g, heap, w, low, high, character), pending
    return (high if character == INVALID else completed(g, heap, w, low, high, pending, wanted)), pending


@kernel(*_PARSE, BYTES, INT, INTS)
def advance(
    tables: Longs, terms: Ints, space: Longs, packed: Ints, states: Longs, data: bytes, called: int, out: Ints
) -> int:
    """Read some bytes and then, if one is given, a rule from outside. Returns the size of the packed parse, or 0.

    The levels get the ways out after each byte. If the grammar has unsure terminals, BOUND is set to the cost of
    finishing, which is ABSENT only where no text finishes the parse.
    """
    g, heap, w = cells(tables), cells(terms), cells(space)
    is_measured, top = ROUGH_COST * g[HAS_UNSURE], 0
    low, high, pending = w[THREADS], unpack(w, packed, states), packed[0] + 0
    for offset in range(len(data)):
        w[w[LEVELS] + offset] = 0
    for offset in range(len(data)):
        if w[STATUS]:
            return 0
        top, pending = _take(g, heap, w, low, high, pending, data[offset] + 0, is_measured)
        if top == high:
            return 0
        if not pending:
            for cell in range(top - high):
                w[low + cell] = w[high + cell]
            high = low + top - high
            if g[HAS_EXITS] or offset + 1 == len(data) or data[offset + 1] == 0xFF:
                w[w[LEVELS] + offset] = ways_out(g, heap, w, low, high)[0]
    if called >= 0 and not w[STATUS]:
        chart = after_terminal(g, w, ways_out(g, heap, w, low, high)[1], called, ZERO)
        w[low + PATTERN], w[low + STATE], w[low + SET], w[low + COLUMN], high = FRESH, 0, chart, 0, low + THREAD_CELLS
        if not chart:
            return 0
    if is_measured and not w[STATUS] and (top or not pending):
        cheapest(g, heap, w, high if pending else low, top if pending else high)
    return 0 if w[STATUS] else pack(g, w, low, high, pending, out)


@kernel(*_PARSE, INT, INTS)
def route(tables: Longs, terms: Ints, space: Longs, packed: Ints, states: Longs, most: int, out: Ints) -> int:
    """The cheapest way to finish: a pattern and its state, and then each terminal with the column after it.

    It stops at a rule from outside, or at the first word past `most` steps, and gives nothing unless BOUND is below
    FOUND. EXITS is set to the ways out. For a partial character, it only sets CANDIDATE.
    """
    g, heap, w = cells(tables), cells(terms), cells(space)
    low, high = w[THREADS], unpack(w, packed, states)
    if w[STATUS]:
        return 0
    if packed[0]:
        completed(g, heap, w, low, high, packed[0] + 0, ZERO + EXACT_COST)
        return 0
    w[EXITS] = ways_out(g, heap, w, low, high)[0]
    thread = cheapest(g, heap, w, low, high)
    if w[BOUND] >= w[FOUND]:
        return 0
    pattern, chart, size = w[thread + PATTERN], w[thread + SET], 2
    out[0], out[1] = pattern, w[thread + STATE]
    terminal = -1 if is_skipped(g, w, pattern, chart) else g[pattern + TERMINAL]
    out[2], out[3], size = terminal, column_of(w, chart), 4
    while terminal < g[EXTERNALS]:
        if terminal >= 0:
            chart = after_terminal(g, w, chart, terminal, (column_of(w, chart) + 1) * (terminal == g[INDENT]))
            out[size - 1] = column_of(w, chart)
        if not chart or w[chart + IS_COMPLETE]:
            break
        if size > 2 * most and terminal != g[NEWLINE] and terminal != g[INDENT] and terminal != g[DEDENT]:
            break
        costs, terminal = above(g, w, chart), 0
        if size + 2 > len(out) or w[STATUS]:
            w[STATUS] = w[STATUS] or FULL
            break
        while g[g[COST] + terminal] + w[costs + terminal] != w[chart + CHEAPEST]:
            terminal += 1
        if size == 4 and out[2] < 0 and may_close(g, w, chart):
            break
        if size == 4 and out[2] != g[NEWLINE]:
            cost_in_line(g, w, chart)
            if pattern >= 0 and g[pattern + SUCCESSION]:
                cost_past(g, w, pattern, chart)
            terminal = terminal if w[CANDIDATE] < 0 else w[CANDIDATE]
        out[size], size = terminal, size + 2
    return size


@helper
def _keeper(g: Longs, heap: Ints, w: Longs, low: int, high: int, summary: Ints) -> int:
    """A thread that every token of the subtree stays inside, whatever the others do, or 0."""
    found = 0
    for thread in range(low, low + THREAD_CELLS if g[LEXER] == RANKED else high, THREAD_CELLS):
        state = w[thread + STATE]
        if has_flag(g, w, thread, IS_LAZY) and high - low > THREAD_CELLS:
            if state > 0 and heap[state + CLASSES] and survives(heap, state, summary, False):
                continue  # it does not end there
            return 0
        if not found and state > 0 and heap[state + CLASSES] and survives(heap, state, summary, False):
            found = thread
    return found


@kernel(*_PARSE, TABLE, TABLE, INT, INTS, LONG_TABLE, TABLE)
def walk(
    tables: Longs,
    terms: Ints,
    space: Longs,
    packed: Ints,
    states: Longs,
    nodes: Ints,
    summary: Ints,
    wanted: int,
    found: Ints,
    labels: Longs,
    exits: Ints,
) -> int:
    """List the bounds of each run of a trie's entries that stay inside. It goes on from NODE, unless that is 0.

    An entry with a label is left out. A label is an entry, its cost, and a digest of its threads. An exit is a
    node, the ways out there, and their set.
    """
    g, heap, w = cells(tables), cells(terms), cells(space)
    levels = w[LEVELS]
    if not w[NODE]:
        w[levels], w[levels + 1], w[levels + 2] = w[THREADS], unpack(w, packed, states), packed[0]
        w[NODE], w[FOUND], w[LABELLED], w[EXITS], w[REACH] = 1, 0, 0, 0, 0
        if w[STATUS]:
            return 0
    node, count, w[STATUS] = w[NODE], w[FOUND], 0
    while node < nodes.shape[1] - 1:
        level = levels + _LEVEL_CELLS * nodes[trie.DEPTH, node]
        low, high, pending = w[level - 3], w[level - 2], w[level - 1]
        stop, digest = nodes[trie.SKIP, node] + 0, 0
        keeper = _keeper(g, heap, w, low, high, line(summary, node)) if len(summary) and not pending else 0
        if keeper and wanted:
            left = 4 * heap[w[keeper + STATE] + RUN_FARTHEST] + 3
            w[BOUND] = in_bytes(g, w, keeper, left + cost_after(g, w, keeper))
            keeper *= w[BOUND] < UNSURE or not g[HAS_UNSURE]
        if not keeper:
            top, pending = _take(g, heap, w, low, high, pending, nodes[trie.LABEL, node] + 0, wanted)
            w[BOUND] = ways = chart = 0
            if wanted and top > high and nodes[trie.FIRST, node] < nodes[trie.FIRST, node + 1]:
                cheapest(g, heap, w, high, top)
                for cell in range(high, top if wanted == EXACT_COST or w[BOUND] >= UNSURE else high):
                    digest = mixed(digest, w[cell])
            is_dead = top == high or (w[BOUND] == ABSENT and not pending)
            if g[HAS_EXITS] and not is_dead and stop > node + 1 and not pending:
                ways, chart = ways_out(g, heap, w, high, top)
            if w[STATUS]:
                break
            if is_dead:
                node = stop
                continue
            if ways:
                exits[w[EXITS], 0], exits[w[EXITS], 1], exits[w[EXITS], 2] = node, ways, chart
                w[EXITS] += 1
            w[level], w[level + 1], w[level + 2] = low if pending else high, high if pending else top, pending
            stop = node + 1
        elif w[STATUS]:
            break
        first, last, cost = nodes[trie.FIRST, node], nodes[trie.FIRST, stop], w[BOUND] + (pending & 3)
        node = stop
        if wanted == EXACT_COST or (wanted and cost >= UNSURE and g[HAS_UNSURE]):
            for entry in range(first, last if cost < ABSENT else first):
                labels[w[LABELLED], 0], labels[w[LABELLED], 1], labels[w[LABELLED], 2] = (
                    entry,
                    cost,
                    digest << 2 | pending & 3,
                )
                w[LABELLED] += 1
            continue
        w[REACH] = max(w[REACH], cost)
        if count and found[count - 1] == first:
            found[count - 1] = last
        elif first < last:
            found[count], found[count + 1], count = first, last, count + 2
    w[NODE], w[FOUND] = node, count
    return 0
