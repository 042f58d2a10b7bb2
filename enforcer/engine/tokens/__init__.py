"""Sets of tokens, and the tries of what is left of them past the end of a lexeme."""
