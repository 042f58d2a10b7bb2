"""A description of a constraint as a tree, and its text within a given length."""

import bisect
import collections
import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from enforcer.languages.describe.phrases import clipped

_SHARE_OF_LINES = 0.8  # the rest of the room is kept for notes
_SHORTEST_NOTE = 24
_DEEPEST = 32
_MORE = "…"


class Description(NamedTuple):
    what: str  # a noun phrase
    parts: Iterable["Description"] = ()  # read once, and only as far as there is room
    label: str = ""
    note: str = ""  # the user's own words
    advice: tuple[str, ...] = ()  # sentences for the end of the whole text, each said once
    is_verbatim: bool = False  # a line of a grammar, which has no bullet


def noted(description: Description, notes: Iterable[str]) -> Description:
    """The description with these notes before its own, all on one line."""
    lines = (" ".join(note.split()) for note in (*notes, description.note))
    *firsts, last = [*dict.fromkeys(filter(None, lines))] or [""]
    return description._replace(note=" ".join([*(f"{note}." if note[-1].isalnum() else note for note in firsts), last]))


def in_turn(parts: Iterable[Description]) -> Description:
    return Description("these, one after another", parts)


def any_of(parts: Iterable[Description]) -> Description:
    return Description("one of these", parts)


@dataclasses.dataclass
class _Line:
    description: Description
    depth: int
    below: list["_Line"] = dataclasses.field(default_factory=list)
    lacks_parts: bool = False

    def text(self, longest_note: int) -> str:
        what, label, note = self.description.what, self.description.label, self.description.note
        note = clipped(note, longest_note) if longest_note >= min(len(note), _SHORTEST_NOTE) else ""
        if not self.depth:
            request = f"Answer with {what}" + (":" if self.below or self.lacks_parts else ".")
            return f"{note}\n{request}" if note else request
        # A small model takes whatever follows `name:` for the value, so the type goes before the colon.
        text = f"{label} ({what})" if label else what
        if self.lacks_parts and not self.below:
            text += f" {_MORE}"
        bullet = "" if self.description.is_verbatim else "- "
        return "  " * (self.depth - 1) + bullet + (f"{text}: {note}" if note else text)

    def texts(self, longest_note: int) -> Iterator[str]:
        yield self.text(longest_note)
        for line in self.below:
            yield from line.texts(longest_note)
        if self.lacks_parts and (self.below or not self.depth):
            yield f"{'  ' * self.depth}- {_MORE}"


def written(description: Description, max_chars: int) -> str:
    """Render a description. Room goes to outer lines, then inner ones, then notes, which are cut to one length."""
    root, advice = _Line(description, 0), dict.fromkeys(description.advice)
    room = _SHARE_OF_LINES * max_chars - len(" ".join([root.text(0), *advice]))
    waiting = collections.deque([root])
    while waiting:
        above = waiting.popleft()
        for part in above.description.parts:
            line = _Line(part, above.depth + 1)
            said = [sentence for sentence in part.advice if sentence not in advice]
            if (room := room - len(" ".join([line.text(0), *said])) - 1) < 0 or line.depth > _DEEPEST:
                above.lacks_parts = True
                break
            above.below.append(line)
            waiting.append(line)
            advice |= dict.fromkeys(said)

    def text(longest_note: int) -> str:
        whole = "\n".join([*root.texts(longest_note), *advice])
        return whole.encode(errors="backslashreplace").decode()  # no tokenizer takes a lone surrogate

    too_long = bisect.bisect_right(range(max_chars), max_chars, key=lambda length: len(text(length)))
    return clipped(text(max(too_long - 1, 0)), max_chars)
