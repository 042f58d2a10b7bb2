"""Earley's parser, over sets in a workspace. A set keeps only the items that have read something.

Its other items follow from one array, made on demand: for each symbol that may come next, the cost of finishing the
output after it.
"""

from enforcer.engine.runtime.native import Longs, helper
from enforcer.languages.grammar.engine.layout import *

_SHIFT = 24  # positions and symbols are below this power of two


@helper
def recall(w: Longs, first: int, second: int) -> int:
    """The cell for a pair in a hash table. It holds -1 if the pair is new."""
    start, slots = w[MEMO], (w[DRAFT] - w[MEMO]) >> 2
    slot = (first * 0x1E3779B97F4A7C15 + second) * 0x2545F4914F6CDD1D >> 32
    while True:
        cell: int = start + 4 * (slot & slots - 1)
        if w[cell] != w[GENERATION]:
            w[MEMO_COUNT] += 1
            if 2 * w[MEMO_COUNT] > slots:
                w[STATUS] = FULL
            else:
                w[cell], w[cell + 1], w[cell + 2] = w[GENERATION], first, second
            w[cell + 3] = -1
            return cell + 3
        if w[cell + 1] == first and w[cell + 2] == second:
            return cell + 3
        slot += 1


@helper
def _allocate(w: Longs, size: int) -> int:
    start: int = w[TOP]
    if start + size > w[END]:
        w[STATUS] = FULL
        return 0
    w[TOP] += size
    return start


@helper
def begin_draft(w: Longs) -> None:
    w[SERIAL] += 1
    w[DRAFT_TOP], w[QUEUE_TOP] = w[DRAFT], w[QUEUE]


@helper
def is_new(w: Longs, position: int, origin: int, goal: int) -> bool:
    """In the draft. Most positions come once, so a stamp spares the hash table."""
    stamp, key = w[STAMPS] + 2 * position, origin << _SHIFT | goal
    if w[stamp] != w[SERIAL]:
        w[stamp], w[stamp + 1] = w[SERIAL], key
        return True
    if w[stamp + 1] == key:
        return False
    cell = recall(w, -(w[SERIAL] << _SHIFT | position), key)
    is_first: bool = w[cell] < 0
    w[cell] = 0
    return is_first and w[STATUS] != FULL


@helper
def draft_item(w: Longs, position: int, origin: int, goal: int, tail: int) -> None:
    item = w[DRAFT_TOP]
    if item + ITEM_CELLS > w[QUEUE]:
        w[STATUS] = FULL
    else:
        w[item + POSITION], w[item + ORIGIN], w[item + GOAL], w[item + TAIL] = position, origin, goal, tail
        w[DRAFT_TOP] += ITEM_CELLS


@helper
def finish_draft(w: Longs, depth: int, level: int, is_complete: int) -> int:
    size = w[DRAFT_TOP] - w[DRAFT]
    made = _allocate(w, SET_CELLS + size)
    if made:
        w[made + SIZE], w[made + DEPTH], w[made + LEVEL], w[made + IS_COMPLETE] = size, depth, level, is_complete
        w[made + ABOVE] = w[made + NEXT] = w[made + MARK] = 0
        w[made + PREVIOUS] = w[LAST_SET]
        if w[LAST_SET]:
            w[w[LAST_SET] + NEXT] = made
        w[LAST_SET] = made
        for cell in range(size):
            w[made + SET_CELLS + cell] = w[w[DRAFT] + cell]
    return made


@helper
def items_of(w: Longs, chart: int) -> range:
    return range(chart + SET_CELLS, chart + SET_CELLS + w[chart + SIZE], ITEM_CELLS)


@helper
def listed(g: Longs, table: int, index: int) -> range:
    return range(g[g[table] + index], g[g[table] + index + 1])


@helper
def _offer(g: Longs, w: Longs, costs: int, symbol: int, cost: int, top: int) -> int:
    if min(cost, HUGE) < w[costs + symbol]:
        w[costs + symbol] = min(cost, HUGE)
        if symbol >= g[TERMINALS]:
            if top == w[THREADS]:
                w[STATUS] = FULL
                return top
            w[top] = symbol
            return top + 1
    return top


@helper
def _predict(g: Longs, w: Longs, chart: int) -> int:
    costs, body, rest = _allocate(w, g[SYMBOLS]), g[BODY], g[REST]
    if not costs:
        return w[ARENA]  # any cells will do, for a result that is thrown away
    for symbol in range(g[SYMBOLS]):
        w[costs + symbol] = ABSENT
    done = top = w[FRINGE]
    for item in items_of(w, chart):
        position = w[item + POSITION]
        top = _offer(g, w, costs, g[body + position], g[rest + position + 1] + w[item + TAIL], top)
    while done < top:
        rule = w[done]
        done += 1
        for cell in listed(g, OPENINGS, rule):
            top = _offer(g, w, costs, g[body + g[cell] - 1], g[rest + g[cell]] + w[costs + rule], top)
    cheapest = ABSENT
    for terminal in range(g[TERMINALS]):
        cheapest = min(cheapest, g[g[COST] + terminal] + w[costs + terminal])
    w[chart + ABOVE], w[chart + CHEAPEST] = costs, cheapest
    return costs


