"""Imports what is named as `module:Class` or `file.py:Class`."""

import contextlib
import functools
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from enforcer_cli._errors import one_line


def import_named(module_name: str, name: str) -> Any:
    """Import a name. The current folder is searched first, as `python -m` does, or for a file its own."""
    file = Path(module_name).absolute() if module_name.endswith(".py") else None
    folder, module_name = _home_of(file) if file else (os.getcwd(), module_name)
    if folder not in sys.path:
        sys.path.insert(0, folder)  # and it stays, since pydantic may resolve a name later
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for results
            module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            raise ValueError(f"there is no file or module named {module_name!r}") from None
        raise ValueError(f"importing {module_name} raised {type(error).__name__}: {one_line(error)}") from error
    if file and not file.samefile(getattr(module, "__file__", None) or folder):
        raise ValueError(f"another module is already named {module_name}: rename the file")
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module_name]
        hint = f"; it defines {', '.join(own)}" if own else ""
        raise ValueError(f"{module_name} has no {name!r}{hint}") from None


def _home_of(path: Path) -> tuple[str, str]:
    """Return the folder to import from, and the module's full name, which its relative imports need."""
    names, folder = [] if path.stem == "__init__" else [path.stem], path.parent
    while (folder / "__init__.py").exists() and folder != folder.parent:
        names, folder = [folder.name, *names], folder.parent
    return str(folder), ".".join(names)
