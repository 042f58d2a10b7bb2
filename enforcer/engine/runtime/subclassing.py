"""Gives mypyc's class decorator, which only the compiler reads, so that `mypy_extensions` need not be installed."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy_extensions import mypyc_attr
else:

    def mypyc_attr(**options):
        return lambda cls: cls


__all__ = ["mypyc_attr"]
