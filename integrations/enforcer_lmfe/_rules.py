"""Choose between the engine and the parser itself."""

from dataclasses import dataclass
from typing import Any, cast

import enforcer
from enforcer_lmfe._convert import to_constraint
from enforcer_lmfe._parser_matcher import ParserMatcher


def rules_of(parser: Any) -> Any:
    """A constraint if the engine can serve the parser, and otherwise the parser."""
    return to_constraint(parser) or parser


def compile_rules(rules: Any, vocabulary: enforcer.Vocabulary) -> enforcer.CompiledConstraint:
    if isinstance(rules, enforcer.Constraint):
        return enforcer.compile(rules, vocabulary)
    return cast(enforcer.CompiledConstraint, _CompiledParser(rules, vocabulary))


@dataclass(frozen=True)
class _CompiledParser:
    """The part of a `CompiledConstraint` that the hosts use."""

    constraint: Any
    vocabulary: enforcer.Vocabulary

    def matcher(self, *, max_tokens: int | None) -> ParserMatcher:
        if max_tokens is not None:
            raise enforcer.ConstraintError(
                "max_tokens needs lm-format-enforcer's own parsers: a custom one cannot say how far it is from its end"
            )
        return ParserMatcher(self.constraint, self.vocabulary)
