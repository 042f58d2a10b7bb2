"""The regular pieces of an output, in bytes: what a mask is folded over."""
