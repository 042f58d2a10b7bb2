"""Sorts characters into reasoning, content and tool calls, and drops the markers and the layout around a block."""

import re
from collections.abc import Callable
from typing import Literal

from enforcer.hosting.text.characters import Character, first_match, text_of, undecided_from
from enforcer.hosting.text.markers import Markers
from enforcer.languages.styles import LAYOUT

Channel = Literal["content", "reasoning", "tool_call"]

_LAYOUT = re.compile(LAYOUT)
_LONGEST_LAYOUT = 8
_WHITESPACE = " \t\r\n"


class Router:
    """A state machine. Each step takes some held characters or moves on, or returns False to wait for more."""

    def __init__(self, markers: Markers, *, is_opened: bool, is_constrained: bool) -> None:
        self._markers, self._is_constrained = markers, is_constrained
        self.held: list[Character] = []
        self.channel: Channel = "reasoning" if is_opened else "content"
        self._step: Callable[[str], bool] = self._layout if is_opened else self._start
        self._runs: list[tuple[Channel, list[Character]]] = []
        self._is_final = False

    def route(self, characters: list[Character], *, final: bool) -> list[tuple[Channel, list[Character]]]:
        """The characters whose channel is now known. An empty run marks the start of a channel."""
        self.held += characters
        self._is_final = final
        while self.held and self._step(text_of(self.held)):
            pass
        runs, self._runs = self._runs, []
        return runs

    def awaited(self) -> list[str] | None:
        """The markers without which text passes as it is. None if any is held, or the channel is yet to be decided."""
        if self.held:
            return None
        if self._step == self._content:
            return self._markers.calls
        if self._step == self._reasoning:
            return [self._markers.closing]
        return [] if self._step == self._rest else None

    def _start(self, text: str) -> bool:
        if opening := self._markers.opening:
            # `Reasoning` has no layout before its block, so there the whitespace would be the value's own.
            blank = 0 if self._is_constrained else min(len(text) - len(text.lstrip(_WHITESPACE)), _LONGEST_LAYOUT)
            for start in range(blank + 1):
                if text.startswith(opening, start):
                    return self._enter("reasoning", self._layout, dropping=start + len(opening))
            if not self._is_final and undecided_from(text, [opening]) <= blank:
                return False
        self._step = self._reply_or_call
        return True

    def _layout(self, text: str) -> bool:
        if not self._is_final and len(text) < _LONGEST_LAYOUT and not text.strip(_WHITESPACE):
            return False
        layout = _LAYOUT.match(text)
        assert layout is not None
        length = layout.end()
        if self.channel == "content":
            return self._enter("content", self._reply_or_call, dropping=length)
        # A closing marker may itself open with whitespace.
        closing = self._markers.closing
        if (found := text.find(closing)) >= 0:
            length = min(length, found)
        elif not self._is_final and undecided_from(text, [closing]) < length:
            return False
        return self._enter("reasoning", self._reasoning, dropping=length)

    def _reasoning(self, text: str) -> bool:
        closing = self._markers.closing
        if self._send_until(text, [closing]) is None:
            return False
        return self._enter("content", self._layout, dropping=len(closing))

    def _content(self, text: str) -> bool:
        return self._send_until(text, self._markers.calls) is not None and self._enter("tool_call", self._rest)

    def _reply_or_call(self, text: str) -> bool:
        markers, after = self._markers, self._rest if self._is_constrained else self._content
        if markers.reply and text.startswith(markers.reply):
            return self._enter("content", after, dropping=len(markers.reply))
        opened = text if markers.calls else text.lstrip(_WHITESPACE)
        if opened.startswith(tuple(markers.first_calls)):
            return self._enter("tool_call", self._rest)
        if not self._is_final and any(
            marker.startswith(opened) for marker in (markers.reply, *markers.first_calls) if marker
        ):
            return False
        if markers.reply and not self._is_constrained:
            return self._enter("tool_call", self._rest)
        self._step = after
        return True

    def _rest(self, text: str) -> bool:
        self._send(len(text))
        return False

    def _enter(self, channel: Channel, step: Callable[[str], bool], *, dropping: int = 0) -> bool:
        del self.held[:dropping]
        self.channel, self._step = channel, step
        self._runs.append((channel, []))
        return True

    def _send_until(self, text: str, markers: list[str]) -> str | None:
        """Send what comes before any marker, and return the marker if it is complete."""
        if span := first_match(text, markers):
            self._send(span[0])
            return text[span[0] : span[1]]
        self._send(len(text) if self._is_final else undecided_from(text, markers))
        return None

    def _send(self, count: int) -> None:
        run, self.held, names = self.held[:count], self.held[count:], self._markers.names
        if self.channel != "tool_call":  # where a text names the markers of reasoning, they stay
            named = self._markers.opening + self._markers.closing if self._markers.are_words else ""
            run = [character for character in run if character.text not in names or character.text in named]
        run = [Character(letter, positions) for text, positions in run for letter in names.get(text, text)]
        self._runs.append((self.channel, run))
