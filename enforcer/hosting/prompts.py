"""Tells a model, in its prompt, what the constraint asks for."""

from collections.abc import Mapping, Sequence
from typing import Any, overload

from enforcer.constraints.base import Constraint
from enforcer.constraints.json_schema import as_constraint
from enforcer.languages.styles import CallStyle


def in_model_style(constraint: Constraint, style: CallStyle) -> Constraint:
    """Give `style` to each `ToolCalls` that has none, at any depth. If there is none, return the same object."""
    return constraint.with_tool_style(style)


@overload
def described(prompt: str, constraint: object) -> str: ...
@overload
def described(prompt: Sequence[Mapping[str, Any]], constraint: object) -> list[Any]: ...
def described(prompt: str | Sequence[Mapping[str, Any]], constraint: object) -> str | list[Any]:
    r"""A copy of the prompt with `constraint.describe()` at the start of the text, or of the last user message.

    >>> from enforcer import Choice
    >>> described([{"role": "user", "content": "Is ice cold?"}], Choice(["yes", "no"]))
    [{'role': 'user', 'content': 'Answer with one of "yes", "no".\n\nIs ice cold?'}]
    """
    return opened_by(as_constraint(constraint).describe(), prompt)


@overload
def opened_by(description: str, prompt: str) -> str: ...
@overload
def opened_by(description: str, prompt: Sequence[Mapping[str, Any]]) -> list[Any]: ...
def opened_by(description: str, prompt: str | Sequence[Mapping[str, Any]]) -> str | list[Any]:
    """A copy of the prompt with some words at the start of the text, or of the last user message."""
    if isinstance(prompt, str):
        return f"{description}\n\n{prompt}"
    if not isinstance(prompt, Sequence) or not all(isinstance(message, Mapping) for message in prompt):
        raise TypeError("prompt must be a string or a list of chat messages")
    messages: list[Any] = list(prompt)
    roles = [message.get("role") for message in messages]
    if "user" not in roles:
        messages.insert(
            roles.index("assistant") if "assistant" in roles else len(roles), {"role": "user", "content": description}
        )
        return messages
    at = len(roles) - 1 - roles[::-1].index("user")
    messages[at] = {**messages[at], "content": _opened_by(description, messages[at].get("content"), at)}
    return messages


def _opened_by(description: str, content: Any, index: int) -> Any:
    if not content:
        return description
    if isinstance(content, str):
        return f"{description}\n\n{content}"
    if not isinstance(content, Sequence) or not all(isinstance(part, Mapping) for part in content):
        raise TypeError(f"the content of message {index} must be a string or a list of parts")
    # Within the first text, since some templates read only one, and want pictures to come before it.
    parts = list(content)
    for at, part in enumerate(parts):
        if isinstance(part.get("text"), str):
            parts[at] = {**part, "text": f"{description}\n\n{part['text']}"}
            return parts
    return [*parts, {"type": "text", "text": description}]
