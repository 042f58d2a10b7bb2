"""Runs a grammar: a lexer and an Earley parser in kernels, behind one lexeme whose whole state is a byte string."""
