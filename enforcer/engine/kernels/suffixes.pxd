from enforcer.engine.kernels.views cimport ConstIntView, IntView
