"""Constraints in words, for a model to read in its prompt."""
