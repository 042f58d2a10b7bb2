"""Reads a request's body. A field that is not declared is refused, since it might have changed the result."""

import re
from typing import Any, Self

import pydantic
import pydantic_core

from enforcer_server._errors import ApiError

# Unless a route declares them. They label a request, tune another service, or are hints.
_WITHOUT_EFFECT = {
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "reasoning",
    "reasoning_effort",
    "safety_identifier",
    "service_tier",
    "storage_routing",
    "store",
    "user",
    "verbosity",
}
# pydantic puts the type that it tried in an error's path.
_UNION_MEMBER = re.compile(r"str|dict\[str,any\]|literal\[.*")


def read_json(text: str | bytes) -> Any:
    """Parse JSON. Unlike `json`, this bounds nesting and refuses lone surrogates, which no tokenizer takes."""
    return pydantic_core.from_json(text, allow_inf_nan=False)


class Fields(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return {name: value for name, value in data.items() if value is not None} if isinstance(data, dict) else data


class Echoed(Fields):
    """Ignores unknown fields, since clients send a reply back with notes of their own on it, such as `parsed`."""

    model_config = pydantic.ConfigDict(extra="ignore")


class Body(Fields):
    metadata: Any = None  # a response repeats it

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            data = read_json(body)
        except ValueError as error:
            raise ApiError(f"the body is not valid JSON: {error}") from None
        if not isinstance(data, dict):
            raise ApiError("the body must be a JSON object")
        ignored = _WITHOUT_EFFECT.difference(cls.model_fields)
        try:
            return cls.model_validate({name: value for name, value in data.items() if name not in ignored})
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            param = ".".join(part for part in map(str, first["loc"]) if not _UNION_MEMBER.fullmatch(part))
            if first["type"] in ("extra_forbidden", "none_required"):
                raise ApiError(f"{param} is not supported", param=param, code="unsupported_parameter") from None
            message = first["msg"].removeprefix("Value error, ")
            raise ApiError(f"{param}: {message}", param=param, code="invalid_value") from None
