from enforcer.engine.kernels.views cimport ConstIntTable, ConstIntView, IntView, LongView, Scores, ShortView
