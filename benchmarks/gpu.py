"""Builds the engine, runs the CUDA tests and measures throughput, with no network and within a time limit.

It uses the packages of the Python that runs it, and writes one report. Other options go to `throughput.py`.
"""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import os
import platform
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from time import monotonic
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
NEEDED = ("hypothesis", "jinja2", "numpy", "pytest", "regex", "tokenizers", "torch", "tqdm", "transformers")
TESTS = ("tests/test_torch_masks.py", "tests/test_torch_logits.py", "tests/test_transformers_devices.py")
_SHOWN_LINES = 40


class Result(NamedTuple):
    has_passed: bool
    output: str
    ending: str  # for the report: how it ended, and after how long


class Runner:
    """Runs Python on the checkout. Each command gets a share of the time that is left."""

    def __init__(self, seconds: float, site: str) -> None:
        self._deadline, paths = monotonic() + seconds, [site, ROOT, ROOT / "integrations", os.environ.get("PYTHONPATH")]
        self.environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
        self.environment["PYTHONPATH"] = os.pathsep.join(str(path) for path in paths if path)

    def run(self, share: float, *arguments: str | Path) -> Result:
        began, ending = monotonic(), ""
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            command, streams = [sys.executable, *arguments], {"stdout": output, "stderr": errors}
            process = subprocess.Popen(command, cwd=ROOT, env=self.environment, start_new_session=True, **streams)
            try:
                ending = "Failed" if process.wait(share * (self._deadline - began)) else "Done"
            except subprocess.TimeoutExpired:
                ending = "Stopped at the time limit"
            finally:
                if process.poll() is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)  # with its compilers
                    process.wait()
            output.seek(0)
            errors.seek(0)
            ending = f"{ending} after {monotonic() - began:.0f} s.\n{quoted(errors.read())}"
            return Result(process.returncode == 0, output.read(), ending)


def quoted(text: str) -> str:
    """The last lines of a command's output, as a block."""
    lines = text.strip().splitlines()[-_SHOWN_LINES:]
    return "\n".join(["", "```", *lines, "```", ""]) if lines else ""


def check_needs(device: str) -> None:
    if missing := [name for name in NEEDED if importlib.util.find_spec(name) is None]:
        sys.exit(f"error: {sys.executable} lacks {', '.join(missing)}. Install those, or name another as PYTHON.")
    if device != "cpu" and not __import__("torch").cuda.is_available():
        sys.exit("error: torch finds no CUDA device. To try this without one, give --device cpu --shape tiny.")


def build(runner: Runner, wheels: list[Path], site: str) -> str:
    """Install any wheels and compile the engine, or else have it interpreted. Returns what the report says of it."""
    said = ""
    if wheels:
        flags = ["--quiet", "--no-index", "--no-deps", "--no-compile", "--disable-pip-version-check"]
        said = f"Installing {len(wheels)} wheels: "
        said += runner.run(0.2, "-m", "pip", "install", *flags, "--target", site, *wheels).ending + "\n"
    if runner.environment.get("ENFORCER_BUILD") != "none":
        compiled = runner.run(0.5, "compile_engine.py")
        said += f"Compiling: {compiled.ending}"
        if compiled.has_passed:
            return said
        said += "\nCompiling needs a C compiler, Cython, mypy and setuptools. See `make gpu-wheels`.\n"
    runner.environment["ENFORCER_BUILD"] = "none"
    return said + "\n**The engine is interpreted, so the figures below do not show its speed.**\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--report", type=Path, default=ROOT / "build/gpu-report.md")
    parser.add_argument("--wheels", type=Path, default=ROOT / "build/gpu-wheels", help="to install for this run alone")
    parser.add_argument("--seconds", type=float, default=470, help="after which it stops, and reports what it has")
    options, others = parser.parse_known_args()
    options.report.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as site:
        runner = Runner(options.seconds, site)
        check_needs(options.device)
        with options.report.open("w") as report:

            def write(text: str) -> None:
                for file in (report, sys.stdout):
                    print(text, file=file, flush=True)

            versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("torch", "transformers"))
            write(f"# byte-enforcer on {options.device}\n\nPython {platform.python_version()}, {versions}.\n")
            write(f"## The engine\n\n{build(runner, sorted(options.wheels.resolve().glob('*.whl')), site)}")
            tests = Result(True, "", "Not run on the CPU.\n")
            if options.device != "cpu":
                tests = runner.run(0.4, "-m", "pytest", "--quiet", "--tb=short", "-k", "cuda", *TESTS)
            write(f"## CUDA tests\n{quoted(tests.output)}\n{tests.ending}")
            speed = runner.run(1, "benchmarks/throughput.py", "--device", options.device, *others)
            write(f"## Throughput\n\n{speed.output}\n{speed.ending}")
    sys.exit(not (tests.has_passed and speed.has_passed))


if __name__ == "__main__":
    main()
