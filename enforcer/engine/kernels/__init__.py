"""The loops that Python cannot run fast enough, in Cython's pure-Python mode. Others lie beside what they work on.

A `.pxd` file holds what other kernels see of its module in C, and what it takes from them.
"""
