"""Turns a request's messages or prompt into tokens."""

import functools
import json
from typing import Any

import jinja2

import enforcer
from enforcer.hosting import described, show_calls
from enforcer_server._backend import Backend
from enforcer_server._errors import ApiError
from enforcer_server._messages import Message
from enforcer_server._requests import ChatRequest, CompletionRequest


class ChatPrompt:
    def __init__(
        self,
        backend: Backend,
        request: ChatRequest,
        tools: list[dict[str, Any]],
        tool_style: str | enforcer.ToolStyle,
        shown: enforcer.Constraint | None,
    ) -> None:
        self._backend, self._param = backend, request.prompt_field
        self._variables = request.chat_template_kwargs.model_dump(exclude_none=True)
        self._tools = tools if tools and request.tool_choice != "none" else None
        render = functools.partial(backend.render, tools=self._tools, add_generation_prompt=True, **self._variables)
        messages: list[Any] = [*map(_for_template, request.messages)]
        self._messages = show_calls(described(messages, shown) if shown else messages, render, style=tool_style)
        self._text = self._render(tools=self._tools)
        if self._tools and self._text == self._without_tools():
            self._list_tools(self._tools)
            self._text = self._render(tools=self._tools)
        # The template writes the special tokens itself.
        self.tokens = backend.encode(self._text, add_special=False)

    def opens_reasoning(self, style: str | tuple[str, str]) -> bool:
        """Whether the template has begun the reply with a block that it leaves open."""
        history = self._render(tools=self._tools, add_generation_prompt=False)
        pairs = enumerate(zip(history, self._text, strict=False))
        opening = self._text[next((index for index, (old, new) in pairs if old != new), len(history)) :]
        # The stream knows the style's markers: ask it where a word would go.
        stream = enforcer.TextStream(self._backend.vocabulary, reasoning=style)
        tokens = self._backend.encode(opening + "word", add_special=False)
        tokens = [token for token in tokens if token not in self._backend.vocabulary.eos_token_ids]
        pieces = [piece for token in tokens for piece in stream.push(token)] + stream.finish()
        return bool(pieces) and pieces[-1].channel == "reasoning"

    def _without_tools(self) -> str | None:
        try:
            return self._render(tools=None)
        except ApiError:  # a template that is only for tools may insist on them
            return None

    def _list_tools(self, tools: list[dict[str, Any]]) -> None:
        """For a template that has no place for tools."""
        lines = [json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools]
        listing = "\n".join(["You can call these tools:", *lines])
        first = self._messages[0]
        first["content"] = "\n\n".join(
            [first["content"], listing] if first["role"] == "system" else [listing, first["content"]]
        )

    def _render(self, *, tools: list[dict[str, Any]] | None, add_generation_prompt: bool = True) -> str:
        try:
            return self._backend.render(
                self._messages, tools=tools, add_generation_prompt=add_generation_prompt, **self._variables
            )
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise ApiError(f"the chat template cannot be applied: {error}", param=self._param) from None


def _for_template(message: Message) -> dict[str, Any]:
    fields = message.model_dump(exclude_none=True, exclude={"refusal"})
    if not message.tool_calls:
        fields.pop("tool_calls", None)  # some templates ask only whether the key is there
    role = "system" if message.role == "developer" else message.role
    return {
        **fields,
        "role": role,
        "content": "\n".join(part.text for part in message.content) or message.refusal or "",
    }


def completion_tokens(backend: Backend, request: CompletionRequest, shown: enforcer.Constraint | None) -> list[int]:
    """A text gets the account of `shown`. Token ids stay as they are."""
    prompt = request.prompt
    if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str | list):
        prompt = prompt[0]
    if isinstance(prompt, str):
        return backend.encode(described(prompt, shown) if shown else prompt, add_special=True)
    if not all(type(token) is int and 0 <= token < len(backend.vocabulary) for token in prompt):
        raise ApiError(
            f"prompt must be one text, or one list of token ids below {len(backend.vocabulary)}", param="prompt"
        )
    return prompt
