"""Refuses a chat that is far too long without rendering it whole, which takes some templates quadratic time."""

import contextlib
import itertools
from collections.abc import Callable, Iterator

from enforcer.generation import Model
from enforcer_server._errors import ApiError
from enforcer_server._messages import Message
from enforcer_server._requests import ChatRequest

_MARGIN = 1.25  # of the context, since pieces are tokenized a little differently from the whole
_CHARACTERS_A_TOKEN = 8  # more than in nearly any text
_PIECE = 64  # messages
_USER, _ASSISTANT = (Message.model_validate({"role": role, "content": "."}) for role in ("user", "assistant"))


def refuse_far_too_long(model: Model, request: ChatRequest, render: Callable[[list[Message]], str]) -> None:
    """Raise if the chat's own words overflow the context, or its pieces do as they are rendered."""
    most, messages = int(_MARGIN * model.context), request.messages
    words = "\n".join(word for message in messages for word in _words(message))
    is_too_long = len(words) > most and len(model.encode(words[: most * _CHARACTERS_A_TOKEN])) > most
    if not is_too_long and len(messages) > 4 * _PIECE:
        with contextlib.suppress(Exception):  # a template may refuse a piece, and yet take the whole
            frame = len(model.tokenize(render([_USER, _ASSISTANT, _USER])))
            lengths = (len(model.tokenize(render(piece))) - frame for piece in _pieces(messages))
            is_too_long = any(total > most for total in itertools.accumulate(lengths))
    if is_too_long:
        message = f"the prompt has far too many tokens: the context holds {model.context} with the reply"
        raise ApiError(message, param=request.prompt_field, code="context_length_exceeded")


def _words(message: Message) -> Iterator[str]:
    """What every template shows of a message. An assistant's text is not among it, for that may be past reasoning."""
    yield message.role
    if message.role != "assistant":
        yield from map(str.strip, message.texts)
    for call in message.tool_calls or ():
        yield from (call.function.name, *call.function.arguments)
        yield from (value for value in call.function.arguments.values() if isinstance(value, str))


def _pieces(messages: list[Message]) -> Iterator[list[Message]]:
    """Short chats that share no message. Each ends in a new question, so a template shows the rest as the past."""
    turns = (message for message in messages if message.role not in ("system", "developer"))
    while piece := [*itertools.islice(itertools.dropwhile(lambda message: message.role == "tool", turns), _PIECE)]:
        opening = [] if piece[0].role == "user" else [_USER]
        is_answered = piece[-1].role == "assistant" and not piece[-1].tool_calls
        yield [*opening, *piece, *([] if is_answered else [_ASSISTANT]), _USER]
