from enforcer.engine.kernels.tries cimport FlatTrie, Scratch, scratch
from enforcer.engine.kernels.views cimport IntTable
from enforcer.engine.regular.decoding cimport decode, is_needless, span
from enforcer.engine.regular.heap cimport Heap, Summary, borrow_heap, give_back, summary_of
from enforcer.engine.regular.records cimport Subtree, Subtrees, Visit
