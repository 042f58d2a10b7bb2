cimport cython

from enforcer.engine.kernels.tries cimport FlatTrie
from enforcer.engine.kernels.views cimport IntView
from enforcer.engine.regular.decoding cimport decode
from enforcer.engine.regular.records cimport Range, Ranges, States, Subtree, Subtrees, Visits


@cython.final
cdef class Heap:
    cdef readonly object serial
    cdef readonly list terms
    cdef object _op
    cdef dict _numbers, _partitions
    cdef States states
    cdef Ranges ranges
    cdef IntView cells
    cdef Visits path
    cdef int last_range, _range_count, _cell_count

    cpdef int state(self, term) except -1
    cpdef int expand(self, int state) except -1
    cdef int move(self, int state, int character) except -1
    cdef int _range_of(self, int state, int character) except -1
    cdef int nearest(self, int state, int low, int high) except -1
    cdef int byte_length(self, int state) except -1
    cdef bint survives(self, int state, Subtree subtree) except -1
    cdef int _add_state(self, term) except -1
    cdef int _add_cells(self, values) except -1
    cdef tuple _partition(self, classes)


@cython.final
cdef class Summary:
    cdef Subtrees subtrees
    cdef readonly object nbytes


cpdef Heap borrow_heap(op)
cpdef give_back(Heap heap)
cpdef Summary summary_of(op, trie)