@helper
def above(g: Longs, w: Longs, chart: int) -> int:
    """The offset of the set's costs, by symbol. One that may not come next has ABSENT."""
    costs: int = w[chart + ABOVE]
    return costs if costs else _predict(g, w, chart)


@helper
def _advance_item(g: Longs, w: Longs, position: int, origin: int, goal: int, tail: int) -> None:
    while is_new(w, position, origin, goal):
        symbol = g[g[BODY] + position]
        if symbol < 0:
            if w[QUEUE_TOP] + 2 > w[FRINGE]:
                w[STATUS] = FULL
            else:
                w[w[QUEUE_TOP]], w[w[QUEUE_TOP] + 1] = origin, goal
                w[QUEUE_TOP] += 2
            return
        draft_item(w, position, origin, goal, tail)
        if not g[g[NULLABLE] + symbol]:
            return
        position += 1


@helper
def _scanned(g: Longs, w: Longs, chart: int, terminal: int, level: int) -> int:
    begin_draft(w)
    done, is_complete = w[QUEUE], ZERO
    w[done], w[done + 1], w[QUEUE_TOP] = chart, terminal, done + 2
    while done < w[QUEUE_TOP] and w[STATUS] != FULL:
        origin, symbol = w[done], w[done + 1]
        done += 2
        if not origin:
            is_complete = 1
            continue
        if origin < 0:
            w[STATUS] = DEEPER
            break
        for item in items_of(w, origin):
            if g[g[BODY] + w[item + POSITION]] == symbol:
                _advance_item(g, w, w[item + POSITION] + 1, w[item + ORIGIN], w[item + GOAL], w[item + TAIL])
        for cell in listed(g, CORNERS, symbol):
            rule = g[g[OWNER] + g[cell]]
            tail = w[above(g, w, origin) + rule]
            if tail != ABSENT:
                _advance_item(g, w, g[cell], origin, rule, tail)
    return finish_draft(w, max(w[chart + DEPTH] + g[g[NESTING] + terminal], 0), level, is_complete)


@helper
def after_terminal(g: Longs, w: Longs, chart: int, terminal: int, column: int) -> int:
    """The set after a terminal, or 0 if it may not come. `column` is for an indent."""
    if not chart or w[STATUS] == FULL:
        return 0
    cell = recall(w, chart, column << _SHIFT | terminal)
    if w[cell] < 0:
        level, made = w[chart + LEVEL], 0
        if w[above(g, w, chart) + terminal] != ABSENT and (level or terminal != g[DEDENT]):
            if terminal == g[INDENT]:
                begin_draft(w)
                level = finish_draft(w, column, level, ZERO)
            made = _scanned(g, w, chart, terminal, w[level + LEVEL] if terminal == g[DEDENT] else level)
        w[cell] = made
    found: int = w[cell]
    return 0 if w[STATUS] == FULL else found


@helper
def united(w: Longs, first: int, second: int) -> int:
    """Either may be 0."""
    if not first or not second or first == second:
        return max(first, second)
    cell = recall(w, min(first, second), -max(first, second))
    if w[cell] < 0:
        begin_draft(w)
        for chart in (min(first, second), max(first, second)):
            for item in items_of(w, chart):
                if is_new(w, w[item + POSITION], w[item + ORIGIN], w[item + GOAL]):
                    draft_item(w, w[item + POSITION], w[item + ORIGIN], w[item + GOAL], w[item + TAIL])
        w[cell] = finish_draft(w, w[first + DEPTH], w[first + LEVEL], w[first + IS_COMPLETE] | w[second + IS_COMPLETE])
    found: int = w[cell]
    return first if w[STATUS] == FULL else found


@helper
def shorten(g: Longs, w: Longs, item: int) -> None:
    """Where finishing an item's goal can only finish one other, make that its goal: right recursion needs no stack."""
    for _ in range(g[SYMBOLS]):
        origin, goal = w[item + ORIGIN], w[item + GOAL]
        if origin <= 0:
            return
        count, position, outer, outer_goal = 0, 0, 0, 0
        for other in items_of(w, origin):
            if g[g[BODY] + w[other + POSITION]] == goal:
                count, position, outer, outer_goal = (
                    count + 1,
                    w[other + POSITION] + 1,
                    w[other + ORIGIN],
                    w[other + GOAL],
                )
        for cell in listed(g, CORNERS, goal):
            if w[above(g, w, origin) + g[g[OWNER] + g[cell]]] != ABSENT:
                count, position, outer, outer_goal = count + 1, g[cell], origin, g[g[OWNER] + g[cell]]
        if count != 1 or g[g[BODY] + position] >= 0:
            return
        w[item + ORIGIN], w[item + GOAL] = outer, outer_goal
