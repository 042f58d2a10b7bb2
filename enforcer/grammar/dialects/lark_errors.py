"""Says what Lark's loader expected where a grammar's syntax went wrong."""

from typing import Any

from enforcer.errors import ConstraintError
from enforcer.grammar.productions import error_at

# By the loader's own names for its terminals.
_WANTED = {
    "RULE": "a name",
    "TERMINAL": "a name",
    "STRING": "a string",
    "REGEXP": "a /regex/",
    "NUMBER": "a number",
    "_IGNORE": "a directive such as `%ignore`",
    "_COLON": "`:`",
    "_LPAR": "`(`",
    "_LBRA": "`[`",
    "_OR": "`|`",
    "_COMMA": "`,`",
    "_RPAR": "`)`",
    "_RBRA": "`]`",
    "_RBRACE": "`}`",
    "_NL": "the end of the line",
}


def syntax_error(text: str, error: Any) -> ConstraintError:
    """From Lark's `UnexpectedToken` or `UnexpectedCharacters`."""
    offset = min(error.pos_in_stream or 0, len(text))
    token = getattr(error, "token", None)
    if token is None and text[offset : offset + 1] in ('"', "/"):
        return error_at(text, offset, f"this {text[offset]} is never closed")
    accepted = _accepted(error)
    *others, last = dict.fromkeys([words for name, words in _WANTED.items() if name in accepted] or ["something else"])
    found = str(token or text[offset : offset + 1])
    found = repr(found[:40]) if found.strip() else "the end of the line"
    return error_at(text, offset, f"expected {', '.join(others)}{' or ' * bool(others)}{last}, not {found}")


def _accepted(error: Any) -> set[str]:
    """The parser's table lists more than can come here, so each terminal is tried."""
    parser = error.interactive_parser
    return set(parser.accepts() if parser else getattr(error, "expected", ()))
