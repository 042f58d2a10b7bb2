cdef struct State:
    unsigned long long run_low, run_high
    int distance, byte_length, follower, is_expanded, run_longest, run_farthest
    int first_ascii, first_range, range_count, first_target

cdef struct Range:
    int start, kind

cdef struct Subtree:
    unsigned long long low, high
    int height, first_entry, stop_entry, stop_node

cdef struct Place:
    int state, pending, count

cdef struct Visit:
    int node, first_exit, branch, stop_branch, state, pending, count

cdef struct Vertex:
    int first_edge, nearest, farthest

cdef struct Edge:
    int character, target

cdef struct Arrival:
    int origin, character, target, term_state, older

ctypedef State[::1] States
ctypedef Range[::1] Ranges
ctypedef Subtree[::1] Subtrees
ctypedef Place[::1] Places
ctypedef Vertex[::1] Vertices
ctypedef Edge[::1] Edges
ctypedef Arrival[::1] Arrivals
ctypedef Visit[::1] Visits
