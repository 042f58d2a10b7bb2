"""Numbers that are written as strings, and `Decimal`, which may be either."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from enforcer.languages.schema.read.document import DECIMAL
from enforcer.languages.schema.read.pydantic_types.keywords import BOUNDS, Core, Schema, later, matching, within

_PRECISION = 27  # Python's decimals divide to 28 digits
WHOLE = "(?:0|[1-9][0-9]{0,23})"
UNSIGNED = rf"{WHOLE}(?:\.[0-9]{{1,24}})?"
REAL = f"{UNSIGNED}(?:[eE][+-]?[0-9]{{1,2}})?"


def number_above(bound: Any, or_equal: bool) -> str:
    """A lookahead for a number that has no exponent, leading zero or negative zero."""
    number = Decimal(str(bound))
    if number.is_infinite():
        return "(?=.)" if number < 0 else "(?!.)"
    if number < 0:
        return f"(?!-{number_above(number.copy_abs(), not or_equal)})"
    whole, _, part = f"{number.copy_abs():f}".partition(".")
    part = part.rstrip("0")
    options = [f"[0-9]{{{len(whole) + 1}}}", rf"{whole}\.{part}0*[1-9]"]
    options += [f"(?=[0-9]{{{len(whole)}}}){start}" for start in later(whole)]
    options += [rf"{whole}\.{start}" for start in later(part)]
    if or_equal:
        options.append(rf"{whole}\.{part}" if part else whole)
    return f"(?={'|'.join(options)})"


def number_text(limits: Mapping[str, Any], unsigned: str) -> Schema:
    return matching(f"(?!-[0.]*$){within(limits, number_above)}-?(?:{unsigned})")


def _digit_splits(limits: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The ways to spend a Decimal's digits, as the most before the point and the most after it."""
    digits, places = limits.get("max_digits"), limits.get("decimal_places")
    if digits is None:
        return [] if places is None else [(24, places)]
    if places is None:
        return [(digits - after, after) for after in range(digits + 1)]
    return [(max(digits - places, 0), min(places, digits))]


def _digits_as_number(whole: int, places: int) -> Schema:
    schema: Schema = {"multipleOf": Decimal(1).scaleb(-places)}
    schema |= {"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}
    # pydantic counts a bare zero as one whole digit.
    return schema if whole else {**schema, "not": {"const": 0}}


def _digits_as_text(whole: int, places: int) -> str:
    part = rf"\.[0-9]{{1,{places}}}" if places else ""
    return f"(?:0|[1-9][0-9]{{0,{whole - 1}}})(?:{part}|)" if whole else f"(?![0.]*$)0{part}"


def _inward(bound: Decimal, name: str) -> int | float:
    """A bound as JSON data, moved into the range if a double cannot hold it."""
    if bound == bound.to_integral_value():
        return int(bound)
    printed, is_lower = Decimal(str(float(bound))), name.startswith("g")
    if printed != bound and (printed < bound) == is_lower:
        return math.nextafter(float(bound), math.inf if is_lower else -math.inf)
    return float(bound)


def decimal_schema(core: Core) -> Schema:
    bounds = {name: Decimal(str(core[name])) for name in BOUNDS if core.get(name) is not None}
    number: Schema = {"type": "number", DECIMAL: True}
    number |= {BOUNDS[name]: _inward(bound, name) for name, bound in bounds.items() if bound.is_finite()}
    splits = _digit_splits(core)
    if splits:
        number["anyOf"] = [_digits_as_number(*split) for split in splits]
    if core.get("multiple_of") is not None:
        step = Decimal(str(core["multiple_of"])).normalize()
        places = max(-int(step.as_tuple().exponent), 0)
        whole = max(min(_PRECISION - places, 24), 0)
        number["allOf"] = [{"multipleOf": step, "exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}]
        if step != Decimal(1).scaleb(-places):
            return number
        splits = [(min(before, whole), min(after, places)) for before, after in splits or [(whole, places)]]
    if splits or bounds:
        spelled = number_text(core, "|".join(_digits_as_text(*split) for split in splits) or UNSIGNED)
    else:
        spelled = matching(f"-?{REAL}")
    return {"anyOf": [number, {**spelled, DECIMAL: True}]}
