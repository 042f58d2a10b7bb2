"""Turns the text that follows a call's marker into the events of calls."""

from collections.abc import Collection

import enforcer
from enforcer.hosting import CallStream
from enforcer_server._events import Call


class CallEvents:
    """Splits the pieces of one reply into text and the events of calls.

    Args:
        custom: The names of the custom tools.
        rivals: If the reply may be calls or a formatted answer, a matcher for each. An answer can open as a call
            does: Llama 3's marker is `{"name":`.
        is_eager: Whether to give pieces before the end.
    """

    def __init__(
        self,
        calls: enforcer.ToolCalls,
        *,
        custom: Collection[str],
        rivals: tuple[enforcer.Matcher, enforcer.Matcher] | None,
        is_eager: bool,
    ) -> None:
        self._stream, self._custom, self._rivals, self._is_eager = CallStream(calls), custom, rivals, is_eager
        self._held: list[enforcer.Piece] = []
        self._inputs: dict[int, str] = {}  # what each call to a custom tool has been given
        self._is_answer = self._has_text = self.has_calls = False

    def follow(self, token: int) -> None:
        if self._rivals:
            may_be_calls, may_be_answer = (matcher.advance(token) for matcher in self._rivals)
            if not (may_be_calls and may_be_answer):
                self._rivals, self._is_answer = None, not may_be_calls

    def sort(self, pieces: list[enforcer.Piece], *, final: bool) -> tuple[list[enforcer.Piece], list[Call]]:
        """Return the pieces that are plain text, and then the calls that the others settle."""
        self._held += [piece for piece in pieces if piece.channel == "tool_call"]
        texts = [piece for piece in pieces if piece.channel != "tool_call"]
        if self._is_answer:
            held, self._held = self._held, []
            return texts + [piece._replace(channel="content") for piece in held], []
        self._has_text |= bool(self._held)
        if not self._has_text or not (final or (self._is_eager and self._held and not self._rivals)):
            return texts, []
        text, self._held = "".join(piece.text for piece in self._held), []
        settled = self._stream.finish(text) if final else self._stream.push(text)
        self.has_calls |= bool(settled)
        return texts, [call for piece in settled for call in self._events(*piece)]

    def _events(self, number: int, name: str, arguments: str) -> list[Call]:
        if name not in self._custom:
            return [Call(number, name, arguments, is_custom=False)]
        given = self._inputs.get(number)
        written = self._inputs[number] = self._stream.input_so_far(number)
        return [] if written == given else [Call(number, name, written[len(given or "") :], is_custom=True)]
