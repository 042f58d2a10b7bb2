"""Read a parser's options together with the `LMFE_*` variables."""

import dataclasses
import os
from typing import Any, Literal

from lmformatenforcer import CharacterLevelParserConfig, consts

_DEFAULTS = {
    "alphabet": consts.COMPLETE_ALPHABET,
    "max_consecutive_whitespaces": consts.DEFAULT_MAX_CONSECUTIVE_WHITESPACES,
    "force_json_field_order": consts.DEFAULT_FORCE_JSON_FIELD_ORDER,
    "max_json_array_length": consts.DEFAULT_MAX_JSON_ARRAY_LENGTH,
}


def config_of(parser: Any) -> CharacterLevelParserConfig:
    """The options that the parser changes, and for the rest the environment as it is now."""
    own = getattr(parser, "config", None)  # Many parsers never call the base class's __init__.
    changed = {name: getattr(own, name) for name, value in _DEFAULTS.items() if getattr(own, name, value) != value}
    return dataclasses.replace(CharacterLevelParserConfig(), **changed)


def array_limit(config: CharacterLevelParserConfig) -> int:
    """The most items that the user asked for, or 0. The library's own default would cut a longer list in silence."""
    limit: int = config.max_json_array_length
    is_set = limit != consts.DEFAULT_MAX_JSON_ARRAY_LENGTH or consts.CONFIG_ENV_VAR_MAX_JSON_ARRAY_LENGTH in os.environ
    return limit if is_set else 0


def whitespace_style(config: CharacterLevelParserConfig) -> Literal["flexible", "compact", "spaced"]:
    """Whoever lowers the limit wants it kept, so they get a style that surely stays under it."""
    limit = config.max_consecutive_whitespaces
    if limit >= consts.DEFAULT_MAX_CONSECUTIVE_WHITESPACES:
        return "flexible"
    return "spaced" if limit > 0 else "compact"
