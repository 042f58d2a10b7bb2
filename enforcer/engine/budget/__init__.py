"""A layer over matching: what it costs to finish an output, and the masks that keep it within a number of tokens."""
