"""Runs a command, and turns whatever stops it into one line and a status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from enforcer_cli import _check, _classify, _generate, _serve
from enforcer_cli._errors import FAILED, for_terminal
from enforcer_cli._limits import add_limit_options, take_limits

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(FAILED, f"enforcer: error: {message} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run `enforcer` with these arguments, or else the process's own, and return its exit status."""
    # No abbreviations: a later option would change their meaning.
    parser = _Parser(prog="enforcer", description="Constrained decoding for language models.", allow_abbrev=False)
    commands = parser.add_subparsers(required=True)
    for name, command in {"check": _check, "generate": _generate, "classify": _classify, "serve": _serve}.items():
        own = commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        own.set_defaults(run=command.run)
        command.add_arguments(own)
        if command is not _classify:  # it compiles no constraint
            add_limit_options(own)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # a pipe on Windows has a code page
    try:
        arguments.limits = take_limits(arguments)
        status: int = vars(arguments).pop("run")(arguments)  # so that only the command's options are left
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return _PIPE_CLOSED
    except (ValueError, OSError, RuntimeError) as error:
        print(f"enforcer: error: {for_terminal(error)}", file=sys.stderr)
        return FAILED
    return status
