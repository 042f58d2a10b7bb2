cimport cython

from enforcer.engine.kernels.views cimport ByteView, ConstIntView, IntTable, IntView


@cython.final
@cython.no_gc
cdef class FlatTrie:
    cdef readonly object table
    cdef readonly int node_count, longest, size
    cdef IntView label, depth, skip, first_entry, first_branch, branch_node, branch_label, ids, lengths

    cdef int find_child(self, int node, int byte) except -1 nogil
    cdef void _use(self, IntTable table)


@cython.final
@cython.no_gc
cdef class Scratch:
    cdef readonly int size
    cdef readonly object table
    cdef bytearray _bytes
    cdef IntView ids, entries, exits, exit_counts, path, bounds
    cdef readonly int bound_count, entry_count

    cdef bytes packed_ids(self, Py_ssize_t count)
    cdef int add_run(self, int first, int stop) except -1
    cpdef bytes ids_in_runs(self, FlatTrie trie)


cpdef Scratch scratch(int size)
