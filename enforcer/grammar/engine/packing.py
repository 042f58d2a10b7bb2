"""A parse between steps is one flat array: its threads and the sets that they still need, each only once.

    pending, sets, threads; for each set: cells, depth, level, is complete, and its items; then the threads

Sets are numbered from 1. A thread's state in the heap is given apart, since heaps do not last.
"""

from enforcer.grammar.engine.earley import begin_draft, draft_item, finish_draft, is_new, items_of, recall, shorten
from enforcer.grammar.engine.layout import *
from enforcer.runtime.native import Ints, Longs, helper

IN_HEAP = 1  # stands for a thread's state
_AS_ORIGIN, _WHOLE = 1, 2


@helper
def unpack(w: Longs, packed: Ints, states: Longs) -> int:
    """Empty the workspace and put the parse in it. Returns where its threads end."""
    w[GENERATION] += 1
    w[STATUS] = w[MEMO_COUNT] = w[LAST_SET] = 0
    w[TOP], offsets, at = w[ARENA], w[FRINGE], 3
    if offsets + packed[1] >= w[THREADS] or w[THREADS] + THREAD_CELLS * packed[2] > w[LEVELS]:
        w[STATUS] = FULL
        return 0
    w[offsets] = 0
    for number in range(1, packed[1] + 1):
        begin_draft(w)
        for item in range(at + 4, at + 4 + packed[at], ITEM_CELLS):
            draft_item(
                w,
                packed[item] + 0,
                w[offsets + packed[item + ORIGIN]],
                packed[item + GOAL] + 0,
                packed[item + TAIL] + 0,
            )
        w[offsets + number] = finish_draft(w, packed[at + 1] + 0, w[offsets + packed[at + 2]], packed[at + 3] + 0)
        at += 4 + packed[at]
    w[LOADED] = w[LAST_SET]
    top: int = w[THREADS]
    count = 0
    for thread in range(at, at + THREAD_CELLS * packed[2], THREAD_CELLS):
        is_in_heap = packed[thread + STATE] == IN_HEAP
        w[top + PATTERN], w[top + STATE] = (
            packed[thread + PATTERN],
            states[count] if is_in_heap else packed[thread + STATE],
        )
        w[top + SET], w[top + COLUMN] = w[offsets + packed[thread + SET]], packed[thread + COLUMN]
        top, count = top + THREAD_CELLS, count + is_in_heap
    return top


@helper
def _is_kept(g: Longs, w: Longs, chart: int, item: int) -> bool:
    """In a set that is only returned to, no terminal will be read again."""
    return bool(w[chart + MARK] == _WHOLE or g[g[BODY] + w[item + POSITION]] >= g[TERMINALS])


@helper
def _mark(w: Longs, chart: int) -> None:
    if chart:
        w[chart + MARK] = max(w[chart + MARK], _AS_ORIGIN)


@helper
def _number(w: Longs, chart: int) -> int:
    number: int = w[chart + MARK] if chart else 0
    return number


@helper
def mixed(digest: int, value: int) -> int:
    digest = (digest + value) * 0x2545F4914F6CDD1D
    return digest ^ digest >> 29


@helper
def pack(g: Longs, w: Longs, low: int, high: int, pending: int, out: Ints) -> int:
    """Returns the cells written. The states in the heap are left in the queue, and their count in THREAD_COUNT."""
    for thread in range(low, high, THREAD_CELLS):
        w[w[thread + SET] + MARK] = _WHOLE
    chart, first, room = w[LAST_SET], 0, 3 + high - low
    while chart:
        if w[chart + MARK]:
            room += 4 + w[chart + SIZE]
            _mark(w, w[chart + LEVEL])
            for item in items_of(w, chart):
                if _is_kept(g, w, chart, item):
                    if chart > w[LOADED]:
                        shorten(g, w, item)
                    _mark(w, w[item + ORIGIN])
        first, chart = chart, w[chart + PREVIOUS]
    if room > len(out) or high - low > w[FRINGE] - w[QUEUE] or w[STATUS]:
        w[STATUS] = FULL
        return 0
    chart, at, count = first, 3, 0
    while chart:
        if w[chart + MARK]:
            begin_draft(w)
            out[at + 1], out[at + 2], out[at + 3] = (
                w[chart + DEPTH],
                _number(w, w[chart + LEVEL]),
                w[chart + IS_COMPLETE],
            )
            out[at + 3] *= w[chart + MARK] == _WHOLE
            end, digest = at + 4, mixed(mixed(mixed(1, out[at + 1]), out[at + 2]), out[at + 3])
            for item in items_of(w, chart):
                position, origin, goal = w[item + POSITION], _number(w, w[item + ORIGIN]), w[item + GOAL]
                if _is_kept(g, w, chart, item) and is_new(w, position, origin, goal):
                    out[end], out[end + ORIGIN], out[end + GOAL], out[end + TAIL] = (
                        position,
                        origin,
                        goal,
                        w[item + TAIL],
                    )
                    end, digest = end + ITEM_CELLS, mixed(mixed(mixed(digest, position), origin), goal)
            cell = recall(w, ZERO, digest)
            if w[cell] < 0:
                out[at], count, at = end - at - 4, count + 1, end
                w[cell] = count
            w[chart + MARK] = w[cell]
        chart = w[chart + NEXT]
    out[0], out[1], out[2], w[THREAD_COUNT] = pending, count, (high - low) // THREAD_CELLS, 0
    for thread in range(low, high, THREAD_CELLS):
        out[at + PATTERN], out[at + STATE] = w[thread + PATTERN], min(w[thread + STATE], IN_HEAP)
        out[at + SET], out[at + COLUMN] = _number(w, w[thread + SET]), w[thread + COLUMN]
        at += THREAD_CELLS
        if w[thread + STATE] > 0:
            w[w[QUEUE] + w[THREAD_COUNT]] = w[thread + STATE]
            w[THREAD_COUNT] += 1
    return at
