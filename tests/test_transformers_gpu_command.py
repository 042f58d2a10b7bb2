"""`make test-gpu`, at a small size on the CPU."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
GPU = runpy.run_path(str(ROOT / "benchmarks/gpu.py"))


def test_it_writes_a_report_with_each_way(tmp_path):
    options = f"--device cpu --shape tiny --batches 3 --draft-batches 2 --tokens 24 --rounds 1 --wheels {tmp_path}"
    settings = [f"PYTHON={sys.executable}", f"REPORT={tmp_path / 'report.md'}", f"OPTIONS={options}"]
    run = subprocess.run(["make", "test-gpu", *settings], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    report = (tmp_path / "report.md").read_text()
    assert re.search(r"\| 3 \| no constraint \| \d.*\n\| 3 \| byte-enforcer \| \d", report)
    assert "| 3 | XGrammar |" in report or "XGrammar is left out: ModuleNotFoundError" in report
    passes = {name: int(count) for name, count in re.findall(r"\| 2 \| (.*), (\d+) passes", report)}
    assert passes["draft=True"] < passes["no drafts"]


def test_the_tests_that_it_names_need_cuda():
    assert all("needs_cuda" in (ROOT / name).read_text() for name in GPU["TESTS"])


def test_a_command_that_never_ends_is_stopped(tmp_path):
    result = GPU["Runner"](0, str(tmp_path)).run(1, "-c", "import threading; threading.Event().wait()")
    assert not result.has_passed and result.ending.startswith("Stopped at the time limit")


def test_an_engine_that_cannot_be_compiled_is_interpreted(tmp_path, monkeypatch):
    monkeypatch.delitem(os.environ, "ENFORCER_BUILD", raising=False)
    (tmp_path / "sysconfig.py").write_text("raise ImportError('a tool is missing')")
    runner = GPU["Runner"](600, str(tmp_path))
    said = GPU["build"](runner, [], str(tmp_path))
    assert "a tool is missing" in said and "The engine is interpreted" in said
    assert runner.environment["ENFORCER_BUILD"] == "none"


def test_it_names_the_packages_that_are_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "regex", None)
    with pytest.raises(SystemExit, match="lacks regex"):
        GPU["check_needs"]("cpu")
