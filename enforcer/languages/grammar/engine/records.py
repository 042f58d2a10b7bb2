"""The records and the constants that the grammar's kernels share. `records.pxd` declares the records to C.

Symbols are numbered: the terminals, of which the last are rules from outside, and then the rules. A position is a
place in a production, or its end. A pattern is one alternative of a terminal.
"""

from enforcer.engine.kernels.views import Bits, Long, Records, record

ANYWHERE, RANKED, GREEDY = range(3)  # the lexers

# A cost is a bound on bytes. These add to it, for each line whose indentation is not known, and for each terminal
# that may not be read as itself, so that only a search can tell whether the output can be finished.
LINE, UNSURE = 1 << 12, 1 << 21
HUGE = (1 << 31) - 1  # costs are clamped to this
ABSENT = 1 << 40  # the cost of what may not come

# In place of a thread's pattern, between terminals. After the second, no ignored text may come.
FRESH, FRESH_UNIGNORING = -1, -2

# What a walk finds out besides the tokens: a bound on their costs and labels for the unsure, or labels for all.
NOTHING_MORE, ROUGH_COST, EXACT_COST = range(3)
MAY_END, MAY_CALL = 1, 2  # the ways out of a grammar, as bits


@record
class Position:
    rest: Long  # the cost of what is left of the production
    symbol: int  # that comes next, or -1
    rule: int


@record
class Symbol:
    """Its lists stop where the next symbol's start, so there is one more past the end."""

    cost: Long  # of a terminal
    is_nullable: int
    nesting: int  # 1 if it opens a bracket, -1 if it closes one
    first_corner: int  # in a list of the positions just after it, where it opens a production
    first_opening: int  # in a list of the positions just after each symbol that opens one of its productions


@record
class PatternFacts:
    hosts: Long  # a bit, if some keyword is among its texts
    hosted_by: Long  # for a keyword, those bits
    slack: Long  # added to the cost of each of its threads
    terminal: int  # or -1, if it is ignored
    is_lazy: int
    may_be_last: int
    is_sure: int  # any terminal can follow it; otherwise only its successors can
    first_successor: int
    stop_successor: int
    can_be_left: int  # through ignored text, if it is unsure
    first_letter: int  # of a literal, or 0


@record
class PatternStates:
    """A pattern's states in one heap."""

    start: int  # as in a `Thread`
    barred: int  # for a keyword or a name, it takes the characters that may not be glued to it; otherwise 0


@record
class Letter:
    """A place in a literal. Each literal ends with one whose characters are -1, and letter 0 is such an end."""

    character: int
    other_case: int
    bytes_left: int


@record
class Successor:
    terminal: int
    is_unsure: int


@record
class Item:
    """An Earley item that has read something."""

    position: int
    origin: int  # the set where its goal began: 0 for the start symbol, and minus its number if it is not loaded
    goal: int  # the rule that it finishes, which is an outer one if nothing is left to read between them
    tail: int  # the cost from the goal's end to the end of the output


@record
class ItemSet:
    """A set of Earley items. One with no items stands for a level of indentation."""

    cheapest: Long  # the cost of finishing from here, once it has costs
    first_cost: Long  # where its costs by symbol start, or -1 until they are asked for
    first_item: int
    stop_item: int
    brackets: int  # that are open
    level: int  # the innermost level of indentation, or 0; for a level, the one around it
    column: int  # of a level
    is_complete: int
    use: int  # while it is packed: how much of it is still needed,
    number: int  # and its number there


@record
class Completion:
    """A symbol that has been read, and the set where it began."""

    origin: int
    symbol: int


@record
class Stamp:
    """The first item of a draft that had some position."""

    draft: Long
    key: Long


@record
class Memo:
    """A slot of a hash table. It is empty unless its generation is the chart's."""

    generation: Long
    first: Long
    second: Long
    kind: int
    value: int


@record
class Thread:
    """A pattern part-way through."""

    pattern: int  # or FRESH, or FRESH_UNIGNORING
    state: int  # a state of the heap; or, negated, the next letter of a literal; or 0 between terminals
    origin: int  # the set that it began in
    column: int  # in a line break: one more than the column, or 0 before the break
    is_in_word: int  # in a keyword or a name: the last character was one of a word


@record
class ThreadRange:
    """A range of the lexer's threads, which have read all but a partial character."""

    low: int
    high: int
    pending: int


@record
class ThreadList:
    """A range of the lexer's threads, as a state of the automaton that a walk builds for itself."""

    digest: Long
    cost: Long  # of finishing, or -1 until it is asked for
    keeper_cost: Long  # a bound on that after any text of the keeper's run
    run_low: Bits  # the union of its threads' runs
    run_high: Bits
    low: int
    high: int
    keeper: int  # the thread that last kept a subtree, or -1
    has_runs: int
    ways_out: int  # or -1 until they are asked for
    boundary: int  # the set that has those


@record
class Move:
    """What a byte does to a list of threads, in one walk."""

    walk: Long
    source: int
    key: int  # the partial character before it, and the byte
    target: int  # a list, or -1; with a partial character, it only shows one future
    pending: int


@record
class Visit:
    """A node on the path of a walk."""

    branch: int  # the next to take
    stop_branch: int
    threads: int  # the list that has read all but a partial character
    pending: int


Positions = Records[Position]
Symbols = Records[Symbol]
PatternTable = Records[PatternFacts]
PatternStateTable = Records[PatternStates]
Letters = Records[Letter]
Successors = Records[Successor]
Items = Records[Item]
ItemSets = Records[ItemSet]
Completions = Records[Completion]
Stamps = Records[Stamp]
Memos = Records[Memo]
Threads = Records[Thread]
ThreadLists = Records[ThreadList]
Moves = Records[Move]
Visits = Records[Visit]
