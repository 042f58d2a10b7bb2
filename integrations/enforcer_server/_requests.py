"""The bodies of requests. A field that is not here is refused, since it might have changed the result."""

import re
from typing import Annotated, Any, Literal, Self

import pydantic
import pydantic_core
from pydantic import BeforeValidator, Field

from enforcer_server._errors import ApiError

# They label a request or tune another service's speed, and never change a reply.
_WITHOUT_EFFECT = {
    "metadata",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "user",
}
_UNION_MEMBER = re.compile(r"str|dict\[str,any\]")  # pydantic puts the type that it tried in an error's path


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_parts(value: Any) -> Any:
    return [{"type": "text", "text": value}] if isinstance(value, str) else value


class _Fields(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return {name: value for name, value in data.items() if value is not None} if isinstance(data, dict) else data


class _Echoed(_Fields):
    """Clients send a reply back with notes of their own on it, such as `parsed`."""

    model_config = pydantic.ConfigDict(extra="ignore")


class TextPart(_Echoed):
    type: Literal["text"]
    text: str


class CalledFunction(_Echoed):
    name: str
    arguments: pydantic.Json[dict[str, Any]]


class PastCall(_Echoed):
    id: str = ""
    type: Literal["function"] = "function"
    function: CalledFunction


class Message(_Echoed):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[TextPart], BeforeValidator(_as_parts)] = []
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None
    audio: None = None
    function_call: None = None


class NamedSchema(_Fields):
    name: str = ""
    description: str = ""
    strict: bool = True  # enforced either way
    schema_: dict[str, Any] | bool = Field(alias="schema")


class ResponseFormat(_Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StructuredOutputs(_Fields):
    json_: dict[str, Any] | str | None = Field(None, alias="json")
    json_object: bool = False
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    disable_any_whitespace: bool = False


class StreamOptions(_Fields):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False
    sentences: bool = False


class TemplateSwitches(_Fields):
    enable_thinking: bool | None = None
    thinking: bool | None = None


class Request(_Fields):
    """What the two routes share."""

    model: str | None = None
    max_tokens: int | None = Field(None, ge=1)
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=256)]], Field(max_length=16), BeforeValidator(_listed)
    ] = []
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    response_format: ResponseFormat = ResponseFormat(type="text")
    structured_outputs: StructuredOutputs | None = None
    n: Literal[1] = 1
    seed: int | None = None
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=-1)
    min_p: float = Field(0, ge=0, le=1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    repetition_penalty: float = Field(1, ge=0.01, le=100)
    logit_bias: dict[Annotated[int, Field(strict=False)], Annotated[float, Field(ge=-100, le=100)]] = {}

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            # Unlike `json`, this bounds nesting and refuses lone surrogates, which no tokenizer takes.
            data = pydantic_core.from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise ApiError(f"the body is not valid JSON: {error}") from None
        if not isinstance(data, dict):
            raise ApiError("the body must be a JSON object")
        try:
            return cls.model_validate({name: value for name, value in data.items() if name not in _WITHOUT_EFFECT})
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            param = ".".join(part for part in map(str, first["loc"]) if not _UNION_MEMBER.fullmatch(part))
            if first["type"] in ("extra_forbidden", "none_required"):
                raise ApiError(f"{param} is not supported", param=param, code="unsupported_parameter") from None
            raise ApiError(f"{param}: {first['msg']}", param=param, code="invalid_value") from None


class ChatRequest(Request):
    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    tools: list[dict[str, Any]] = []
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: TemplateSwitches = TemplateSwitches()
    modalities: list[Literal["text"]] = []
    store: Literal[False] = False


class CompletionRequest(Request):
    prompt: str | list[Any]
    logprobs: int | None = Field(None, ge=0, le=20)
    best_of: Literal[1] = 1
    echo: Literal[False] = False
    suffix: Literal[""] = ""
