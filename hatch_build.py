"""Has hatchling compile the engine, for a wheel and for an editable install."""

import subprocess
import sys
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileEngine(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if status := subprocess.run([sys.executable, "compile_engine.py"], cwd=self.root).returncode:
            sys.exit(status)  # it has said why
        files = subprocess.check_output([sys.executable, "compile_engine.py", "--list"], cwd=self.root, text=True)
        build_data.update(pure_python=False, infer_tag=True)
        build_data["artifacts"] += [f"/{name}" for name in files.splitlines()]
