from enforcer.engine.kernels.views cimport ConstIntView, IntTable, IntView
