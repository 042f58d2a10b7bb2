"""The body of a request to /v1/responses, and the chat that it stands for."""

import functools
from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic import BeforeValidator, Field

from enforcer_server._errors import ApiError
from enforcer_server._fields import Echoed, Fields
from enforcer_server._messages import Arguments, CalledFunction, Message, Parts, PastCall, Texts, place_images
from enforcer_server._namespaces import Namespaces, full_name
from enforcer_server._replies import ModelResponse
from enforcer_server._requests import ChatOptions, ChatRequest, NamedSchema, ResponseFormat

_NOTHING_IS_STORED = "this server stores nothing, so send the whole conversation as `input`"


class InputMessage(Echoed):
    role: Literal["system", "developer", "user", "assistant"]
    content: Parts = []


class PastReasoning(Echoed):
    content: Texts = []
    summary: Texts = []


class CallItem(Echoed):
    call_id: str = ""
    name: str
    namespace: str | None = None


class FunctionCallItem(CallItem):
    arguments: Arguments = {}


class CustomCallItem(CallItem):
    input: str = ""

    @property
    def arguments(self) -> dict[str, Any]:
        return {"input": self.input}


class CallOutputItem(Echoed):
    call_id: str = ""
    output: Parts = []


def _as_items(value: Any) -> Any:
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


Item = InputMessage | PastReasoning | FunctionCallItem | CustomCallItem | CallOutputItem

_ITEMS: dict[str, type[Item]] = {
    "message": InputMessage,
    "reasoning": PastReasoning,
    "function_call": FunctionCallItem,
    "custom_tool_call": CustomCallItem,
    "function_call_output": CallOutputItem,
    "custom_tool_call_output": CallOutputItem,
}


def _read_item(item: Any) -> Item:
    if not isinstance(item, dict):
        raise ValueError("an item must be an object")
    kind = str(item.get("type") or ("item_reference" if item.keys() == {"id"} else "message"))
    if kind == "item_reference":
        raise ValueError(f"an item cannot be given by its id: {_NOTHING_IS_STORED}")
    if kind not in _ITEMS:
        raise ValueError(f"an item of type {kind!r} is not supported, only {', '.join(_ITEMS)}")
    return _ITEMS[kind].model_validate(item)


class TextFormat(NamedSchema):
    type: Literal["text", "json_object", "json_schema"] = "text"


class TextOptions(Fields):
    format: TextFormat = TextFormat()
    verbosity: str | None = None


class _AsChat(ChatRequest):
    prompt_field: ClassVar[str] = "input"
    format_field: ClassVar[str] = "text.format"


class ResponsesRequest(ChatOptions):
    input: Annotated[list[Annotated[Item, BeforeValidator(_read_item)]], BeforeValidator(_as_items)] = []
    instructions: str | None = None
    max_output_tokens: int | None = Field(None, ge=1)
    text: TextOptions = TextOptions()
    include: list[str] = []
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] = "auto"
    background: Literal[False] = False
    max_tool_calls: int | None = None  # of built-in tools, and there are none
    truncation: Literal["auto", "disabled"] = "disabled"  # a prompt that is too long is refused either way

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_what_is_stored(cls, data: Any) -> Any:
        for name in ("previous_response_id", "conversation", "prompt"):
            if data.get(name) is not None:
                message = f"{name} is not supported: {_NOTHING_IS_STORED}"
                raise ApiError(message, param=name, code="unsupported_parameter")
        return data

    @functools.cached_property
    def namespaces(self) -> Namespaces:
        return Namespaces(self.tools)

    def as_chat(self) -> ChatRequest:
        if not self.input and self.instructions is None:
            raise ApiError("input is missing or empty", param="input")
        wanted = self.text.format
        if wanted.type != "json_schema" and wanted.schema_ is not None:
            raise ApiError("text.format has a schema, so its type must be json_schema", param="text.format")
        fields: dict[str, Any] = {name: getattr(self, name) for name in ChatOptions.model_fields} | {
            "messages": self._messages(),
            "tools": [_nested(tool, param) for param, tool in self.namespaces.tools.items()],
            "tool_choice": self.namespaces.choice(self.tool_choice),
            "max_tokens": self.max_output_tokens,
            "logprobs": "message.output_text.logprobs" in self.include or self.top_logprobs > 0,
            "response_format": ResponseFormat(
                type=wanted.type, json_schema=wanted if wanted.type == "json_schema" else None
            ),
        }
        return _AsChat(**fields)

    def settings(self) -> ModelResponse:
        """Return the fields that a response repeats."""
        wanted = self.text.format.model_dump(by_alias=True, exclude_unset=True) | {"type": self.text.format.type}
        if wanted["type"] == "json_schema":
            wanted = {"name": "", "schema": {"type": "object"}, **wanted}
        return {
            "instructions": self.instructions,
            "max_output_tokens": self.max_output_tokens,
            "metadata": self.metadata,
            "parallel_tool_calls": self.parallel_tool_calls,
            "temperature": self.temperature,
            "tool_choice": self.tool_choice,
            "tools": self.tools,
            "top_p": self.top_p,
            "text": {"format": wanted},
            "store": False,
        }

    def _messages(self) -> list[Message]:
        """Join the items into messages. An assistant's turn is its reasoning, text and calls, in that order."""
        system = {"role": "system", "content": self.instructions}
        messages = [Message.model_validate(system)] if self.instructions else []

        def turn(*, is_fresh: bool) -> Message:
            """Return the assistant's message to add to. A fresh one may have reasoning, but no more."""
            last = messages[-1] if messages else None
            if not last or last.role != "assistant" or (is_fresh and (last.content or last.tool_calls)):
                messages.append(Message(role="assistant"))
            return messages[-1]

        for index, item in enumerate(self.input):
            if isinstance(item, InputMessage):
                place_images(item.content, f"input.{index}.content")
            if isinstance(item, PastReasoning):
                if text := "\n".join(part.text for part in item.content or item.summary):
                    message = turn(is_fresh=True)
                    message.reasoning_content = "\n".join(filter(None, [message.reasoning_content, text]))
            elif isinstance(item, FunctionCallItem | CustomCallItem):
                function = CalledFunction(name=full_name(item.namespace, item.name), arguments=item.arguments)
                message = turn(is_fresh=False)
                message.tool_calls = message.tool_calls or []
                message.tool_calls.append(PastCall(id=item.call_id, function=function))
            elif isinstance(item, CallOutputItem):
                place_images(item.output, f"input.{index}.output")
                messages.append(Message(role="tool", tool_call_id=item.call_id, content=item.output))
            elif item.role == "assistant":
                # Text after a call joins it, since templates want its result to come next.
                message = turn(is_fresh=not (messages and messages[-1].tool_calls))
                message.content = [*message.content, *item.content]
            else:
                messages.append(Message(role=item.role, content=item.content))
        return messages or [Message(role="user")]


def _nested(tool: dict[str, Any], param: str) -> dict[str, Any]:
    """Nest a tool's fields under `function`, as chat templates expect."""
    if tool.get("type") == "custom":
        return tool
    if tool.get("type") != "function":
        message = f"{param}: a tool of type {tool.get('type')!r} is not supported, only function, custom and namespace"
        raise ApiError(message, param=param, code="unsupported_parameter")
    if "function" in tool:
        return tool
    unseen = ("type", "strict")
    return {"type": "function", "function": {k: v for k, v in tool.items() if k not in unseen and v is not None}}
