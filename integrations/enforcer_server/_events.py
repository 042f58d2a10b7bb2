"""The events of a generation. Streamed and whole replies, on every route, are made of these."""

from typing import NamedTuple

from enforcer_server._logprobs import Score


class Text(NamedTuple):
    channel: str
    text: str
    scores: list[Score] | None


class Call(NamedTuple):
    """A piece of a call. Those of one call come together, and the first may be empty."""

    number: int
    name: str
    text: str  # of a function's arguments, or of a custom tool's input
    is_custom: bool


class End(NamedTuple):
    """Closes one choice. Any event after it is the next one's."""

    reason: str
    prompt_tokens: int
    completion_tokens: int
    reasoning_tokens: int


Event = Text | Call | End
