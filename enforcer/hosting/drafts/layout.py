"""The whitespace that JSON is likely to have next, given what this output has used so far."""

import re

_STRING = re.compile(rb'"(?:[^"\\\n]|\\.)*"')
_CLOSED = re.compile(rb"\[[^][{}]*]|\{[^][{}]*}")
_INDENTED = re.compile(rb"(?m)^([ \t]*)[^\n]*[\[{]\r?\n\1([ \t]*)\S")
_USUAL_INDENT = b"  "


class Layout:
    """The output's habits of whitespace between values. It reads only the last lines, so its cost is constant."""

    def __init__(self, recent: bytes) -> None:
        self._text = _STRING.sub(b'""', recent)
        self._body = self._text.rstrip()
        self.written = self._text[len(self._body) :]  # of the whitespace
        self.last = self._body[-1:]
        self.is_first_bracket = self.last in (b"[", b"{") and self._body.count(self.last) == 1 and not self.written
        line = self._body.rpartition(b"\n")[2]
        self._indent = line[: len(line) - len(line.lstrip())]
        count = 1
        while count:
            line, count = _CLOSED.subn(b"0", line)
        self._is_inline = b"\n" not in self._body or b"[" in line or b"{" in line
        self._newline = b"\r\n" if b"\r\n" in self._text else b"\n"

    def after(self, mark: bytes) -> bytes:
        """A colon, a comma or an opening bracket."""
        if mark == b"," and not self._is_inline:
            return self._newline + self._indent
        earlier = re.findall(re.escape(mark) + rb"(\s*)[^\s\]}]", self._text)
        if mark in b",:":
            earlier = [gap for gap in earlier if b"\n" not in gap] or re.findall(rb":( ?)\S", self._text)
            return earlier[-1] if earlier else b" "
        is_broken = b"\n" in (earlier[-1] + self.written if earlier else self._text if mark == b"{" else self.written)
        if is_broken or (self._body == b"{" and self.written in (b"", b"\r")):
            return self._newline + self._indent + self._step()
        return earlier[-1] if earlier else b""

    def before_closing(self) -> bytes:
        return b"" if self._is_inline else self._newline + self._indent.removesuffix(self._step())

    def _step(self) -> bytes:
        found = _INDENTED.search(self._text)
        return found[2] if found else _USUAL_INDENT
