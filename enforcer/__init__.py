"""Constrained decoding on exact token bytes: masks that keep a model's output inside a schema or a pattern."""

from enforcer.compiler import CompiledConstraint, compile
from enforcer.constraints import Choice, Constraint, JsonSchema, Regex, as_constraint
from enforcer.errors import ConstraintError, VocabularyError
from enforcer.matching.matcher import Matcher
from enforcer.schema.explain import Explanation
from enforcer.vocabulary.vocabulary import Vocabulary

__all__ = [
    "Choice",
    "CompiledConstraint",
    "Constraint",
    "ConstraintError",
    "Explanation",
    "JsonSchema",
    "Matcher",
    "Regex",
    "Vocabulary",
    "VocabularyError",
    "as_constraint",
    "compile",
]
