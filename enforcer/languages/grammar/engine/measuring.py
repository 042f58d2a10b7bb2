"""What it costs to finish from some threads."""

from enforcer.engine.regular.decoding import span
from enforcer.engine.regular.heap import BYTE_LENGTH, FOLLOWER
from enforcer.engine.runtime.native import Ints, Longs, helper
from enforcer.languages.grammar.engine.earley import above, after_terminal, listed
from enforcer.languages.grammar.engine.layout import *
from enforcer.languages.grammar.engine.lexer import column_of, has_flag, indented, is_skipped, may_end, step

_CANDIDATES = 8  # tried for the cheapest way to complete a partial character


@helper
def may_close(g: Longs, w: Longs, chart: int) -> bool:
    """Whether the output may end here, which closes every indented block."""
    closed = indented(g, w, chart, ZERO)
    return bool(closed and w[closed + IS_COMPLETE])


@helper
def cost_in_line(g: Longs, w: Longs, chart: int) -> int:
    """From a set whose indentation is settled. The first terminal is left in CANDIDATE, if that rules out any."""
    costs, least, w[CANDIDATE] = above(g, w, chart), ABSENT, -1
    if g[NEWLINE] < 0:
        return w[chart + CHEAPEST]
    for terminal in range(g[TERMINALS]):
        cost = g[g[COST] + terminal] + w[costs + terminal]
        if cost < least and terminal != g[INDENT] and terminal != g[DEDENT]:
            least, w[CANDIDATE] = cost, terminal
    return least


@helper
def cost_past(g: Longs, w: Longs, pattern: int, chart: int) -> int:
    """From the set after an unsure pattern, by the terminals that can follow it. The first is left in CANDIDATE."""
    may_skip = g[pattern + FLAGS] & CAN_BE_LEFT != 0 or w[chart + DEPTH] > 0  # in brackets, a line break is skipped
    costs, least = above(g, w, chart), UNSURE + cost_in_line(g, w, chart) if may_skip else ABSENT
    w[CANDIDATE] = -1
    for cell in listed(g, SUCCESSORS, g[pattern + SUCCESSION] - 1):
        terminal = g[cell] >> 1
        cost = g[g[COST] + terminal] + w[costs + terminal] + UNSURE * (g[cell] & 1)
        if cost < least:
            least, w[CANDIDATE] = cost, terminal
    return UNSURE * (g[pattern + FLAGS] & MAY_BE_LAST == 0) if may_close(g, w, chart) else least


@helper
def cost_after(g: Longs, w: Longs, thread: int) -> int:
    """From the end of the thread's terminal to the end of the output, or ABSENT if nothing can follow it."""
    pattern, chart = w[thread + PATTERN], w[thread + SET]
    costs, slack = above(g, w, chart), g[pattern + SLACK] if pattern >= 0 else 0
    terminal = -1 if is_skipped(g, w, pattern, chart) else g[pattern + TERMINAL]
    slack += LINE * (terminal == g[NEWLINE])
    if pattern >= 0 and g[pattern + SUCCESSION]:
        after = chart if terminal < 0 else after_terminal(g, w, chart, terminal, ZERO)
        return slack + cost_past(g, w, pattern, after or chart)
    if terminal < 0:
        return slack + (0 if may_close(g, w, chart) else cost_in_line(g, w, chart))
    return slack + w[costs + terminal]


@helper
def in_bytes(g: Longs, w: Longs, thread: int, cost: int) -> int:
    """With room to indent each line."""
    if cost >= ABSENT:
        return ABSENT
    if g[NEWLINE] < 0:
        return min(cost, HUGE)
    lines = cost % UNSURE // LINE
    return min(cost + lines * (column_of(w, w[thread + SET]) + lines + 1 - LINE), HUGE)


@helper
def cheapest(g: Longs, heap: Ints, w: Longs, low: int, high: int) -> int:
    """The thread that is cheapest to finish the output from. BOUND is set to its cost, or ABSENT at a dead end."""
    best, least, stronger = low, ABSENT, 0
    for thread in range(low, high if g[LEXER] == GREEDY else low, THREAD_CELLS):
        if has_flag(g, w, thread, ZERO + IS_IGNORED):
            stronger = max(stronger, IS_IGNORED)
        elif has_flag(g, w, thread, ZERO + IS_LAZY) and may_end(g, heap, w, thread, ZERO - 1):
            stronger = IS_LAZY
    for thread in range(low, min(low + THREAD_CELLS, high) if g[LEXER] == RANKED else high, THREAD_CELLS):
        state = w[thread + STATE]
        left = heap[state + BYTE_LENGTH] - 1 if state > 0 else g[BYTES_LEFT - state] if state else 0
        if left < 0:
            w[STATUS] = w[STATUS] or -state
        left += UNSURE * (
            g[HAS_UNSURE] != 0 and stronger != 0 and not has_flag(g, w, thread, stronger)
        )  # that thread may take its text
        cost = in_bytes(g, w, thread, left + cost_after(g, w, thread))
        if cost < least:
            best, least = thread, cost
    # Those after the first are dropped only once it has matched whatever comes next, and its keywords not even then.
    is_open = g[LEXER] == RANKED and high - low > THREAD_CELLS and least == ABSENT
    is_watching = is_open and w[low + STATE] > 0 and heap[w[low + STATE] + FOLLOWER] != 0
    is_open = is_open and (is_watching or g[w[low + PATTERN] + HOSTS] != 0 or not may_end(g, heap, w, low, ZERO - 1))
    w[BOUND] = HUGE if is_open else least
    return best


@helper
def completed(g: Longs, heap: Ints, w: Longs, low: int, high: int, pending: int, wanted: int) -> int:
    """Step by a character that a partial one may become. It is left in CANDIDATE, and is cheap if that is wanted."""
    character, last, _ = span(pending)
    best, least, tried = ZERO, ABSENT, 0
    while True:
        is_chosen = character > last or tried == _CANDIDATES or w[STATUS] != 0
        w[NEXT_CUT] = last + 1
        top = high if is_chosen and not best else step(g, heap, w, low, high, best if is_chosen else character)
        if is_chosen or (top > high and not wanted):
            w[CANDIDATE] = best
            return top
        character, tested = w[NEXT_CUT], character
        if top > high:
            cheapest(g, heap, w, high, top)
            tried += 1
            if wanted == ROUGH_COST and w[BOUND] < UNSURE:
                return top
            if w[BOUND] < least:
                best, least = tested, w[BOUND]
