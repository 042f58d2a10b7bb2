"""The forms in which users hand over a schema."""

import json
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from enforcer.engine.errors import ConstraintError
from enforcer.languages.schema.read.values import EXACT_JSON

LONGEST_SCHEMA = 16 << 20
_MOST_DIGITS = 4300  # as many as Python converts between integers and text


def as_json_text(schema: Any, what: str = "the schema") -> str:
    try:
        if isinstance(schema, bytes):
            schema = schema.decode(json.detect_encoding(schema))
        text = schema.removeprefix("\ufeff") if isinstance(schema, str) else _ENCODER.encode(schema)
    except RecursionError:
        raise ConstraintError(f"{what} is nested too deeply, or contains itself") from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"{what} is not JSON: {error}") from None
    if len(text) > LONGEST_SCHEMA:
        raise ConstraintError(f"{what} has {len(text):,} characters, and the limit is {LONGEST_SCHEMA:,}")
    return text


def load_json(text: str, what: str = "the schema") -> Any:
    try:
        if text.startswith("{"):  # spares two searches for whitespace, which cost as much as a short schema
            data, end = EXACT_JSON.raw_decode(text)
            if end == len(text):
                return data
        return EXACT_JSON.decode(text)
    except json.JSONDecodeError as error:
        raise ConstraintError(f"{what} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, ArithmeticError):
        raise ConstraintError(f"{what} has a number that is too large to read") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Decimal) and value.is_finite():
        # Checked first: building an integer takes time that grows with the square of its digits.
        if value and value.adjusted() >= _MOST_DIGITS:
            raise ValueError(f"it holds {value!r:.60}, which is too large")
        number = int(value) if value == value.to_integral_value() else float(value)
        if Decimal(str(number)) == value:
            return number
    raise TypeError(f"it holds {value!r:.60}")


_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=_plain)


def schema_of_type(source: Any, *, is_tool: bool = False) -> dict[str, Any]:
    wanted = "a schema must be a dict, a bool, JSON text or a type"
    if source is None or isinstance(source, list | tuple | int | float):
        raise ConstraintError(f"{wanted}, not {source!r:.60}")
    try:
        import pydantic
    except ImportError:
        raise ConstraintError(f"install pydantic to describe {source!r:.60} as a schema") from None
    from enforcer.languages.schema.read.pydantic_types.generator import ToolSchema, ValidatorSchema

    try:
        return pydantic.TypeAdapter(source).json_schema(schema_generator=ToolSchema if is_tool else ValidatorSchema)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError) as error:
        raise ConstraintError(f"pydantic cannot describe {source!r:.60}: {str(error).splitlines()[0]}") from error
