"""A parse between steps is one flat array: its threads and the sets that they still need, each only once.

    pending, sets, threads, shelved sets; for each set: cells, depth, level, is complete, and its items; the threads

Sets are numbered from 1, and the first may be shelved: left out until a kernel asks for them. In the workspace, one of
those is its number, negated. A thread's state in the heap is given apart, since heaps do not last.
"""

from enforcer.engine.runtime.native import Ints, Longs, helper
from enforcer.languages.grammar.engine.earley import (
    above,
    begin_draft,
    draft_item,
    finish_draft,
    is_new,
    items_of,
    listed,
    recall,
    shorten,
)
from enforcer.languages.grammar.engine.layout import *

PACKED_HEADER = SET_HEADER = 4
_IN_HEAP = 1  # stands for a thread's state
_AS_ORIGIN, _WHOLE = 1, 2
_FEW_CELLS = 6 * ITEM_CELLS  # in a larger set, it pays to find out which items can still be returned to


@helper
def _offset(w: Longs, number: int) -> int:
    return -number if number <= w[SHELVED] else w[w[FRINGE] + number - w[SHELVED] - 1]


@helper
def unpack(w: Longs, packed: Ints, states: Longs) -> int:
    """Empty the workspace and put the parse in it. Returns where its threads end."""
    w[GENERATION] += 1
    w[STATUS] = w[MEMO_COUNT] = w[LAST_SET] = 0
    w[TOP], w[SHELVED], at = w[ARENA], packed[3], PACKED_HEADER
    if w[FRINGE] + packed[1] > w[THREADS] or w[THREADS] + THREAD_CELLS * packed[2] > w[LEVELS]:
        w[STATUS] = FULL
        return 0
    for index in range(packed[1]):
        begin_draft(w)
        for item in range(at + SET_HEADER, at + SET_HEADER + packed[at], ITEM_CELLS):
            origin = _offset(w, packed[item + ORIGIN] + 0)
            draft_item(w, packed[item] + 0, origin, packed[item + GOAL] + 0, packed[item + TAIL] + 0)
        w[w[FRINGE] + index] = finish_draft(w, packed[at + 1] + 0, _offset(w, packed[at + 2] + 0), packed[at + 3] + 0)
        at += SET_HEADER + packed[at]
    w[LOADED], top, count = w[LAST_SET], w[THREADS], 0
    for thread in range(at, at + THREAD_CELLS * packed[2], THREAD_CELLS):
        is_in_heap = packed[thread + STATE] == _IN_HEAP
        w[top + PATTERN], w[top + COLUMN] = packed[thread + PATTERN], packed[thread + COLUMN]
        w[top + STATE] = states[count] if is_in_heap else packed[thread + STATE]
        w[top + SET] = _offset(w, packed[thread + SET] + 0)
        top, count = top + THREAD_CELLS, count + is_in_heap
    return top


@helper
def _is_kept(g: Longs, w: Longs, chart: int, item: int) -> bool:
    """In a set that is only returned to, no terminal will be read again, and only some rules will end."""
    symbol = g[g[BODY] + w[item + POSITION]]
    if w[chart + MARK] == _WHOLE:
        return True
    return bool(symbol >= g[TERMINALS] and (w[chart + SIZE] <= _FEW_CELLS or w[w[chart + ABOVE] + symbol] < 0))


@helper
def _mark_goal(g: Longs, w: Longs, chart: int, goal: int) -> None:
    """A large set's costs are not needed again, so each rule that may still end there gets -1."""
    w[chart + MARK] = max(w[chart + MARK], _AS_ORIGIN)
    if w[chart + SIZE] <= _FEW_CELLS:
        return
    costs, done, top = above(g, w, chart), w[QUEUE], w[QUEUE] + 1
    w[done] = goal
    if w[STATUS] or w[costs + goal] < 0:
        return
    w[costs + goal] = -1
    while done < top:  # each rule comes once, and the queue has a cell for each position
        for cell in listed(g, CORNERS, w[done]):
            rule = g[g[OWNER] + g[cell]]
            if 0 <= w[costs + rule] < ABSENT:
                w[costs + rule], w[top], top = -1, rule, top + 1
        done += 1


@helper
def _number(w: Longs, chart: int) -> int:
    return w[chart + MARK] if chart > 0 else -chart


@helper
def mixed(digest: int, value: int) -> int:
    digest = (digest + value) * 0x2545F4914F6CDD1D
    return digest ^ digest >> 29


@helper
def pack(g: Longs, w: Longs, low: int, high: int, pending: int, out: Ints) -> int:
    """Returns the cells written. The states in the heap are left in the queue, and their count in THREAD_COUNT."""
    for thread in range(low, high, THREAD_CELLS):
        w[w[thread + SET] + MARK] = _WHOLE
    chart, first, room, shelved = w[LAST_SET], 0, PACKED_HEADER + high - low, 0
    while chart and not w[STATUS]:
        if w[chart + MARK]:
            room += SET_HEADER + w[chart + SIZE]
            if w[chart + LEVEL]:
                w[w[chart + LEVEL] + MARK] = _AS_ORIGIN
            for item in items_of(w, chart):
                if _is_kept(g, w, chart, item):
                    if chart > w[LOADED]:
                        shorten(g, w, item)
                    if w[item + ORIGIN] > 0:
                        _mark_goal(g, w, w[item + ORIGIN], w[item + GOAL])
                    elif w[item + ORIGIN]:
                        shelved = w[SHELVED]
        first, chart = chart, w[chart + PREVIOUS]
    if room > len(out) or high - low > w[FRINGE] - w[QUEUE] or w[STATUS]:
        w[STATUS] = FULL
        return 0
    chart, at, count = first, PACKED_HEADER, shelved
    while chart:
        if w[chart + MARK]:
            begin_draft(w)
            out[at + 1], out[at + 2] = w[chart + DEPTH], _number(w, w[chart + LEVEL])
            out[at + 3] = w[chart + IS_COMPLETE] * (w[chart + MARK] == _WHOLE)
            end, digest = at + SET_HEADER, mixed(mixed(mixed(ZERO + 1, out[at + 1]), out[at + 2]), out[at + 3])
            for item in items_of(w, chart):
                position, origin, goal = w[item + POSITION], _number(w, w[item + ORIGIN]), w[item + GOAL]
                if _is_kept(g, w, chart, item) and is_new(w, position, origin, goal):
                    out[end + POSITION], out[end + ORIGIN] = position, origin
                    out[end + GOAL], out[end + TAIL] = goal, w[item + TAIL]
                    end, digest = end + ITEM_CELLS, mixed(mixed(mixed(digest, position), origin), goal)
            cell = recall(w, ZERO, digest)
            if w[cell] < 0:
                out[at], count, at = end - at - SET_HEADER, count + 1, end
                w[cell] = count
            w[chart + MARK] = w[cell]
        chart = w[chart + NEXT]
    out[0], out[1], out[2], out[3] = pending, count - shelved, (high - low) // THREAD_CELLS, shelved
    w[THREAD_COUNT] = 0
    for thread in range(low, high, THREAD_CELLS):
        out[at + PATTERN], out[at + STATE] = w[thread + PATTERN], min(w[thread + STATE], _IN_HEAP)
        out[at + SET], out[at + COLUMN] = _number(w, w[thread + SET]), w[thread + COLUMN]
        at += THREAD_CELLS
        if w[thread + STATE] > 0:
            w[w[QUEUE] + w[THREAD_COUNT]] = w[thread + STATE]
            w[THREAD_COUNT] += 1
    return at
