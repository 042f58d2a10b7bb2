"""Finds the Python blocks of the documentation, and runs a page's blocks in order, in one namespace.

A block that cannot run opens with the comment `# A fragment` or `# A signature`, and is only parsed. Where a block
prints, the comments on its `print` lines and those that close it say what.
"""

import ast
import contextlib
import io
import re
import sys
import textwrap
import types
from pathlib import Path
from typing import NamedTuple

import enforcer

ROOT = Path(__file__).parents[1]
PATHS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
HOSTS = ("llama_cpp", "mlx_lm", "vllm", "openai")  # `openai` stands for a running server
_FENCED = re.compile(r"^ *```py\w*.*\n((?s:.*?))^ *```", re.MULTILINE | re.IGNORECASE)


class Block(NamedTuple):
    line: int  # of its opening fence
    source: str

    @property
    def runs(self):
        return not self.source.startswith(("# A fragment", "# A signature"))

    @property
    def promised_output(self):
        beside = re.findall(r"^print\(.*\)  # (.*)", self.source, re.MULTILINE)
        closing = re.search(r"(^# .*\n)*\Z", self.source, re.MULTILINE)[0]
        return beside + [line.removeprefix("# ") for line in closing.splitlines()]


class Page(NamedTuple):
    path: Path
    blocks: list[Block]

    def __str__(self):
        return self.path.name

    @property
    def host(self):
        """Which of `HOSTS` its blocks import, if any."""
        source = "".join(block.source for block in self.blocks if block.runs)
        modules = re.findall(r"^ *(?:from|import) (\w+)", source, re.MULTILINE)
        return next((host for host in HOSTS if host in modules), None)

    def run(self, **names):
        """`names` are what the page takes for the reader's own, beside `enforcer`."""
        module = types.ModuleType("page")
        vars(module).update(names, enforcer=enforcer)
        sys.modules["page"] = module  # pydantic and dataclasses look a class's module up
        for block in self.blocks:
            # Blank lines in front make a traceback point into the page.
            tree = ast.parse("\n" * block.line + block.source, self.path)
            if block.runs:
                with contextlib.redirect_stdout(io.StringIO()) as output:
                    exec(compile(tree, self.path, "exec"), vars(module))
                printed = output.getvalue()
                for promised in block.promised_output if printed else ():
                    assert promised in printed, f"{self.path}:{block.line}"
        return module


def read_page(path):
    text = path.read_text(encoding="utf-8")
    matches = _FENCED.finditer(text)
    return Page(path, [Block(text.count("\n", 0, match.start(1)), textwrap.dedent(match[1])) for match in matches])


def pages_for(host):
    return [page for page in map(read_page, PATHS) if page.blocks and page.host == host]
