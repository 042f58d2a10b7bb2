"""Guesses at the next tokens of an output, for a model to check in one pass."""
