"""The errors that callers catch."""


class ConstraintError(ValueError):
    """A constraint is malformed, unsatisfiable, past a limit, or cannot be spelled or finished as asked."""


class VocabularyError(ValueError):
    """A tokenizer's tokens cannot be read as exact bytes."""
