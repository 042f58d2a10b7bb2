"""Reads text and JSON from files, as editors and shells save them."""

import json
import sys
from decimal import Decimal
from pathlib import Path
from typing import Any


def name_of(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str, encoding: str | None = None, *, advice: str = "") -> str:
    """Read a file, or standard input for "-", by default in UTF-8, UTF-16 or UTF-32, with its line ends as "\\n"."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        text = data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except OSError as error:
        raise ValueError(error.strerror) from None
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        name = encoding or error.encoding
        raise ValueError(f"line {line} is not {name.upper()} text: save the file as UTF-8{advice}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_text(text: str, place: str) -> str:
    """Return a string, unless it holds half a character, as JSON's `\\ud83d` alone is."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        found, before = ascii(text[error.start]).strip("'"), text[: error.start][-20:]
        raise ValueError(
            f"{place} has the lone surrogate {found}, which is not a character, after {before!r}"
        ) from None
    return text


def load_json(text: str) -> Any:
    """Parse JSON with exact numbers, and no key silently replaced by a later one."""
    return json.loads(text, parse_float=_decimal, parse_constant=_refuse, object_pairs_hook=without_repeats)


def as_json(value: Any) -> str:
    """Write JSON with each `Decimal` as a number, which `json.dumps` cannot do."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_json, value)) + "]"
    try:
        text = str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
    except TypeError:
        raise ValueError(f"it holds {value!r:.60}, which is not JSON") from None
    return text.encode(errors="backslashreplace").decode()  # YAML leaves an escaped pair of surrogates as two


def json_fault(error: json.JSONDecodeError) -> str:
    """Describe a fault with the text at its place, since a comment, a code fence and a bare word get one message."""
    found = error.doc[error.pos :].partition("\n")[0][:20]
    return f"not JSON: {error.msg.removesuffix(' at')}, at {repr(found) if found else 'the end of the line'}"


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except ArithmeticError:
        raise ValueError(f"the exponent of {text:.40} is too large") from None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} comes twice in one object")
        found[key] = value
    return found
