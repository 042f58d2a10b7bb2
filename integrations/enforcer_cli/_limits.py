"""The options with which a command sets `enforcer.Limits`."""

import argparse

import enforcer
from enforcer.hosting import read_limit
from enforcer_cli._errors import at


def add_limit_options(parser: argparse.ArgumentParser) -> None:
    add, default = parser.add_argument, enforcer.Limits()
    add("--memory-limit", metavar="SIZE", help=f"for one constraint's tables (default: {default.memory >> 20}MiB)")
    add("--work-limit", metavar="N", help=f"for one compilation, mask or step (default: {default.work / 1e6:g}M)")


def take_limits(arguments: argparse.Namespace) -> enforcer.Limits:
    """Remove the two options from `arguments`, and give what they say."""
    fields = {}
    for field in ("memory", "work"):
        if (text := vars(arguments).pop(f"{field}_limit", None)) is not None:
            with at(f"--{field}-limit"):
                fields[field] = read_limit(field, text)
    return enforcer.Limits(**fields)
