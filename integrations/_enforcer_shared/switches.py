"""Reads the environment variables that switch a plugin's options on."""

import os


def is_switched_on(variable: str) -> bool:
    setting = os.environ.get(variable, "")
    if setting not in ("", "0", "1"):
        raise ValueError(f"{variable} must be 1 or 0, not {setting!r}")
    return setting == "1"
