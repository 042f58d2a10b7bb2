"""A file of results that a later run can finish. Results are matched to rows by input and images, not by place."""

import codecs
import json
import os
import re
import shutil
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enforcer_cli._errors import at
from enforcer_cli._files import load_json
from enforcer_cli._rows import Row

_OPENING = b'{"line": '
_LINE_NUMBER = re.compile(rb'\{\s*"line"\s*:\s*\d+')


class Results:
    """Keeps a file of results. One that holds anything but results under these `settings` is refused and left alone."""

    def __init__(self, name: str, rows: list[Row], settings: str) -> None:
        self._name, self._path = name, Path(os.path.realpath(name))
        self._lines: dict[int, bytes] = {}  # by the row's line
        self._left_over: list[bytes] = []
        waiting: defaultdict[str, deque[int]] = defaultdict(deque)
        for row in rows:
            waiting[_identity(load_json(row.source), row.images)].append(row.line)
        with at(name):
            for line, result in self._read(settings):
                if numbers := waiting[_identity(result["input"], result.get("images", []))]:
                    number = numbers.popleft()
                    self._lines[number] = _LINE_NUMBER.sub(b"%s%d" % (_OPENING, number), line, count=1)
                else:
                    self._left_over.append(line)
        self.missing = [row for row in rows if row.line not in self._lines]

    def tidy(self) -> None:
        """Make the file the results so far, in the order of their rows. A kill leaves it as it was, or tidy."""
        if self._left_over:
            with open(f"{self._name}.old", "ab") as old:
                old.write(b"".join(line + b"\n" for line in self._left_over))
            count, self._left_over = len(self._left_over), []
            print(f"enforcer: warning: results whose input is gone were moved to {old.name}: {count}", file=sys.stderr)
        content = b"".join(self._lines[number] + b"\n" for number in sorted(self._lines))
        with self._path.open("ab"):  # so that a file that cannot be written shows before any work
            if self._path.read_bytes() == content:
                return
        staged = self._path.with_name(f".{self._path.name}.{os.getpid()}")
        with staged.open("wb") as file:
            shutil.copymode(self._path, staged)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(self._path)

    def add(self, row: Row, line: str) -> None:
        self._lines[row.line] = line.encode(errors="backslashreplace")
        with self._path.open("ab") as file:
            file.write(self._lines[row.line] + b"\n")

    def _read(self, settings: str) -> Iterator[tuple[bytes, dict[str, Any]]]:
        """Yield the results that are whole and did not fail. It reads bytes, since a kill may cut a character."""
        if not self._path.exists():
            return
        if not self._path.is_file():
            raise ValueError("it is not a plain file")
        lines = self._path.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n")
        for number, line in enumerate(map(bytes.strip, lines), 1):
            if (result := _result(line)) is None:
                is_torn = number == len(lines) and _OPENING.startswith(line[: len(_OPENING)])
                if line and not is_torn:
                    raise ValueError(f"line {number} is not a result as --output writes it: name another file")
            elif "error" not in result:
                if result["settings"] != settings:
                    cause = "was made with another model, task or options: use those, or name another file"
                    raise ValueError(f"line {number} {cause}")
                yield line, result


def _result(line: bytes) -> dict[str, Any] | None:
    try:
        result: dict[str, Any] = load_json(line.decode())
    except ValueError:
        return None
    return result if _LINE_NUMBER.match(line) and result.keys() >= {"input", "settings"} else None


def _identity(value: Any, images: list[str]) -> str:
    """Return a key that is the same however the row is spaced, escaped or its keys are ordered."""
    return json.dumps([value, images], sort_keys=True, default=repr)
