"""Reads the fields of `enforcer.Limits` as people type them. vLLM does so before the engine may be imported."""

import os
import re
from fractions import Fraction

_AMOUNT = re.compile(r"(\d+(?:_\d+)*(?:\.\d+)?) ?(?:([kmgt])(i?))?(b?)", re.IGNORECASE | re.ASCII)
_EXPECTED = {"memory": "a size such as 512MiB or 2GB", "work": "a count such as 15000000 or 60M"}


def read_limit(field: str, text: str) -> int:
    """k, M, G and T are powers of 1000, and Ki to Ti of 1024. Zero is refused: some would take it for no limit."""
    if match := _AMOUNT.fullmatch(text.strip()):
        number, prefix, is_binary, is_bytes = match.groups()
        scale = (1024 if is_binary else 1000) ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0)
        if (amount := int(Fraction(number) * scale)) and (field == "memory" or not is_bytes):
            return amount
    raise ValueError(f"expected {_EXPECTED[field]}, above zero, not {text!r}")


def limits_in_environment() -> dict[str, int]:
    found = {}
    for field in _EXPECTED:
        if text := os.environ.get(name := f"ENFORCER_{field.upper()}_LIMIT"):
            try:
                found[field] = read_limit(field, text)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
    return found
