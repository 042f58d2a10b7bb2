"""The bodies of requests for a chat or a completion, and the fields that they share with /v1/responses."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from enforcer_server._fields import Body, Fields
from enforcer_server._messages import Message, place_images


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class NamedSchema(Fields):
    name: str = ""
    description: str = ""
    strict: bool = True  # enforced either way
    schema_: dict[str, Any] | bool | None = Field(default=None, alias="schema")


class ResponseFormat(Fields):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StructuredOutputs(Fields):
    json_: dict[str, Any] | str | None = Field(None, alias="json")
    json_object: bool = False
    regex: str | None = None
    choice: list[str] | None = None
    grammar: str | None = None
    disable_any_whitespace: bool = False


class StreamOptions(Fields):
    include_usage: bool = False
    include_obfuscation: bool = False  # chunks are not padded either way
    sentences: bool = False


class TemplateSwitches(Fields):
    enable_thinking: bool | None = None
    thinking: bool | None = None


class Options(Body):
    """The fields that all generating routes share."""

    model: str | None = None
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=256)]], Field(max_length=16), BeforeValidator(_listed)
    ] = []
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    structured_outputs: StructuredOutputs | None = None
    seed: int | None = None
    temperature: float = Field(1, ge=0, le=2)
    top_p: float = Field(1, ge=0, le=1)
    top_k: int = Field(0, ge=-1)
    min_p: float = Field(0, ge=0, le=1)
    presence_penalty: float = Field(0, ge=-2, le=2)
    frequency_penalty: float = Field(0, ge=-2, le=2)
    repetition_penalty: float = Field(1, ge=0.01, le=100)
    logit_bias: dict[Annotated[int, Field(strict=False)], Annotated[float, Field(ge=-100, le=100)]] = {}


class ChatOptions(Options):
    """The fields that chats and responses share."""

    top_logprobs: int = Field(0, ge=0, le=20)
    tools: list[dict[str, Any]] = []
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: TemplateSwitches = TemplateSwitches()
    reasoning_effort: str | None = None
    reasoning: dict[str, Any] = {}

    @property
    def may_think(self) -> bool:
        """Whether the model may reason. Any effort but "none" is only a hint."""
        return "none" not in (self.reasoning_effort, self.reasoning.get("effort"))


class Request(Options):
    """The fields that chats and completions share."""

    # Their names on the route that was called, for errors.
    prompt_field: ClassVar[str]
    format_field: ClassVar[str] = "response_format"

    max_tokens: int | None = Field(None, ge=1)
    response_format: ResponseFormat = ResponseFormat(type="text")
    n: int = Field(1, ge=1, le=128)

    @property
    def alternatives(self) -> int | None:
        """The number of alternatives to list for each token, or None for no logprobs."""
        return None

    @property
    def choices(self) -> int:
        """The number of choices in the reply."""
        return self.n

    @property
    def wants_sentences(self) -> bool:
        """Whether each chunk is whole sentences."""
        return self.stream and self.stream_options.sentences


class ChatRequest(Request, ChatOptions):
    prompt_field: ClassVar[str] = "messages"

    messages: list[Message] = Field(min_length=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    modalities: list[Literal["text"]] = []

    @model_validator(mode="after")
    def _place_images(self) -> Self:
        if self.prompt_field == "messages":  # a response's images keep their places in its input
            for index, message in enumerate(self.messages):
                place_images(message.content, f"messages.{index}.content")
        return self

    @property
    def alternatives(self) -> int | None:
        return self.top_logprobs if self.logprobs else None


class CompletionRequest(Request):
    prompt_field: ClassVar[str] = "prompt"

    prompt: str | list[Any]
    logprobs: int | None = Field(None, ge=0, le=20)
    best_of: Literal[1] = 1
    echo: Literal[False] = False
    suffix: Literal[""] = ""

    @property
    def alternatives(self) -> int | None:
        return self.logprobs

    @property
    def prompts(self) -> list[Any]:
        """The prompts, each of which is meant to be a text or a list of token ids."""
        is_many = isinstance(self.prompt, list) and any(isinstance(item, str | list) for item in self.prompt)
        return list(self.prompt) if is_many else [self.prompt]

    @property
    def choices(self) -> int:
        return self.n * len(self.prompts)


class ClassifyRequest(Body):
    model: str | None = None
    input: Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)]
    labels: list[str] | dict[str, str | None]
    question: str | None = None
