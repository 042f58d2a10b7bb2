cimport cython
from libc.stdint cimport int64_t

from enforcer.engine.regular.decoding cimport decode, span
from enforcer.engine.regular.heap cimport Heap
from enforcer.engine.regular.records cimport Subtree
from enforcer.languages.grammar.engine.earley cimport Chart, FlatGrammar
from enforcer.languages.grammar.engine.records cimport PatternStateTable, Thread, Threads


@cython.final
cdef class Binding:
    cdef FlatGrammar grammar
    cdef PatternStateTable states


@cython.final
cdef class Lexer:
    cdef FlatGrammar grammar
    cdef Binding binding
    cdef Heap heap
    cdef Chart chart
    cdef Threads threads
    cdef int free, _next_cut, pending, completion, cheapest_thread, first_terminal

    cdef int put(self, int index, Thread thread) except -1
    cdef int _moved(self, int state, int character) except? -1
    cdef bint may_end(self, int thread, int character) except -1
    cdef bint is_ignored(self, int pattern) except -1
    cdef bint is_lazy(self, int pattern) except -1
    cdef bint is_skipped(self, int pattern, int chart) except -1
    cdef bint _is_keyword_of(self, int thread, int host) except -1
    cdef int _ended(self, int thread) except -1
    cdef bint _runs_on(self, int thread, int character) except -1
    cdef bint _hides_a_name(self, int thread, int high, int character) except -1
    cdef int boundary(self, int low, int high, int character) except -1
    cdef int _add(self, int first, int top, Thread before, int state, int character) except -1
    cdef int step(self, int low, int high, int character) except -1
    cdef int _start(self, int low, int high, int top, int character) except -1
    cdef int take(self, int low, int high, int pending, int byte, int measure) except -1
    cdef int complete(self, int low, int high, int pending, int measure) except -1
    cdef int ways_out(self, int chart) except -1
    cdef int keeper(self, int low, int high, Subtree subtree) except -2
    cdef int64_t cost_in_line(self, int chart) except -1
    cdef int64_t cost_past(self, int pattern, int chart) except -1
    cdef int64_t cost_of(self, int thread, long long left) except -1
    cdef int64_t cheapest(self, int low, int high) except -1
