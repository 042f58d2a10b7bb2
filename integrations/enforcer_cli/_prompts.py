"""Turns a row of a file, or the one prompt, into what the model is given."""

from typing import Any

from enforcer.generation import is_image
from enforcer_cli._files import as_text
from enforcer_cli._images import RowImages
from enforcer_cli._template import Template

Prompt = str | list[dict[str, Any]]

PROMPT_FIELDS = ("prompt", "messages")
# Chat templates write any other role out as it is, or drop its message, and say nothing.
_ROLES = ("system", "developer", "user", "assistant", "tool")


def read_prompt(row: Any, template: Template | None, system: str | None, images: RowImages) -> Prompt:
    prompt = with_images(_prompt(row if template is None else template.fill(row), images), images.parts(row))
    if system is None:
        return prompt
    messages = _as_chat(prompt)
    if any(message["role"] in ("system", "developer") for message in messages):
        raise ValueError("it has a system message of its own, and --system gives another")
    return [{"role": "system", "content": as_text(system, "--system")}, *messages]


def with_images(prompt: Prompt, parts: list[dict[str, Any]]) -> Prompt:
    """Put images at the start of the last of the user's messages."""
    if not parts:
        return prompt
    chat = _as_chat(prompt)
    if (last := max((at for at, message in enumerate(chat) if message["role"] == "user"), default=None)) is None:
        raise ValueError("it has no user's message for --image to go in")
    content = chat[last].get("content") or ""
    content = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*chat[:last], {**chat[last], "content": [*parts, *content]}, *chat[last + 1 :]]


def _as_chat(prompt: Prompt) -> list[dict[str, Any]]:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


def _prompt(value: Any, images: RowImages) -> Prompt:
    if isinstance(value, dict):
        given = [value[key] for key in PROMPT_FIELDS if key in value]
        given = [item for item in given if item is not None] or given[:1]  # a table's export has nulls
        if len(given) != 1:
            hint = "" if given else "; --template makes a prompt of other fields"
            raise ValueError(f"expected one of `prompt` and `messages`, and found the keys {list(value)}{hint}")
        if given[0] and isinstance(given[0], str) and "prompt" not in value and given[0].startswith("["):
            raise ValueError("`messages` is text, and not a list: chats need a file of JSON")
        (value,) = given
    if not isinstance(value, str | list) or not value:
        raise ValueError(f"a prompt is a text or a list of messages, and not empty; found {value!r:.60}")
    if isinstance(value, str):
        return as_text(value, "the prompt")
    return [_message(message, f"item {index}", images) for index, message in enumerate(value)]


def _message(message: Any, place: str, images: RowImages) -> dict[str, Any]:
    if not _is_message(message):
        hint = "each line must be one prompt, and a message needs a `role`, and a `content` of text or images"
        raise ValueError(f"{place} is {message!r:.60}; {hint}")
    if message["role"] not in _ROLES:
        raise ValueError(f"{place} has the role {message['role']!r}; the roles are {', '.join(_ROLES)}")
    if not isinstance(content := message.get("content"), list):
        as_text(content or "", place)
        return dict(message)
    parts = [
        images.found(part) if is_image(part) else {**part, "text": as_text(part["text"], place)} for part in content
    ]
    return {**message, "content": parts}


def _is_message(message: Any) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    if isinstance(content := message.get("content"), list):
        return bool(content) and all(map(_is_part, content))
    return isinstance(content, str) or (content is None and bool(message.get("tool_calls")))


def _is_part(part: Any) -> bool:
    return is_image(part) or (isinstance(part, dict) and isinstance(part.get("text"), str))
