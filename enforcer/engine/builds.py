"""Chooses which build of the compiled modules is imported, and refuses one that is older than its source.

`ENFORCER_BUILD` is "checked" for the tests' build, or "none" to run every module interpreted.
"""

import json
import os
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

CHECKED = "build/checked"
MANIFEST = f"enforcer/engine/sources{EXTENSION_SUFFIXES[0]}.json"  # each source's digest, as it was compiled

_ROOT = Path(__file__).parents[2]


def digest(path: Path) -> int:
    """A checksum of a source file, or 0 if it is gone."""
    return zlib.crc32(path.read_bytes()) if path.exists() else 0


def use_build() -> None:
    """Call it before any compiled module is imported."""
    name = os.environ.get("ENFORCER_BUILD", "")
    if name not in ("", "checked", "none"):
        raise ImportError(f'ENFORCER_BUILD must be "checked" or "none", not {name!r}')
    if name:
        sys.meta_path.insert(0, _Finder(is_checked=name == "checked"))
    if name == "none":
        return
    _check(_ROOT / MANIFEST, "run `python compile_engine.py` in the checkout, or install it again")
    if name:
        _check(_ROOT / CHECKED / MANIFEST, "run `python compile_engine.py --checked`")


def _check(manifest: Path, advice: str) -> None:
    if not manifest.exists():
        raise ImportError(f"byte-enforcer has not been compiled for this Python: {advice}")
    for source, compiled in json.loads(manifest.read_bytes()).items():
        if digest(_ROOT / source) != compiled:
            raise ImportError(f"{source} has changed since it was compiled: {advice}")


class _Finder:
    """Finds a module's checked extension, or its source, in place of the extension beside that."""

    def __init__(self, *, is_checked: bool) -> None:
        self._root, self._suffix = (_ROOT / CHECKED, EXTENSION_SUFFIXES[0]) if is_checked else (_ROOT, ".py")

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        file = self._root / f"{name.replace('.', '/')}{self._suffix}"
        return spec_from_file_location(name, file) if name.startswith("enforcer.") and file.exists() else None
