"""Reads the constraint that a request puts on its answer."""

import enforcer
from enforcer.hosting import read_constraint
from enforcer_server._errors import ApiError
from enforcer_server._requests import Request, StructuredOutputs


def answer_constraint(request: Request) -> enforcer.Constraint | None:
    """Return what `response_format` or `structured_outputs` asks of the content."""
    wanted = request.response_format
    if (wanted.type == "json_schema") != (wanted.json_schema is not None):
        raise ApiError("response_format must have json_schema if, and only if, it is its type", param="response_format")
    if request.structured_outputs is not None:
        if wanted.type != "text":
            raise ApiError(f"give {request.format_field} or structured_outputs, not both", param="structured_outputs")
        return _structured(request.structured_outputs)
    if wanted.json_schema is not None and wanted.json_schema.schema_ is not None:
        return read_constraint({"json": wanted.json_schema.schema_})
    return None if wanted.type == "text" else read_constraint({"json_object": True})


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
