"""Choose between the engine and the parser itself."""

from typing import Any

import enforcer
from enforcer_lmfe._convert import to_constraint
from enforcer_lmfe._parser_matcher import ParserMatcher

Matcher = enforcer.Matcher | ParserMatcher


class Rules:
    """What a parser allows, for any vocabulary."""

    def __init__(self, parser: Any) -> None:
        self._parser, self.constraint = parser, to_constraint(parser)

    def matcher(self, vocabulary: enforcer.Vocabulary, max_tokens: int | None) -> Matcher:
        if self.constraint is not None:
            return enforcer.compile(self.constraint, vocabulary).matcher(max_tokens=max_tokens)
        if max_tokens is not None:
            raise enforcer.ConstraintError(
                "max_tokens needs lm-format-enforcer's own parsers: a custom one cannot say how far it is from its end"
            )
        return ParserMatcher(self._parser, vocabulary)
