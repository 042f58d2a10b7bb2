"""Runs the command line in this process."""

import io
import json
import sys
from pathlib import Path

import pytest

from enforcer_cli import main

SCHEMA = {
    "type": "object",
    "properties": {"name": {"enum": ["Zoë", "Ada"]}, "age": {"type": "integer", "maximum": 120}},
    "required": ["name", "age"],
}
JSON = json.dumps(SCHEMA, indent=2, ensure_ascii=False)
GOOD, TOO_OLD = '{"name": "Zoë", "age": 36}', '{"name": "Zoë", "age": 136}'


@pytest.fixture(name="run")
def run_fixture(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that holds `files`, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=(), stdin=b""):
        for name, content in dict(files).items():
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def assert_refused(result, cause):
    status, out, err = result
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("enforcer: error: ")
    assert cause in err
