from enforcer.engine.kernels.tries cimport FlatTrie, Scratch, scratch
from enforcer.engine.kernels.views cimport IntView, LongTable
from enforcer.engine.regular.heap cimport Heap, Summary, borrow_heap, give_back, summary_of
from enforcer.engine.regular.records cimport Subtree
from enforcer.languages.grammar.engine.earley cimport Chart, FlatGrammar, mixed
from enforcer.languages.grammar.engine.lexer cimport Binding, Lexer
from enforcer.languages.grammar.engine.packing cimport Packer
from enforcer.languages.grammar.engine.records cimport (
    Move, Moves, Thread, ThreadList, ThreadLists, ThreadRange, Visit, Visits,
)
