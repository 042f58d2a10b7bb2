"""Reads the constraint that a request puts on its answer."""

import numpy as np

import enforcer
from enforcer.hosting import Follower, read_constraint
from enforcer_server._errors import ApiError
from enforcer_server._requests import ChatRequest, Request, StructuredOutputs

_WHITESPACE = (b" ", b"\t", b"\r", b"\n")


def answer_constraint(request: Request) -> enforcer.Constraint | None:
    """What `response_format` or `structured_outputs` asks of the content."""
    wanted = request.response_format
    if (wanted.type == "json_schema") != (wanted.json_schema is not None):
        raise ApiError("response_format must have json_schema if, and only if, it is its type", param="response_format")
    if request.structured_outputs is not None:
        if wanted.type != "text":
            raise ApiError(f"give {request.format_field} or structured_outputs, not both", param="structured_outputs")
        return _structured(request.structured_outputs)
    if wanted.json_schema is not None and wanted.json_schema.schema_ is not None:
        return enforcer.JsonSchema(wanted.json_schema.schema_)
    return None if wanted.type == "text" else read_constraint({"json_object": True})


def check_apart_from_layout(request: ChatRequest, answer: enforcer.CompiledConstraint) -> None:
    """After a reasoning block, an answer would lose the whitespace that opens it, and be valid no more."""
    fields = request.structured_outputs
    if fields is not None and fields.choice is not None:
        is_at_risk = any(choice.encode().startswith(_WHITESPACE) for choice in fields.choice)
    else:
        # `Reasoning` keeps a pattern from opening with whitespace, unless it must.
        first = np.flatnonzero(Follower(answer).allowed())
        openings = (answer.vocabulary.token_bytes(token) or b"" for token in first.tolist())
        is_at_risk = all(opening.startswith(_WHITESPACE) for opening in openings)
    if is_at_risk:
        message = "the answer cannot open with whitespace, which is layout after this model's reasoning"
        raise ApiError(message, param="structured_outputs")


def _structured(fields: StructuredOutputs) -> enforcer.Constraint:
    try:
        return read_constraint(
            {**vars(fields), "json": fields.json_},
            whitespace="compact" if fields.disable_any_whitespace else "flexible",
        )
    except enforcer.ConstraintError:
        raise
    except ValueError as error:
        raise ApiError(f"structured_outputs: {error}", param="structured_outputs") from None
