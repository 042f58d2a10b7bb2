"""How the commands say what went wrong."""

import contextlib
import re
from collections.abc import Iterator

FAILED = 2  # 1 is `check`'s answer that a text does not match
_CARET = re.compile(r"\n.*\n +\^$", re.MULTILINE)


def one_line(error: BaseException) -> str:
    return " ".join(filter(None, map(str.strip, str(error).splitlines()))) or type(error).__name__


def for_terminal(error: BaseException) -> str:
    """Put an error on one line, unless it points into a line of a grammar."""
    return str(error) if isinstance(error, ValueError) and _CARET.search(str(error)) else one_line(error)


@contextlib.contextmanager
def at(place: str) -> Iterator[None]:
    """Name the file or line that an error is about."""
    try:
        yield
    except RecursionError:
        raise ValueError(f"{place}: it is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from error


@contextlib.contextmanager
def needing(*extras: str) -> Iterator[None]:
    """Say what to install when an import fails."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RuntimeError(f"{error}: run `pip install 'byte-enforcer[{','.join(extras)}]'`") from error
