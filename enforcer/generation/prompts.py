"""From a text or a chat to the text that a model reads, in which only the template's own markers are tokens."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from enforcer.constraints.base import Constraint
from enforcer.constraints.calls.format import format_of
from enforcer.generation.images import image_part, is_image, parts_of
from enforcer.generation.instructions import show_instructions
from enforcer.generation.model import Message, Model
from enforcer.generation.tool_schemas import show_schemas
from enforcer.hosting import show_calls
from enforcer.hosting.history import read_calls
from enforcer.hosting.prompts import opened_by
from enforcer.languages.styles import CallStyle

Chat = Sequence[Mapping[str, Any]]


def is_one(prompt: object) -> bool:
    """Whether it is a text or a chat, and not a list of them."""
    if isinstance(prompt, str | bytes) or not isinstance(prompt, Sequence):
        return True
    return any(isinstance(item, Mapping) for item in prompt)


def checked(model: Model, prompt: object) -> str | list[Message]:
    """The text; or a copy of the chat, in which each content is one text unless it has images."""
    if isinstance(prompt, str):
        return prompt
    if not (isinstance(prompt, Sequence) and prompt and all(isinstance(item, Mapping) for item in prompt)):
        raise TypeError(f"a prompt must be a string or a list of chat messages, not {prompt!r:.80}")
    return [_checked_message(model, message, index) for index, message in enumerate(prompt)]


def _checked_message(model: Model, message: Mapping[str, Any], index: int) -> Message:
    if media := [key for key in ("image", "images", "audio", "videos") if message.get(key)]:
        reason = model.cannot_see or "the model takes images only as parts of `content`"
        raise ValueError(f"message {index} has `{media[0]}`, and {reason}")
    content = message.get("content")
    parts = [content] if isinstance(content, Mapping) else content
    # A tool's result may be any data.
    if not isinstance(parts, list | tuple) or (message.get("role") == "tool" and not any(map(_is_part, parts))):
        return dict(message)
    parts = [_checked_part(model, part, index) for part in parts]
    return {**message, "content": parts if any(map(is_image, parts)) else "\n".join(part["text"] for part in parts)}


def _checked_part(model: Model, part: Any, index: int) -> dict[str, Any]:
    if is_image(part) and not model.cannot_see:
        try:
            return image_part(part)
        except ValueError as error:
            raise ValueError(f"message {index}: {error}") from None
    text = part.get("text") if isinstance(part, Mapping) else part
    if is_image(part) or not isinstance(text, str):
        kind = part.get("type", "unknown") if isinstance(part, Mapping) else type(part).__name__
        reason = model.cannot_see or "the model is given only text and images"
        raise ValueError(f"message {index} has a part of type {kind!r}, and {reason}")
    return {"type": "text", "text": text}


def _is_part(item: object) -> bool:
    """Whether it names a kind of content, and holds some."""
    kinds = ("text", "image", "image_url", "input_image", "audio", "input_audio", "video", "video_url")
    return (
        isinstance(item, Mapping) and item.get("type") in kinds and any(map(item.get, (*kinds, "url", "path", "data")))
    )


def users_text(prompt: str | Chat) -> str:
    """The text itself, or the user's messages with a line break between them."""
    if isinstance(prompt, str):
        return prompt
    parts = (part for message in prompt if message.get("role") == "user" for part in parts_of(message))
    return "\n".join(part["text"] for part in parts if not is_image(part))


def text_prompt(model: Model, text: str, shown: Constraint | None = None) -> list[int]:
    """The tokens of a text to continue. It is the caller's own, so a name in it is that token."""
    if shown:
        text = opened_by(model.control_tokens.escaped(shown.describe()), text)
    return model.tokenize(text, add_special=True)


def chat_text(
    model: Model,
    messages: Chat,
    *,
    shown: Constraint | None = None,
    tools: Sequence[Mapping[str, Any]] | None = None,
    style: CallStyle | Constraint | str = "hermes",
    teaches: CallStyle | None = None,
    **variables: Any,
) -> str:
    """A chat up to the start of the reply, for `model.tokenize`.

    Args:
        shown: A constraint to describe in the last of the user's messages.
        tools: Definitions that the model sees, even if its template has no place for them.
        style: Of earlier calls, if the template has no place for them.
        teaches: A style of calls that the model is told to use.
        variables: For the template.
    """
    if not model.has_chat_template:
        raise ValueError("the model has no chat template, so it takes a text and not messages")
    escaped = model.control_tokens.escaped
    chat = read_calls(opened_by(shown.describe(), messages) if shown else messages)
    chat = [escaped(message, is_own=message.get("role") == "assistant") for message in chat]
    tools = escaped(tools) or None
    variables |= {"tools": tools, "add_generation_prompt": True}

    def render(messages: list[Message], **changes: Any) -> str:
        return model.render(messages, **variables | changes)

    if tools:
        variables["tools"] = show_schemas(tools, lambda some: render([{"role": "user", "content": "Hi"}], tools=some))
    text = render(chat := show_calls(show_instructions(chat, render), render, style=style))
    notes = []
    with contextlib.suppress(Exception):  # a template that is only for tools may insist on them
        if tools and text == render(chat, tools=None):
            lines = [json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools]
            notes += ["You can call these tools:", *lines]
    if teaches:
        notes.append(f"Write a call as {format_of(teaches).layout()}")
    if not notes:
        return text
    first, note = chat[0], "\n".join(notes)
    if isinstance(first["content"], list):
        return render([{**first, "content": [*first["content"], {"type": "text", "text": f"\n\n{note}"}]}, *chat[1:]])
    parts = [first["content"], note] if first["role"] == "system" else [note, first["content"]]
    return render([{**first, "content": "\n\n".join(parts)}, *chat[1:]])


def room_after(model: Model, prompt: Sequence[int], wanted: int | None) -> int:
    """The budget of an output: what is wanted, or what is left of the context if that is less."""
    if not prompt:
        raise ValueError("the prompt has no tokens, so the model has nothing to continue")
    if (left := model.context - len(prompt)) < 1:
        raise ValueError(f"the prompt has {len(prompt)} tokens, and the context holds {model.context} with the reply")
    return left if wanted is None else min(left, wanted)
