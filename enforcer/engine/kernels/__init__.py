"""The loops that Python cannot run fast enough, in Cython's pure-Python mode.

A `.pxd` file holds only what another kernel sees of its module in C, and what it takes from others. A C function that
runs without the interpreter's lock returns an integer and declares an error value, even if it has nothing to say:
otherwise each call would take the lock, to look for the checked build's IndexError.
"""
