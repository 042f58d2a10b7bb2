"""A tool style's texts, taken apart: what the rules for calls and the reader of calls both follow."""

import functools
import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from enforcer.languages.notations import GAP
from enforcer.languages.schema.notation.reading import pattern_of
from enforcer.languages.styles import (
    ARGUMENTS,
    CALL_ID,
    INDEX,
    NAME,
    NAMES,
    CallStyle,
    Learned,
    call_openings,
    call_pieces,
    opens_output_only,
)

SLOTS = {CALL_ID: r"[A-Za-z0-9_-]{1,64}", INDEX: r"[0-9]{1,4}"}
_SHORT_GAP = 4

# Gives a tool's arguments at an offset in a text, and where they end. The name is None if it comes after them.
ArgumentReader = Callable[[str | None, str, int], tuple[Any, int]]


class CallFormat:
    def __init__(self, style: CallStyle) -> None:
        self.style, self.learned = style, style.learned or Learned()
        loose = (style.before, style.call, style.between, style.after)
        self.longest_gap = max([_SHORT_GAP, *map(len, re.findall(r"\s+", "\0".join(loose)))])
        self.before, call, self.between, self.after = (re.sub(r"\s+", GAP, text) for text in loose)
        self.pieces = call_pieces(call)  # layouts and placeholders, in turn
        self.openings = call_openings(style)
        self.quotes_name = next(piece for piece in self.pieces[1::2] if piece in NAMES) == NAME

    def layout(self) -> str:
        """Show a call on one line, for a model to read. Empty if it is not JSON, or would open a turn of its own."""
        if self.learned.notation is not None or self.learned.reply is not None:
            return ""
        call = "".join(piece.rpartition("_")[2] if index % 2 else piece for index, piece in enumerate(self.pieces))
        return " ".join((self.style.start + self.before + call + self.after).replace(GAP, " ").split())

    def spell_name(self, name: str, index: int) -> str:
        """Spell a tool's name as the placeholder at that index wants it."""
        return json.dumps(name, ensure_ascii=False)[1:-1] if self.pieces[index] == NAME else name


format_of = functools.lru_cache(maxsize=32)(CallFormat)


class CallReader:
    def __init__(self, form: CallFormat, names: Collection[str], read_arguments: ArgumentReader) -> None:
        self._form, self._names, self._read_arguments = form, names, read_arguments
        self._arguments_at = form.pieces.index(ARGUMENTS)

    def calls(self, text: str) -> Iterator[tuple[str, Any]]:
        """Yield the name and the arguments of each call in an output."""
        at = self.first_call(text)
        while at is not None:
            name, arguments, at = self.call(text, at)
            yield name, arguments
            at = self.next_call(text, at)

    def next_call(self, text: str, end: int) -> int | None:
        form = self._form
        if re.compile(rf"\s*{pattern_of(form.after)}\s*").fullmatch(text, end):
            return None
        return _skip(pattern_of(form.between), form.between, text, end).end()

    def first_call(self, text: str) -> int | None:
        form, (reply, opening) = self._form, (self._form.learned.reply, self._form.learned.opening)
        if reply is not None and text.strip() and not text.startswith((reply, form.style.start)):
            return _skip(pattern_of(opening + form.before), opening + form.before, text, 0).end()
        if opens_output_only(form.style) and not text.removeprefix(form.style.lead).lstrip().startswith(
            form.style.start
        ):
            return None
        skipped = len(reply) if reply and text.startswith(reply) else 0
        if found := re.compile("|".join(map(re.escape, form.openings))).search(text, skipped):
            rest = form.openings[found[0]] + form.before
            return _skip(pattern_of(rest), rest, text, found.end()).end()
        return None

    def call(self, text: str, at: int) -> tuple[str, Any, int]:
        name, start = self.head(text, at)
        arguments, end = self._read_arguments(name, text, start)
        closed = _skip(self._patterns[1], "".join(self._form.pieces[self._arguments_at + 1 :]), text, end)
        if name is None:
            name = self._name_in(closed) or ""
            arguments, _ = self._read_arguments(name, text, start)
        return name, arguments, closed.end()

    def head(self, text: str, at: int) -> tuple[str | None, int]:
        """A call's name, if that comes first, and where its arguments start."""
        opened = _skip(self._patterns[0], "".join(self._form.pieces[: self._arguments_at]), text, at)
        return self._name_in(opened), opened.end()

    def ending(self) -> str:
        """A pattern for all that follows the last call's arguments."""
        return rf"{self._patterns[1]}\s*{pattern_of(self._form.after)}\s*\Z"

    def _name_in(self, found: re.Match[str]) -> str | None:
        if not found.re.groups:
            return None
        name: str = json.loads(f'"{found[1]}"') if self._form.quotes_name else found[1]
        return name

    @functools.cached_property
    def _patterns(self) -> tuple[str, str]:
        """The patterns for the text before the arguments, and the text after them."""
        form, at = self._form, self._arguments_at
        known = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        patterns = []
        for index, piece in enumerate(form.pieces):
            if index % 2 == 0:
                patterns.append(pattern_of(piece))
            elif piece in NAMES:
                patterns.append(r'((?:[^"\\]|\\.)*)' if piece == NAME else f"({known})")
            else:
                patterns.append(SLOTS.get(piece, ""))
        # Whitespace before a notation is the notation's own.
        space = "" if form.learned.notation else r"\s*"
        return "".join(patterns[:at]) + space, r"\s*?" + "".join(patterns[at + 1 :])


def _skip(pattern: str, layout: str, text: str, at: int) -> re.Match[str]:
    found = re.compile(rf"\s*?(?:{pattern})").match(text, at)
    if found is None:
        raise ValueError(f"expected {layout.replace(GAP, ' ').strip()!r} in a tool call, not {text[at : at + 40]!r}")
    return found
