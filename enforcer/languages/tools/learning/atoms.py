"""Compares texts in whole markers and words, so that what two of them share never ends inside a special token."""

import itertools
import re

# As most special tokens are spelt: `<|call|>`, `</tool_call>`, `[TOOL_CALLS]`, `[|endofturn|]`.
MARKER = re.compile(r"""<(?:[^<>\[\]\n="]|(?<=\|)"(?=\|))+>|\[[/|]?[A-Z][A-Z_]+\]|\[\|\w+\|\]""")
_ATOM = re.compile(rf"{MARKER.pattern}|⟨\w+⟩|\w+|.", re.DOTALL)
_OPENING_WORDS = re.compile("begin|start|open", re.IGNORECASE)
_CLOSING_WORDS = re.compile("end|stop|close", re.IGNORECASE)


def shared_start(first: str, second: str) -> str:
    return "".join(_shared(_ATOM.findall(first), _ATOM.findall(second)))


def shared_end(first: str, second: str) -> str:
    return "".join(_shared(_ATOM.findall(first)[::-1], _ATOM.findall(second)[::-1])[::-1])


def _shared(first: list[str], second: list[str]) -> list[str]:
    return [atom for atom, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]


def last_marker(text: str) -> str:
    """The marker that `text` ends with, but for whitespace; or nothing."""
    last = "".join(_ATOM.findall(text.rstrip())[-1:])
    return last if MARKER.fullmatch(last) else ""


def closes(closing: str, opening: str) -> bool:
    """Whether two markers are a pair, as `</a>` and `<a>` are, or `<|a_end|>` and `<|a_begin|>`."""
    before, after = re.findall(r"[^\W_]+", opening), re.findall(r"[^\W_]+", closing)
    named = [word for word in before if not _OPENING_WORDS.fullmatch(word)]
    return closing != opening and named == [word for word in after if not _CLOSING_WORDS.fullmatch(word)]
