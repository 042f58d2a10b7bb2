"""The lexer: a list of threads, one for each pattern that the text may be in, which all take each character together.

Under the ranked lexer the list is in order of preference. A thread that may end drops all after it, and those that
begin there come last, so they live only as long as no earlier thread finds a better match.
"""

from enforcer.engine.regular.heap import CLASSES, CUT_COUNT, DISTANCE, FOLLOWER, TARGETS, range_of
from enforcer.engine.runtime.native import Ints, Longs, helper
from enforcer.languages.grammar.engine.earley import above, after_terminal, listed, united
from enforcer.languages.grammar.engine.layout import *

_END_OF_TEXT = ZERO - 1
_TAB = 8  # columns, as in Lark's indenter for Python


@helper
def _moved(g: Longs, heap: Ints, w: Longs, state: int, character: int) -> int:
    """The next state, or 0. Past ASCII, it lowers NEXT_CUT to the next character that could fare otherwise."""
    if state < 0:
        letter = g[LETTER - state]
        if letter >= character >= CUT_COUNT:
            w[NEXT_CUT] = min(w[NEXT_CUT], max(letter, character + 1))
        return state - LITERAL_CELLS if character == letter or character == g[OTHER_CASE - state] else 0
    classes, cell = heap[state + CLASSES], character
    if not classes:
        w[STATUS] = w[STATUS] or state
        return 0
    if character >= CUT_COUNT:
        count, index = heap[classes + CUT_COUNT], range_of(heap, classes, character)
        cell = CUT_COUNT + 1 + count + index
        if index + 1 < count:
            w[NEXT_CUT] = min(w[NEXT_CUT], heap[classes + CUT_COUNT + 2 + index])
    target: int = heap[heap[state + TARGETS] + heap[classes + cell]] + 0
    return target


@helper
def may_end(g: Longs, heap: Ints, w: Longs, thread: int, character: int) -> bool:
    """Before that character."""
    state = w[thread + STATE]
    if state <= 0:
        return bool(not state or g[LETTER - state] < 0)
    if heap[state + DISTANCE]:
        return False
    follower = heap[state + FOLLOWER] + 0
    if not follower or character == _END_OF_TEXT:
        return not follower or not heap[follower + DISTANCE]
    return _moved(g, heap, w, follower, character) != 0


@helper
def has_flag(g: Longs, w: Longs, thread: int, flag: int) -> bool:
    return bool(w[thread + PATTERN] >= 0 and g[w[thread + PATTERN] + FLAGS] & flag)


@helper
def _is_keyword_of(g: Longs, w: Longs, thread: int, host: int) -> bool:
    """Whether it is a literal that the other pattern matches too, and gives way to if the text is exactly that."""
    if w[host + PATTERN] < 0 or w[thread + SET] != w[host + SET]:
        return False
    return bool(g[w[thread + PATTERN] + HOSTED_BY] & g[w[host + PATTERN] + HOSTS])


@helper
def is_skipped(g: Longs, w: Longs, pattern: int, chart: int) -> bool:
    """Whether the parser never sees it."""
    if pattern < 0 or g[pattern + FLAGS] & IS_IGNORED:
        return True
    return bool(g[pattern + TERMINAL] == g[NEWLINE] and w[chart + DEPTH] > 0)


@helper
def column_of(w: Longs, chart: int) -> int:
    column: int = w[w[chart + LEVEL] + DEPTH] if chart and w[chart + LEVEL] else 0
    return column


@helper
def indented(g: Longs, w: Longs, chart: int, column: int) -> int:
    """After the indent or the dedents that lead to a column."""
    if column > column_of(w, chart):
        return after_terminal(g, w, chart, g[INDENT], column)
    while column < column_of(w, chart):
        chart = after_terminal(g, w, chart, g[DEDENT], ZERO)
    return chart if column == column_of(w, chart) else 0


@helper
def _ended(g: Longs, w: Longs, thread: int) -> int:
    pattern, chart, column = w[thread + PATTERN], w[thread + SET], w[thread + COLUMN]
    if is_skipped(g, w, pattern, chart):
        return chart
    chart = after_terminal(g, w, chart, g[pattern + TERMINAL], ZERO)
    if g[pattern + TERMINAL] != g[NEWLINE]:
        return chart
    return indented(g, w, chart, column - 1) if column else 0


@helper
def _runs_on(g: Longs, heap: Ints, w: Longs, thread: int, character: int) -> bool:
    """Whether it is a keyword or a name, and the character would be glued to it."""
    if character == _END_OF_TEXT or not w[thread + COLUMN] or not g[w[thread + PATTERN] + BARRED]:
        return False
    return _moved(g, heap, w, g[w[thread + PATTERN] + BARRED], character) != 0


@helper
def _hides_a_name(g: Longs, heap: Ints, w: Longs, thread: int, high: int, character: int) -> bool:
    """Whether it won only by its priority over a name that goes on, as "ALL" may in `allowance`."""
    for other in range(thread + THREAD_CELLS, high, THREAD_CELLS):
        is_rival = w[other + STATE] > 0 and w[other + SET] == w[thread + SET] and g[w[other + PATTERN] + BARRED] != 0
        if is_rival and _moved(g, heap, w, w[other + STATE], character):
            return True
    return False


