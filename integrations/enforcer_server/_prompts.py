"""Turns a request's messages or prompts into what the model reads."""

from collections.abc import Iterator
from typing import Any

import jinja2

import enforcer
from enforcer import generation
from enforcer.generation import Model
from enforcer_server._errors import ApiError
from enforcer_server._messages import Message
from enforcer_server._requests import ChatRequest, CompletionRequest, TemplateSwitches

_CHARACTERS_A_TOKEN = 8  # more than in nearly any text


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
    switches = {} if request.may_think else dict.fromkeys(TemplateSwitches.model_fields, False)
    try:
        return generation.chat_text(
            model,
            [*map(_for_template, request.messages)],
            shown=shown,
            tools=tools if request.tool_choice != "none" else None,
            style=style,
            teaches=style if teaches and tools and request.tool_choice != "none" else None,
            **request.chat_template_kwargs.model_dump(exclude_none=True) | switches,
        )
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        raise ApiError(f"the chat template cannot be applied: {error}", param=request.prompt_field) from None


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
        yield from (part.text.strip() for part in message.content)
    for call in message.tool_calls or ():
        yield from (call.function.name, *call.function.arguments)
        yield from (value for value in call.function.arguments.values() if isinstance(value, str))


def _for_template(message: Message) -> dict[str, Any]:
    fields = message.model_dump(exclude_none=True, exclude={"refusal"})
    if not message.tool_calls:
        fields.pop("tool_calls", None)  # some templates ask only whether the key is there
    role = "system" if message.role == "developer" else message.role
    content = "\n".join(part.text for part in message.content) or message.refusal or ""
    return {**fields, "role": role, "content": content}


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
