"""A conversation, as clients send it back."""

import contextlib
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AliasChoices, AliasPath, BeforeValidator, Field

from enforcer_server._fields import Echoed, read_json


def _as_parts(value: Any) -> Any:
    return [{"type": "text", "text": value}] if isinstance(value, str) else value


def _as_object(arguments: Any) -> Any:
    """Read a past call's arguments as the object that templates want. Any other value becomes one argument."""
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            arguments = read_json(arguments.strip() or "{}")
    return arguments if isinstance(arguments, dict) else {} if arguments is None else {"arguments": arguments}


class TextPart(Echoed):
    type: Literal["text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal"]
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))


class ImagePart(Echoed):
    type: Literal["image_url", "input_image"]
    url: str = Field("", validation_alias=AliasChoices(AliasPath("image_url", "url"), "image_url"))
    place: str = ""  # in the request, for errors; `place_images` sets it


def _read_part(part: Any) -> TextPart | ImagePart:
    if isinstance(part, TextPart | ImagePart):
        return part
    is_image = isinstance(part, dict) and part.get("type") in ("image_url", "input_image")
    return (ImagePart if is_image else TextPart).model_validate(part)


def place_images(parts: Sequence[TextPart | ImagePart], place: str) -> None:
    for index, part in enumerate(parts):
        if isinstance(part, ImagePart):
            part.place = f"{place}.{index}"


Texts = Annotated[list[TextPart], BeforeValidator(_as_parts)]
Parts = Annotated[list[Annotated[TextPart | ImagePart, BeforeValidator(_read_part)]], BeforeValidator(_as_parts)]
Arguments = Annotated[dict[str, Any], BeforeValidator(_as_object)]


class CalledFunction(Echoed):
    name: str
    arguments: Arguments = {}


class PastCall(Echoed):
    id: str = ""
    type: Literal["function"] = "function"
    function: CalledFunction

    @pydantic.model_validator(mode="before")
    @classmethod
    def _custom_as_function(cls, data: Any) -> Any:
        match data:
            case {"type": "custom", "custom": {"name": name} as custom}:
                function = {"name": name, "arguments": {"input": custom.get("input") or ""}}
                return {**data, "type": "function", "function": function}
        return data


class Message(Echoed):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Parts = []
    refusal: str | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None
    audio: None = None
    function_call: None = None

    @property
    def texts(self) -> list[str]:
        return [part.text for part in self.content if isinstance(part, TextPart)]

    @property
    def images(self) -> list[ImagePart]:
        return [part for part in self.content if isinstance(part, ImagePart)]
