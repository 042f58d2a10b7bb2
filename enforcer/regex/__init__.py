"""Regular expressions, in Python's syntax and in JSON Schema's, as terms."""
