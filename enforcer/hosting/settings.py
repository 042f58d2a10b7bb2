"""Reads limits and switches as people type them, on a command line or in the environment."""

import os
import re
from fractions import Fraction

from enforcer.engine.runtime.limits import Limits

_AMOUNT = re.compile(r"(\d+(?:_\d+)*(?:\.\d+)?) ?(?:([kmgt])(i?))?(b?)", re.IGNORECASE | re.ASCII)
_EXPECTED = {"memory": "a size such as 512MiB or 2GB", "work": "a count such as 15000000 or 60M"}


def read_limit(field: str, text: str) -> int:
    """Read a field of `Limits`. k, M, G and T are powers of 1000, and Ki to Ti of 1024."""
    if match := _AMOUNT.fullmatch(text.strip()):
        number, prefix, is_binary, is_bytes = match.groups()
        scale = (1024 if is_binary else 1000) ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0)
        # Zero is refused: some would take it for no limit.
        if (amount := int(Fraction(number) * scale)) and (field == "memory" or not is_bytes):
            return amount
    raise ValueError(f"expected {_EXPECTED[field]}, above zero, not {text!r}")


def limits_in_environment() -> Limits:
    """Read ENFORCER_MEMORY_LIMIT and ENFORCER_WORK_LIMIT."""
    found = {}
    for field in _EXPECTED:
        if text := os.environ.get(name := f"ENFORCER_{field.upper()}_LIMIT"):
            try:
                found[field] = read_limit(field, text)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
    return Limits(**found)


def is_switched_on(variable: str) -> bool:
    """Read an environment variable that is 1, 0 or unset."""
    setting = os.environ.get(variable, "")
    if setting not in ("", "0", "1"):
        raise ValueError(f"{variable} must be 1 or 0, not {setting!r}")
    return setting == "1"
