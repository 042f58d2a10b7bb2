cimport cython
from libc.stdint cimport int64_t

from enforcer.engine.kernels.views cimport IntView, LongView
from enforcer.languages.grammar.engine.records cimport (
    Completion, Completions, Item, Items, ItemSet, ItemSets, Letters, Memo, Memos, PatternTable, Positions, Stamp,
    Stamps, Successors, Symbols,
)


cdef unsigned long long mixed(unsigned long long digest, long long value) noexcept


@cython.final
cdef class FlatGrammar:
    cdef readonly int lexer
    cdef int symbol_count, terminal_count, first_external, newline, indent, dedent
    cdef bint has_exits, has_unsure
    cdef Positions positions
    cdef Symbols symbols
    cdef IntView corners, openings, first_starter, starters
    cdef PatternTable patterns
    cdef Letters letters
    cdef Successors successors


@cython.final
cdef class Chart:
    cdef FlatGrammar grammar
    cdef object _op
    cdef ItemSets sets
    cdef Items items
    cdef LongView costs
    cdef IntView rules
    cdef Completions _completions
    cdef Stamps _stamps
    cdef Memos _memos
    cdef int set_count, item_count, _first_drafted, _completion_count, _memo_count
    cdef long long _cost_count, _generation, _draft, _allowance

    cdef int clear(self, op, FlatGrammar grammar, long long allowance) except -1
    cdef int64_t cells(self) noexcept
    cdef bint is_oversized(self) noexcept
    cdef int _charge(self) except -1
    cdef Py_ssize_t _slot(self, int kind, long long first, long long second) except -1
    cdef int recall(self, int kind, long long first, long long second) except -2
    cdef int remember(self, int kind, long long first, long long second, int value) except -1
    cdef int begin_draft(self) except -1
    cdef bint is_new(self, int position, int origin, int goal) except -1
    cdef int draft_item(self, Item item) except -1
    cdef int finish_draft(self, int brackets, int level, int column, bint is_complete) except -1
    cdef int64_t first_cost(self, int chart) except -1
    cdef int64_t cost(self, int chart, int symbol) except? -1
    cdef int64_t cheapest(self, int chart) except -1
    cdef int _predict(self, int chart) except -1
    cdef int _offer(self, long long first_cost, int symbol, long long cost, int count) except -1
    cdef int _complete(self, int origin, int symbol) except -1
    cdef int _advance(self, Item item) except -1
    cdef int _scan(self, int chart, int terminal, int level) except -1
    cdef int after_terminal(self, int chart, int terminal, int column) except -1
    cdef int united(self, int first, int second) except -1
    cdef int column_of(self, int chart) except -1
    cdef int indented(self, int chart, int column) except -1
    cdef bint may_close(self, int chart) except -1
    cdef int shorten(self, int item) except -1
