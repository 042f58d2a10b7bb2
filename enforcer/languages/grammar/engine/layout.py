"""Where things are in the two arrays that the kernels work on: `g`, a grammar's tables, and `w`, a workspace."""

from typing import Any

import numpy as np

ZERO: Any = np.int64(0)  # as an argument: numba would compile a function once more for a plain 0

# The first cells of `g`: some facts, and then the offset of each table.
SYMBOLS, TERMINALS, EXTERNALS, LEXER, HAS_EXITS, HAS_UNSURE, NEWLINE, INDENT, DEDENT = range(9)
# Symbols are the terminals, of which those from EXTERNALS on are rules from outside, and then the rules.
# A position is a place in a production, or its end.
BODY = 9  # by position, the symbol that comes next, or -1
OWNER = 10  # by position, its rule
REST = 11  # by position, the cost of what is left
NULLABLE = 12  # by symbol
COST = 13  # by terminal
NESTING = 14  # by terminal: 1 if it opens a bracket, -1 if it closes one
# These four are lists of lists: cells `i` and `i + 1` bound the i-th.
CORNERS = 15  # by symbol, the positions just after it where it opens a production
OPENINGS = 16  # by symbol, the positions just after each symbol that opens one of its productions
STARTERS = 17  # by ASCII character, and then for all others, the patterns that may open with it, in rank order
SUCCESSORS = 18  # by SUCCESSION less 1, twice each terminal that can follow that pattern, plus 1 if that is unsure
HEADER = 19

ANYWHERE, RANKED, GREEDY = range(3)

# A pattern is one alternative of a terminal, and is known by the offset of these cells in `g`.
TERMINAL, FIRST_STATE, FLAGS, HOSTS, HOSTED_BY, SLACK, SUCCESSION = range(7)  # the last is 0 if any terminal can follow
BARRED = 7  # for a keyword or a name, a state that takes the characters which it may not run into; otherwise 0
PATTERN_CELLS = 8
IS_IGNORED, IS_LAZY, MAY_BE_LAST, CAN_BE_LEFT = 1, 2, 4, 8  # the last: through ignored text
# A state is an offset in a scan's heap or, negated, the offset in `g` of these cells of a literal.
LETTER, OTHER_CASE, BYTES_LEFT = range(3)
LITERAL_CELLS = 3

# A cost is a bound on bytes. These add to it, for each line whose indentation is not known, and for each terminal
# that may not be read as itself, so that only a search can tell whether the output can be finished.
LINE, UNSURE = 1 << 12, 1 << 21
HUGE = (1 << 31) - 1
ABSENT = 1 << 40

# The first cells of `w`.
# It holds 0, one of the next two, a heap state that needs its transitions, or one that needs its length, negated.
STATUS = 0
FULL, DEEPER = 1, 2  # it needs more room, or shelved sets
GENERATION, SERIAL, MEMO_COUNT, TOP, LAST_SET, LOADED, DRAFT_TOP, QUEUE_TOP, NEXT_CUT, CANDIDATE = range(1, 11)
# The offset of each region, which ends where the next begins.
STAMPS, MEMO, DRAFT, QUEUE, FRINGE, THREADS, LEVELS, ARENA, END = range(11, 20)
# The cursor of a walk, and what other kernels have found.
NODE, FOUND, LABELLED, EXITS, REACH, BOUND, THREAD_COUNT, SHELVED = range(20, 28)
REGISTERS = 28

# A set of Earley items is known by its offset in the arena. DEPTH counts open brackets, and LEVEL is the innermost
# indentation: a set with no items, whose DEPTH is its column.
SIZE, DEPTH, LEVEL, IS_COMPLETE, ABOVE, CHEAPEST, PREVIOUS, NEXT, MARK = range(9)
SET_CELLS = 9
# An item finishes GOAL, which began in the set ORIGIN. TAIL is the cost from there to the end of the output.
POSITION, ORIGIN, GOAL, TAIL = range(4)
ITEM_CELLS = 4
# A thread is a pattern part-way through, and the set that it began in. Between terminals it has one of two marks.
# COLUMN is for a line break. In a pattern that has BARRED, it is 1 if the last character was one of a word.
PATTERN, STATE, SET, COLUMN = range(4)
THREAD_CELLS = 4
FRESH, FRESH_UNIGNORING = -1, -2

# What a walk finds out besides the tokens: a bound on their costs and labels for the unsure, or labels for all.
NOTHING_MORE, ROUGH_COST, EXACT_COST = range(3)
MAY_END, MAY_CALL = 1, 2
