"""A type's pattern, which is Rust's or Python's, as the ECMA-262 of a schema."""

import functools
import re
import unicodedata

from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.unicode import class_source, named_property
from enforcer.languages.schema.read.pydantic_types.keywords import Schema, also, also_found

_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
_ASCII_FLAG = re.compile(r"\(\?[a-zA-Z]*(?:a|-[a-zA-Z]*u)[a-zA-Z-]*[:)]")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_CLASS_OR_ESCAPE = re.compile(r"\[(\^?)((?:\\.|[^\\\]])*)\]|\\.", re.DOTALL)
_PYTHONS_WORD, _RUSTS_WORD = r"_\p{L}\p{N}", r"_\p{L}\p{M}\p{Nd}"


def with_pattern(schema: Schema, pattern: str | re.Pattern[str], engine: str) -> Schema:
    """Adds a pattern, with the flags of a compiled one, and with the letters that ECMA-262's `\\w` lacks."""
    word = _PYTHONS_WORD if engine == "python-re" or not isinstance(pattern, str) else _RUSTS_WORD
    if not isinstance(pattern, str):
        flags = "".join(letter for flag, letter in _FLAGS.items() if pattern.flags & flag)
        pattern = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
    widened = (
        pattern if _ASCII_FLAG.search(pattern) else _CLASS_OR_ESCAPE.sub(functools.partial(_widened, word), pattern)
    )
    also_found(schema, widened)
    return also(schema, f"[^{_too_new()}]*") if widened != pattern and _too_new() else schema


def _widened(word: str, piece: re.Match[str]) -> str:
    if piece[2] is None:
        return f"[{word}]" if piece[0] == r"\w" else piece[0]
    if piece[1] and r"\W" in _ESCAPE.findall(piece[2]):  # as in `[^\W\d_]`, for a letter
        others = _ESCAPE.sub(lambda escape: "" if escape[0] == r"\W" else escape[0], piece[2])
        return f"(?:(?=[^{others}])[{word}])" if others else f"[{word}]"
    members = _ESCAPE.sub(lambda escape: word if escape[0] == r"\w" else escape[0], piece[2])
    return f"[{piece[1]}{members}]"


@functools.cache
def _too_new() -> str:
    """The word characters that `\\p` knows and this Python does not, so that a validator may not either."""
    known = named_property("L") | named_property("M") | named_property("N")
    return class_source(CharSet.of([char for char in map(chr, known) if unicodedata.category(char) == "Cn"]))
