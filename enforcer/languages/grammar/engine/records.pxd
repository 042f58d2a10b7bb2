cdef struct Position:
    long long rest
    int symbol, rule

cdef struct Symbol:
    long long cost
    int is_nullable, nesting, first_corner, first_opening

cdef struct PatternFacts:
    long long hosts, hosted_by, slack
    int terminal, is_lazy, may_be_last, is_sure, first_successor, stop_successor, can_be_left, first_letter

cdef struct PatternStates:
    int start, barred

cdef struct Letter:
    int character, other_case, bytes_left

cdef struct Successor:
    int terminal, is_unsure

cdef struct Item:
    int position, origin, goal, tail

cdef struct ItemSet:
    long long cheapest, first_cost
    int first_item, stop_item, brackets, level, column, is_complete, use, number

cdef struct Completion:
    int origin, symbol

cdef struct Stamp:
    long long draft, key

cdef struct Memo:
    long long generation, first, second
    int kind, value

cdef struct Thread:
    int pattern, state, origin, column, is_in_word

cdef struct ThreadRange:
    int low, high, pending

cdef struct ThreadList:
    long long digest, cost, keeper_cost
    unsigned long long run_low, run_high
    int low, high, keeper, has_runs, ways_out, boundary

cdef struct Move:
    long long walk
    int source, key, target, pending

cdef struct Visit:
    int branch, stop_branch, threads, pending

ctypedef Position[::1] Positions
ctypedef Symbol[::1] Symbols
ctypedef PatternFacts[::1] PatternTable
ctypedef PatternStates[::1] PatternStateTable
ctypedef Letter[::1] Letters
ctypedef Successor[::1] Successors
ctypedef Item[::1] Items
ctypedef ItemSet[::1] ItemSets
ctypedef Completion[::1] Completions
ctypedef Stamp[::1] Stamps
ctypedef Memo[::1] Memos
ctypedef Thread[::1] Threads
ctypedef ThreadList[::1] ThreadLists
ctypedef Move[::1] Moves
ctypedef Visit[::1] Visits
