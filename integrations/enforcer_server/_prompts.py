"""Turns a request's messages or prompts into what the model reads."""

import threading
from collections.abc import Iterator
from typing import Any

import jinja2

import enforcer
from enforcer import generation
from enforcer.generation import Model, Prompt
from enforcer_server._errors import ApiError
from enforcer_server._images import read_images
from enforcer_server._messages import ImagePart, Message, TextPart
from enforcer_server._requests import ChatRequest, CompletionRequest, TemplateSwitches

_CHARACTERS_A_TOKEN = 8  # more than in nearly any text
_DECODING = threading.Semaphore(2)  # requests whose images are in memory as pixels


def chat_text(
    model: Model,
    request: ChatRequest,
    tools: list[dict[str, Any]],
    style: enforcer.ToolStyle,
    teaches: bool,
    shown: enforcer.Constraint | None,
) -> str:
    """Render the chat. `teaches` tells the model to write its calls in `style`."""
    _refuse_far_too_long(model, request)
    if model.cannot_see:  # before its template stumbles on an image
        read_images(model, _images_of(request), 0)
    switches = {} if request.may_think else dict.fromkeys(TemplateSwitches.model_fields, False)
    try:
        return generation.chat_text(
            model,
            [*map(_for_template, _with_images_from_user(request.messages))],
            shown=shown,
            tools=tools if request.tool_choice != "none" else None,
            style=style,
            teaches=style if teaches and tools and request.tool_choice != "none" else None,
            **request.chat_template_kwargs.model_dump(exclude_none=True) | switches,
        )
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        raise ApiError(f"the chat template cannot be applied: {error}", param=request.prompt_field) from None


def _images_of(request: ChatRequest) -> list[ImagePart]:
    return [part for message in request.messages for part in message.images]


def _refuse_far_too_long(model: Model, request: ChatRequest) -> None:
    """Refuse a chat whose own words would fill the context twice, since rendering a long one is slow."""
    most, words = 2 * model.context, "\n".join(word for message in request.messages for word in _words(message))
    if len(words) > most and len(model.encode(words[: most * _CHARACTERS_A_TOKEN])) > most:
        message = f"the prompt has over {most} tokens, and the context holds {model.context} with the reply"
        raise ApiError(message, param=request.prompt_field, code="context_length_exceeded")


def _words(message: Message) -> Iterator[str]:
    """What every template shows of a message. An assistant's text is not among it, for that may be past reasoning."""
    yield message.role
    if message.role != "assistant":
        yield from map(str.strip, message.texts)
    for call in message.tool_calls or ():
        yield from (call.function.name, *call.function.arguments)
        yield from (value for value in call.function.arguments.values() if isinstance(value, str))


def _with_images_from_user(messages: list[Message]) -> list[Message]:
    """Templates show only a user's images, so those of tools follow their results as the user's."""
    turns: list[Message] = []
    held: list[TextPart | ImagePart] = []
    for message in messages:
        if message.images and message.role not in ("user", "tool"):
            place = message.images[0].place
            raise ApiError(f"{place}: only a user's message or a tool's result can have an image", param=place)
        if message.role == "tool":
            held += message.images
            texts = [part for part in message.content if isinstance(part, TextPart)]
            message = message.model_copy(update={"content": texts})
        elif held and message.role == "user":
            message, held = message.model_copy(update={"content": [*held, *message.content]}), []
        elif held:
            turns.append(Message(role="user", content=held))
            held = []
        turns.append(message)
    return [*turns, Message(role="user", content=held)] if held else turns


def _for_template(message: Message) -> dict[str, Any]:
    fields = message.model_dump(exclude_none=True, exclude={"refusal", "content"})
    if not message.tool_calls:
        fields.pop("tool_calls", None)  # some templates ask only whether the key is there
    role = "system" if message.role == "developer" else message.role
    parts = [
        {"type": "text", "text": p.text} if isinstance(p, TextPart) else {"type": "image"} for p in message.content
    ]
    content = parts if message.images else "\n".join(message.texts) or message.refusal or ""
    return {**fields, "role": role, "content": content}


def chat_prompt(model: Model, request: ChatRequest, text: str, max_images: int) -> Prompt:
    """Tokenize a rendered chat, and give it the request's images."""
    if not (parts := _images_of(request)):
        return model.prompt(text)
    with _DECODING:
        images = read_images(model, parts, max_images)
        try:
            return model.prompt(text, images)
        except ValueError as error:
            raise ApiError(f"the model cannot take the images: {error}", param=request.prompt_field) from None


def completion_prompts(model: Model, request: CompletionRequest, shown: enforcer.Constraint | None) -> list[list[int]]:
    """Tokenize each prompt. A text gets the description of `shown`, and token ids stay as they are."""
    size, found = len(model.vocabulary), []
    for prompt in request.prompts:
        if isinstance(prompt, str):
            found.append(generation.text_prompt(model, prompt, shown))
        elif isinstance(prompt, list) and all(type(token) is int and 0 <= token < size for token in prompt):
            found.append(prompt)
        else:
            raise ApiError(f"a prompt must be a text, or a list of token ids below {size}", param="prompt")
    return found
