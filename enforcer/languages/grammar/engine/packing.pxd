cimport cython

from enforcer.engine.kernels.views cimport IntView
from enforcer.languages.grammar.engine.earley cimport Chart, FlatGrammar, mixed
from enforcer.languages.grammar.engine.lexer cimport Lexer
from enforcer.languages.grammar.engine.records cimport Item, Thread, ThreadRange


@cython.final
cdef class Packer:
    cdef Lexer lexer
    cdef Chart chart
    cdef bytearray _bytes
    cdef IntView _cells
    cdef Py_ssize_t _at
    cdef int _outer_sets, _loaded

    cdef int _reserve(self, Py_ssize_t size) except -1
    cdef int _read(self) except? -1
    cdef int _read_set(self) except? -1
    cdef int _write(self, int value) except -1
    cdef int _number(self, int chart) except -1
    cdef ThreadRange unpack(self, bytes cells, tuple terms) except *
    cdef bint _is_kept(self, int chart, int item) except -1
    cdef int _mark_goal(self, int chart, int goal) except -1
    cdef bint _mark(self, ThreadRange threads) except -1
    cdef bint _write_set(self, int chart, int number) except -1
    cdef object pack(self, ThreadRange threads, outer)
