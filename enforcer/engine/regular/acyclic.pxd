from enforcer.engine.kernels.tries cimport FlatTrie, Scratch, scratch
from enforcer.engine.kernels.views cimport ConstIntView, IntTable, IntView
from enforcer.engine.regular.decoding cimport decode, is_needless, span
from enforcer.engine.regular.heap cimport Heap, borrow_heap, give_back
from enforcer.engine.regular.records cimport Arrival, Arrivals, Edge, Edges, Place, Places, Vertices
