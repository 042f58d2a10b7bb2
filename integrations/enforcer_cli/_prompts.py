"""Turns a row of a file, or the one prompt, into what the model is given."""

from typing import Any

from enforcer_cli._template import Template

Prompt = str | list[dict[str, Any]]

# Chat templates write any other role out as it is, or drop its message, and say nothing.
_ROLES = ("system", "developer", "user", "assistant", "tool")


def read_prompt(row: Any, template: Template | None, system: str | None) -> Prompt:
    prompt = _prompt(row if template is None else template.fill(row))
    if system is None:
        return prompt
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if any(message["role"] in ("system", "developer") for message in messages):
        raise ValueError("it has a system message of its own, and --system gives another")
    return [{"role": "system", "content": system}, *messages]


def _prompt(value: Any) -> Prompt:
    if isinstance(value, dict):
        given = [value[key] for key in ("prompt", "messages") if key in value]
        given = [item for item in given if item is not None] or given[:1]  # a table's export has nulls
        if len(given) != 1:
            hint = "" if given else "; --template makes a prompt of other fields"
            raise ValueError(f"expected one of `prompt` and `messages`, and found the keys {list(value)}{hint}")
        (value,) = given
    if not isinstance(value, str | list) or not value:
        raise ValueError(f"a prompt is a text or a list of messages, and not empty; found {value!r:.60}")
    for index, message in enumerate(value if isinstance(value, list) else ()):
        if not _is_message(message):
            hint = "each line must be one prompt, and a message"
            raise ValueError(f"item {index} is {message!r:.60}; {hint} needs a `role` and a `content` that are text")
        if message["role"] not in _ROLES:
            raise ValueError(f"item {index} has the role {message['role']!r}; the roles are {', '.join(_ROLES)}")
    return value


def _is_message(message: Any) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    content = message.get("content")
    return isinstance(content, str) or (content is None and bool(message.get("tool_calls")))
