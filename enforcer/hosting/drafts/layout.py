"""The whitespace that JSON is likely to have next, given what this output has used so far."""

# mypyc: hosting

import re

_CLOSED = re.compile(rb"\[[^][{}]*]|\{[^][{}]*}")
_INDENTED = re.compile(rb"(?m)^([ \t]*)[^\n]*[\[{]\r?\n\1([ \t]*)\S")
_GAP = re.compile(rb"(\s*+)[^\]}]")
_GAP_IN_LINE = re.compile(rb"([^\S\n]*+)[^\s\]}]")
_ONE_SPACE = re.compile(rb"( ?)\S")
_USUAL_INDENT = b"  "


class Layout:
    """The output's habits of whitespace between values, from its last lines with their strings emptied."""

    def __init__(self, skeleton: bytes) -> None:
        self._text, self._body = skeleton, skeleton.rstrip()
        self.written = skeleton[len(self._body) :]  # of the whitespace
        self.last = self._body[-1:]

    def is_first_bracket(self) -> bool:
        return self.last in (b"[", b"{") and not self.written and self._body.count(self.last) == 1

    def after(self, mark: bytes) -> bytes:
        """A colon, a comma or an opening bracket."""
        if mark == b"," and not self._is_inline():
            return self._new_line()
        if mark in b",:":
            gap = self._latest(mark, _GAP_IN_LINE)
            gap = self._latest(b":", _ONE_SPACE) if gap is None else gap
            return b" " if gap is None else gap
        gap = self._latest(mark, _GAP)
        is_broken = b"\n" in (gap + self.written if gap is not None else self._text if mark == b"{" else self.written)
        if is_broken or (self._body == b"{" and self.written in (b"", b"\r")):
            return self._new_line() + self._step()
        return gap or b""

    def before_closing(self) -> bytes:
        return b"" if self._is_inline() else self._new_line().removesuffix(self._step())

    def _latest(self, mark: bytes, gap: re.Pattern[bytes]) -> bytes | None:
        """The last gap of a kind that followed a mark."""
        text, at = self._text, len(self._body) - 1
        while at > 0 and (at := text.rfind(mark, 0, at)) >= 0:
            if found := gap.match(text, at + 1):
                return found[1]
        return None

    def _is_inline(self) -> bool:
        _, is_broken, line = self._body.rpartition(b"\n")
        count = len(is_broken)
        while count:
            line, count = _CLOSED.subn(b"0", line)
        return not is_broken or b"[" in line or b"{" in line

    def _new_line(self) -> bytes:
        """A line break, and the indent of the last line."""
        line = self._body.rpartition(b"\n")[2]
        return (b"\r\n" if b"\r\n" in self._text else b"\n") + line[: len(line) - len(line.lstrip())]

    def _step(self) -> bytes:
        found = _INDENTED.search(self._text)
        return found[2] if found else _USUAL_INDENT
