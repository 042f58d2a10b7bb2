"""Translate lm-format-enforcer's own parsers into constraints."""

from typing import Any

from interegular import FSM
from lmformatenforcer import (
    CharacterLevelParser,
    JsonSchemaParser,
    RegexParser,
    SequenceParser,
    StringParser,
    UnionParser,
)
from lmformatenforcer.characterlevelparser import ForceStopParser

import enforcer
from enforcer_lmfe._fsm import fsm_constraint
from enforcer_lmfe._schema import schema_constraint


def to_constraint(parser: Any) -> enforcer.Constraint | None:
    """The constraint for a parser or an FSM, or None if only running the parser can tell what it accepts."""
    if isinstance(parser, FSM):
        return fsm_constraint(parser, parser.initial)
    if not isinstance(parser, CharacterLevelParser):
        raise TypeError(f"expected a CharacterLevelParser or an interegular FSM, not {type(parser).__name__}")
    if _acts_as(parser, StringParser):
        return enforcer.Choice([parser.target_str])
    if _acts_as(parser, RegexParser):
        return fsm_constraint(parser.context.pattern, parser.current_state)
    if _acts_as(parser, ForceStopParser):
        return enforcer.Regex(r"[ \t\n\r]*" if parser.allow_whitespace else "")
    if _acts_as(parser, JsonSchemaParser):
        # One that has been fed some text stands in the middle of its schema.
        return None if parser.last_non_whitespace_character else schema_constraint(parser)
    if _acts_as(parser, UnionParser):
        if all(_acts_as(option, StringParser) for option in parser.parsers):
            return enforcer.Choice(option.target_str for option in parser.parsers)
        parts = _all_constraints(parser.parsers)
        return None if parts is None else enforcer.AnyOf(*parts)
    if _acts_as(parser, SequenceParser):
        parts = _all_constraints(parser.parsers)
        return None if parts is None else enforcer.Concat(*parts or [enforcer.Choice([""])])
    return None


def _all_constraints(parsers: list[Any]) -> list[enforcer.Constraint] | None:
    parts = [part for part in map(to_constraint, parsers) if part is not None]
    return parts if len(parts) == len(parsers) else None


def _acts_as(parser: Any, kind: Any) -> bool:
    """A subclass that overrides how text is read is a parser of its own."""
    return isinstance(parser, kind) and all(
        getattr(getattr(parser, name), "__func__", None) is getattr(kind, name)
        for name in ("add_character", "get_allowed_characters", "can_end")
    )
