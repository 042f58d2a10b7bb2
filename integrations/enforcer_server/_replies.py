"""The JSON of the server's replies. OpenAI's clients define all but that of /v1/classify."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

from pydantic import JsonValue

Usage = dict[str, int | dict[str, int]]


class ErrorFields(TypedDict):
    message: str
    type: str
    param: str | None
    code: str | None


class Failure(TypedDict):
    error: ErrorFields


class TokenLogprob(TypedDict):
    token: str
    bytes: list[int]
    logprob: float
    top_logprobs: NotRequired[list["TokenLogprob"]]


class ChatLogprobs(TypedDict):
    content: list[TokenLogprob]
    refusal: None


class CompletionLogprobs(TypedDict):
    tokens: list[str]
    token_logprobs: list[float]
    top_logprobs: list[dict[str, float]]
    text_offset: list[int]


class CallFields(TypedDict, total=False):
    index: int
    id: str
    type: str
    function: dict[str, str]
    custom: dict[str, str]


class ChatMessage(TypedDict, total=False):
    role: str
    content: str | None
    reasoning_content: str | None
    tool_calls: list[CallFields]


class Choice(TypedDict, total=False):
    index: int
    message: ChatMessage
    delta: ChatMessage
    text: str
    logprobs: ChatLogprobs | CompletionLogprobs | None
    finish_reason: str | None


class Completion(TypedDict):
    """A reply to a chat or a prompt, or one chunk of it."""

    id: str
    created: int
    model: str
    object: str
    choices: list[Choice]
    usage: NotRequired[Usage | None]


class ContentPart(TypedDict):
    type: str
    text: str
    annotations: NotRequired[list[JsonValue]]
    logprobs: NotRequired[list[TokenLogprob]]


class OutputItem(TypedDict, total=False):
    id: str
    type: str
    call_id: str
    name: str
    namespace: str
    status: str
    arguments: str
    input: str
    role: str
    summary: list[ContentPart]
    content: list[ContentPart]


class ModelResponse(TypedDict, total=False):
    """A reply to /v1/responses. From `instructions` to `store`, it repeats the request."""

    id: str
    object: str
    created_at: int
    model: str
    instructions: str | None
    max_output_tokens: int | None
    metadata: JsonValue
    parallel_tool_calls: bool
    temperature: float
    tool_choice: str | Mapping[str, JsonValue]
    tools: Sequence[Mapping[str, JsonValue]]
    top_p: float
    text: dict[str, Mapping[str, JsonValue]]
    store: bool
    error: dict[str, str] | None
    incomplete_details: dict[str, str] | None
    usage: Usage | None
    status: str
    output: list[OutputItem]
    completed_at: int


class ResponseEvent(TypedDict, total=False):
    """An event in the stream of /v1/responses. Its `type` says which other fields it has."""

    type: str
    sequence_number: int
    response: ModelResponse
    item_id: str
    output_index: int
    content_index: int
    item: OutputItem
    part: ContentPart
    delta: str
    text: str
    arguments: str
    input: str
    name: str
    logprobs: list[TokenLogprob]
    message: str
    param: str | None
    code: str | None
    error: ErrorFields


class Label(TypedDict):
    index: int
    label: str
    probabilities: dict[str, float]


class Classification(TypedDict):
    object: str
    model: str
    data: list[Label]
    usage: dict[str, int]


Reply = Completion | ModelResponse | Classification
