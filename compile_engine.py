"""Compiles the engine's modules into extensions beside their sources. It does only what has changed since the last run.

A kernel, which imports `cython`, is compiled in Cython's pure-Python mode. A module with the line `# mypyc: GROUP` is
compiled by mypyc, into one library with the rest of its group.
"""

import argparse
import json
import os
import re
import runpy
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent
BUILDS = runpy.run_path(str(ROOT / "enforcer/engine/builds.py"))  # importing it would import the engine
SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
_JOBS = os.cpu_count() or 1
# So that the build sees the same types wherever it runs, and needs no other package.
_MYPY_FLAGS = ["--config-file=", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
_UNTRACKED_TRASHCAN = re.compile(rb"(\*self\)\s+\{\s+)CPy_TRASHCAN_BEGIN\(.*?\)(.*?)CPy_TRASHCAN_END\(self\)", re.S)
_DIRECTIVES = {"language_level": 3, "wraparound": False, "cdivision": True, "auto_pickle": False}


def _marked(pattern: bytes) -> dict[Path, str]:
    """The modules in which a line matches, with what it captures."""
    paths = sorted(Path().glob("enforcer/**/*.py"))
    return {path: found[1].decode() for path in paths if (found := re.search(pattern, path.read_bytes(), re.M))}


def kernels() -> list[Path]:
    """The modules that Cython compiles."""
    return [*_marked(rb"^import (cython)\b")]


def groups() -> dict[str, list[Path]]:
    """The modules that mypyc compiles, by the name of their library."""
    found: dict[str, list[Path]] = {}
    for path, group in _marked(rb"^# mypyc: (\w+)").items():
        found.setdefault(f"enforcer.engine.{group}", []).append(path)
    return found


def outputs(is_checked: bool) -> list[Path]:
    """The extensions of a build. The checked one has only kernels, since mypyc always checks."""
    names = [path.with_suffix(SUFFIX) for path in kernels()]
    for library, paths in {} if is_checked else groups().items():
        names += [Path(f"{library.replace('.', '/')}__mypyc{SUFFIX}"), *(path.with_suffix(SUFFIX) for path in paths)]
    return names


def build(is_checked: bool) -> None:
    """Bring one build up to date."""
    target, objects = Path(BUILDS["CHECKED"] if is_checked else ""), {} if is_checked else groups()
    inputs = [*kernels(), *Path().glob("enforcer/**/*.pxd"), *(path for paths in objects.values() for path in paths)]
    manifest, digests = target / BUILDS["MANIFEST"], {path.as_posix(): BUILDS["digest"](path) for path in inputs}
    wanted = {target / path for path in outputs(is_checked)}
    for stale in set(target.glob(f"enforcer/**/*{SUFFIX}")) - wanted:
        stale.unlink()
    known = json.loads(manifest.read_text()) if manifest.exists() and all(map(Path.exists, wanted)) else None
    if known == digests:
        return
    manifest.unlink(missing_ok=True)
    _check_compiler()
    changed = {Path(name) for name, _ in set(digests.items()) ^ set((known or {}).items())}
    has_new_objects = not changed <= {*kernels(), *Path().glob("enforcer/**/*.pxd")}
    _compile([*_objects(objects if has_new_objects else {}), *_kernels(is_checked)], target, is_checked)
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps(digests, indent=0))


def _check_compiler() -> None:
    compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "").split()  # Windows finds its own
    if compiler and not shutil.which(compiler[0]):
        sys.exit(f"error: byte-enforcer needs a C compiler to build from source, and `{compiler[0]}` was not found")


def _kernels(is_checked: bool) -> list[Any]:
    from Cython.Build import cythonize
    from setuptools import Extension

    flags = [] if sys.platform == "win32" else ["-O2", "-g0"]
    extensions = [
        Extension(".".join(one.with_suffix("").parts), [str(one)], extra_compile_args=flags) for one in kernels()
    ]
    directives = _DIRECTIVES | dict.fromkeys(("boundscheck", "initializedcheck", "nonecheck"), is_checked)
    folder = "build/checked-c" if is_checked else "build/c"
    return cythonize(extensions, build_dir=folder, compiler_directives=directives, nthreads=_JOBS, quiet=True)


def _objects(libraries: dict[str, list[Path]]) -> list[Any]:
    from mypyc.build import mypycify

    if not libraries:
        return []
    separate = [([*map(str, paths)], name) for name, paths in libraries.items()]
    arguments = [*_MYPY_FLAGS, "--cache-dir=build/mypy", *(path for paths, _ in separate for path in paths)]
    level = os.environ.get("MYPYC_OPT_LEVEL", "2")
    extensions = mypycify(arguments, separate=separate, opt_level=level, debug_level="0", target_dir="build/mypyc")
    for extension in extensions:
        if sys.platform != "win32":  # or else each call within a library goes through the linker's table
            extension.extra_compile_args = [*extension.extra_compile_args, "-fvisibility=hidden"]
        for source in extension.sources:
            _mend(Path(source))
    return extensions


def _mend(source: Path) -> None:
    """Take Python's trashcan out of the destructors of acyclic classes.

    mypyc 2.5 puts it in every destructor. Past 50 nested ones it writes to the collector's header, which these lack.
    """
    text = source.read_bytes()
    mended = _UNTRACKED_TRASHCAN.sub(rb"\1\2", text)
    if mended != text:
        source.write_bytes(mended)


def _compile(extensions: list[Any], target: Path, is_checked: bool) -> None:
    from setuptools import Distribution

    command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
    command.build_lib, command.parallel = str(target.absolute()), _JOBS
    command.build_temp = "build/checked-objects" if is_checked else "build/objects"
    command.ensure_finalized()
    command.run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checked", action="store_true", help="make the tests' build, which checks every index")
    parser.add_argument("--list", action="store_true", help="only name the files that a build makes")
    arguments = parser.parse_args()
    os.chdir(ROOT)
    if arguments.list:
        print(BUILDS["MANIFEST"], *(path.as_posix() for path in outputs(is_checked=False)), sep="\n")
    else:
        build(arguments.checked)
