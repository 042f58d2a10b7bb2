"""Turns a request's messages or prompts into what the model reads."""

import threading
from typing import Any

import jinja2

import enforcer
from enforcer import generation
from enforcer.generation import Model, Prompt
from enforcer_server._errors import ApiError
from enforcer_server._images import read_images
from enforcer_server._length import refuse_far_too_long
from enforcer_server._messages import ImagePart, Message, TextPart
from enforcer_server._requests import ChatRequest, CompletionRequest, TemplateSwitches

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
    if model.cannot_see:  # before its template stumbles on an image
        read_images(model, _images_of(request), 0)
    variables = request.chat_template_kwargs.model_dump(exclude_none=True)
    if not request.may_think:
        variables |= dict.fromkeys(TemplateSwitches.model_fields, False)
    offered = tools if request.tool_choice != "none" else []

    def render(messages: list[Message], some: list[dict[str, Any]]) -> str:
        chat = [*map(_for_template, _with_images_from_user(messages))]
        taught = style if teaches and some else None
        return generation.chat_text(model, chat, shown=shown, tools=some, style=style, teaches=taught, **variables)

    refuse_far_too_long(model, request, lambda piece: render(piece, offered[:1]))
    try:
        return render(request.messages, offered)
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        raise ApiError(f"the chat template cannot be applied: {error}", param=request.prompt_field) from None


def _images_of(request: ChatRequest) -> list[ImagePart]:
    return [part for message in request.messages for part in message.images]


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