@helper
def boundary(g: Longs, heap: Ints, w: Longs, low: int, high: int, character: int) -> int:
    """The set after a terminal ends before this character, or 0."""
    chart, highest = ZERO, 0
    for thread in range(low, high, THREAD_CELLS):
        if not may_end(g, heap, w, thread, character):
            continue
        if _runs_on(g, heap, w, thread, character):
            if g[LEXER] != RANKED:
                continue
            if not _hides_a_name(g, heap, w, thread, high, character):
                return chart
        if g[LEXER] == RANKED:
            for other in range(thread + THREAD_CELLS, high, THREAD_CELLS):
                if _is_keyword_of(g, w, other, thread) and may_end(g, heap, w, other, character):
                    return _ended(g, w, other)
            return _ended(g, w, thread)
        # Under the greedy lexer, a lazy match beats ignored text, which beats the rest.
        standing = (
            g[w[thread + PATTERN] + FLAGS] & (IS_IGNORED | IS_LAZY)
            if g[LEXER] == GREEDY and w[thread + PATTERN] >= 0
            else 0
        )
        if standing > highest:
            chart, highest = ZERO, standing
        if standing == highest:
            chart = united(w, chart, _ended(g, w, thread))
    return chart


@helper
def _add(
    g: Longs, heap: Ints, w: Longs, first: int, top: int, pattern: int, state: int, chart: int, column: int, letter: int
) -> int:
    if g[pattern + TERMINAL] == g[NEWLINE]:  # it counts from 1, and is 0 before the line break
        column = 1 if letter == 10 else column and column + (letter == 32) + _TAB * (letter == 9)
    elif g[pattern + BARRED] and letter < CUT_COUNT:
        column = 1 if 48 <= letter <= 57 or 97 <= letter | 32 <= 122 or letter == 95 else 0  # [0-9A-Za-z_]
    elif g[pattern + BARRED]:
        column = min(_moved(g, heap, w, g[pattern + BARRED], letter), 1)
    for thread in range(first, top if state > 0 else first, THREAD_CELLS):  # a literal cannot catch up with itself
        if w[thread + STATE] == state and w[thread + PATTERN] == pattern:
            if g[LEXER] != RANKED:
                w[thread + SET] = united(w, w[thread + SET], chart)
            return top
    if top + THREAD_CELLS > w[LEVELS]:
        w[STATUS] = FULL
        return top
    w[top + PATTERN], w[top + STATE], w[top + SET], w[top + COLUMN] = pattern, state, chart, column
    return top + THREAD_CELLS


@helper
def step(g: Longs, heap: Ints, w: Longs, low: int, high: int, character: int) -> int:
    """Put the threads after a character from `high` on, and return where they end."""
    top, winner, winner_lives, has_match, matches_on = high, 0, False, False, False
    for thread in range(low, high, THREAD_CELLS):
        if winner and not (winner_lives and _is_keyword_of(g, w, thread, winner)):
            continue
        state = w[thread + STATE]
        target = _moved(g, heap, w, state, character) if state else 0
        if target:
            top = _add(
                g, heap, w, high, top, w[thread + PATTERN], target, w[thread + SET], w[thread + COLUMN], character
            )
        if not winner and may_end(g, heap, w, thread, character):
            has_match = True
            if g[LEXER] == RANKED:
                winner, winner_lives = thread, target != 0
                matches_on = target > 0 and not heap[target + DISTANCE] and not heap[target + FOLLOWER]
            elif has_flag(g, w, thread, IS_LAZY):
                top = high
                break
    # A winner that matches on would drop every thread that began here.
    if not has_match or matches_on or (g[LEXER] == GREEDY and top > high):
        return top
    chart = 0
    for cell in listed(g, STARTERS, min(character, CUT_COUNT)):
        pattern = g[cell]
        target = _moved(g, heap, w, g[pattern + FIRST_STATE], character)
        if not target:
            continue
        chart = chart or boundary(g, heap, w, low, high, character)
        if not chart:
            break
        costs = above(g, w, chart)
        if is_skipped(g, w, pattern, chart):
            if w[low + PATTERN] == FRESH_UNIGNORING or (g[LEXER] == GREEDY and w[chart + CHEAPEST] >= ABSENT):
                continue
        elif w[costs + g[pattern + TERMINAL]] == ABSENT:
            continue
        top = _add(g, heap, w, high, top, pattern, target, chart, ZERO, character)
    return top


@helper
def ways_out(g: Longs, heap: Ints, w: Longs, low: int, high: int) -> tuple[int, int]:
    """Whether the grammar may end here or call a rule from outside, and the set that says which."""
    chart = boundary(g, heap, w, low, high, _END_OF_TEXT)
    if not chart:
        return 0, 0
    closed = indented(g, w, chart, ZERO)
    ways = MAY_END if closed and w[closed + IS_COMPLETE] else 0
    for external in range(g[EXTERNALS], g[TERMINALS]):
        if w[above(g, w, chart) + external] != ABSENT:
            ways |= MAY_CALL
    return ways, chart
