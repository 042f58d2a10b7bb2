"""Renders made-up calls through a chat template."""

import datetime
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from enforcer.engine.errors import ConstraintError
from enforcer.engine.vocabulary.contents import RenderChat
from enforcer.languages.styles import ToolCall
from enforcer.languages.tools.chat_templates import render_chat

# Words that no template has of its own, so that each can be found in a rendering. Keys are in sorted order.
NAMES = ("zqalpha", "zqbeta", "zqgamma")
KEYS = ("zqkeya", "zqkeyb")
WORDS = ("zqworda", "zqwordb")
IDS = ("zqCallIda", "zqCallIdb", "zqCallIdc")  # Mistral's templates insist on nine letters or digits
_QUESTION, _ANSWER = "zqquestion", "zqanswer"

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_A_DAY = datetime.datetime(2025, 1, 1)


class Manner(NamedTuple):
    """How a template wants an assistant's message."""

    fields: Mapping[str, Any]  # beside the calls
    arguments_as_text: bool


def manners() -> Iterator[Manner]:
    """Yield each way in which a template may want an assistant's message, the usual one first."""
    for fields in ({"content": ""}, {"content": None}, {"content": "", "reasoning_content": ""}):
        yield Manner(fields, arguments_as_text=False)
        yield Manner(fields, arguments_as_text=True)


class Prober:
    """Renders probes, and gives the part of each rendering that follows the user's question."""

    def __init__(self, template: str | RenderChat, tokens: Mapping[str, str], manner: Manner) -> None:
        self._template, self._tokens, self._manner = template, tokens, manner
        self.eos_token = tokens.get("eos_token")

    def prompt(self) -> str:
        return self._render([], [ToolCall(NAMES[0], {KEYS[0]: WORDS[0]})], add_generation_prompt=True)

    def plain_reply(self) -> tuple[str, str]:
        """What comes before the words of a reply that makes no call, and what comes after them."""
        message = {**self._manner.fields, "role": "assistant", "content": _ANSWER}
        head, found, tail = self._render([message], [ToolCall(NAMES[0], {KEYS[0]: WORDS[0]})]).partition(_ANSWER)
        if not found:
            raise ConstraintError("it does not show a plain reply")
        return head, tail

    def turn(self, calls: Sequence[ToolCall]) -> str:
        encode = json.dumps if self._manner.arguments_as_text else dict
        made = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": encode(arguments)}}
            for id_, (name, arguments) in zip(IDS, calls, strict=False)
        ]
        return self._render([{**self._manner.fields, "role": "assistant", "tool_calls": made}], calls)

    def one_call(self, arguments: dict[str, Any]) -> str:
        return self.turn([ToolCall(NAMES[0], arguments)])

    def _render(self, replies: list[dict[str, Any]], calls: Sequence[ToolCall], **variables: Any) -> str:
        messages = [{"role": "user", "content": _QUESTION}, *replies]
        variables |= {**self._tokens, "tools": tools_for(calls), "strftime_now": _A_DAY.strftime}
        template = self._template
        try:
            text = render_chat(template, messages, **variables) if isinstance(template, str) else template(messages)
        except ValueError as error:
            raise ConstraintError(f"it fails on a probe: {error}") from None
        return text.rpartition(_QUESTION)[2]


def tools_for(calls: Sequence[ToolCall]) -> list[dict[str, Any]]:
    """A definition of each tool that is called, which fits its arguments."""
    return [
        {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": _schema(arguments)}}
        for name, arguments in calls
    ]


def _schema(value: Any) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": _TYPES.get(type(value), "null"), "description": "A value."}
    if isinstance(value, dict):
        properties = {key: _schema(member) for key, member in value.items()}
        schema |= {"properties": properties, "required": [*value], "additionalProperties": False}
    elif isinstance(value, list):
        schema["items"] = _schema(value[0] if value else "")
    return schema
