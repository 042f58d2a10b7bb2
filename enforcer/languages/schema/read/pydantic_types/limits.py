"""Limits that pydantic checks in Python, around the type: those after a validator, or on a union or a URL.

Its own schema leaves them out, or gives them a keyword of the wrong kind. Here they move in to the types that they
limit. A validator on the way is taken to leave the value as it is.
"""

import functools
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import EncodedBytes, EncodedStr

from enforcer.languages.schema.read.pydantic_types.keywords import BOUNDS, Core, tighten

LENGTHS = ("min_length", "max_length")
_OF_NUMBERS = (*BOUNDS, "multiple_of", "max_digits", "decimal_places")
_OF_STRINGS = ("pattern", "strip_whitespace", "to_lower", "to_upper", "ascii_only")
_PYDANTICS_KEYWORDS = frozenset({*_OF_NUMBERS, "minLength", "maxLength", "minItems", "maxItems"})

_WRAPPERS = ("function-before", "function-after", "function-wrap", "default", "custom-error")
_NUMBERS = ("int", "float", "decimal", "fraction")
_TIMES = {"date": date, "datetime": datetime, "time": time, "timedelta": timedelta}
_URLS = ("url", "multi-host-url")
_SIZED = ("str", "bytes", "list", "deque", "tuple", "set", "frozenset", "dict", "frozendict", "ordered-dict", "counter")
_SCALARS = (*_NUMBERS, *_TIMES, "bool", "none", "uuid", "complex")


def own_limits(core: Core) -> Mapping[str, Any]:
    """The limit that a node checks, if it is a validator that pydantic made of one."""
    function = core["function"]["function"] if core["type"] == "function-after" else None
    if isinstance(function, functools.partial) and getattr(function.func, "__module__", "").startswith("pydantic."):
        return {name: limit for name, limit in function.keywords.items() if name in (*_OF_NUMBERS, *LENGTHS)}
    return {}


def encoding_of(core: Core) -> str | None:
    """The format that a node decodes, if it is the validator of `Base64Bytes` or its like."""
    function = core["function"]["function"] if core["type"] == "function-after" else None
    owner = getattr(function, "__self__", None)
    return owner.encoder.get_json_format() if isinstance(owner, EncodedBytes | EncodedStr) else None


def moved_in(core: Core, definitions: Mapping[str, Core]) -> Core:
    """The node, with any limits that it checks on its inner types."""
    if limits := own_limits(core):
        metadata = _without(core, "pydantic_js_functions", "add_js_update_schema.")  # pydantic 2.7's keywords
        updates = {k: v for k, v in metadata.get("pydantic_js_updates", {}).items() if k not in _PYDANTICS_KEYWORDS}
        inner = _all_on(core["schema"], limits, definitions)
        return {**core, "schema": inner, "metadata": {**metadata, "pydantic_js_updates": updates}}
    if core["type"] == "chain":
        first, *others = core["steps"]
        for step in (step.get("schema", step) for step in others):
            if step["type"] == "str":
                first = _all_on(first, {name: step[name] for name in _OF_STRINGS if step.get(name)}, definitions)
        return {**core, "steps": [first, *others]}
    return core


def _without(core: Core, key: str, name: str) -> dict[str, Any]:
    """A node's metadata, without those of its functions whose names start so."""
    metadata = core.get("metadata") or {}
    kept = [
        function for function in metadata.get(key, ()) if not getattr(function, "__qualname__", "").startswith(name)
    ]
    return {**metadata, key: kept}


def _all_on(core: Core, limits: Mapping[str, Any], definitions: Mapping[str, Core]) -> Core:
    for name, limit in limits.items():
        core = _Limit(name, limit, definitions).on(core) or _around(core, unenforced=f"{name}={limit!r}")
    return core


def _around(core: Core, **fields: Any) -> Core:
    """A node that stands for the same type, and has a `late_limit` for its JSON or one that is `unenforced`."""
    return {"type": "chain", "steps": [core], **fields}


class _Limit:
    def __init__(self, name: str, limit: Any, definitions: Mapping[str, Core]) -> None:
        self._name, self._limit, self._definitions = name, limit, definitions

    def on(self, core: Core) -> Core | None:
        """A copy of a node with this limit, or None if its values have no such measure, so that pydantic raises."""
        kind = core["type"]
        is_of_text = self._name not in _OF_NUMBERS
        if encoding := encoding_of(core):
            return self._on_json(core) if self._name in LENGTHS and encoding.startswith("base64") else None
        if is_of_text and (core.get("metadata") or {}).get("pydantic_js_annotation_functions") and kind != "str":
            return self._on_json(core)  # the annotation may have the last word on the schema
        if kind == "definition-ref" and core["schema_ref"] in self._definitions:
            return self.on(self._definitions[core["schema_ref"]])
        if kind == "nullable":
            return self.on(core["schema"])
        copy = {key: value for key, value in core.items() if key != "ref"}
        if not is_of_text:  # pydantic 2.7 would describe the original in place of the copy
            copy["metadata"] = _without(core, "pydantic_js_annotation_functions", "InnerSchemaValidator.")
        if kind in _WRAPPERS:
            inner = None if core.get("json_schema_input_schema") else self.on(core["schema"])
            return inner and {**copy, "schema": inner}
        if kind == "chain":
            first = self.on(core["steps"][0])
            return first and {**copy, "steps": [first, *core["steps"][1:]]}
        if kind == "union" and core.get("custom_error_type") is None:
            choices = (self.on(choice[0] if isinstance(choice, tuple) else choice) for choice in core["choices"])
            return {**copy, "choices": kept} if (kept := [*filter(None, choices)]) else None
        if kind in (*_SCALARS, *_SIZED, *_URLS):
            return self._on_text(copy) if is_of_text else self._on_number(copy)
        return self._on_json(core)

    def _on_json(self, core: Core) -> Core | None:
        if self._name in BOUNDS or self._name == "multiple_of":
            if not isinstance(self._limit, int | float):
                return None
        elif self._name not in (*LENGTHS, "pattern"):
            return None if self._name in _OF_NUMBERS else core
        return _around(core, late_limit=(self._name, self._limit))

    def _on_text(self, core: Core) -> Core | None:
        name, kind = self._name, core["type"]
        if name in LENGTHS and kind in _URLS:
            core["normalized"] = {**core.get("normalized", {})}
            tighten(core["normalized"], name, self._limit)
        elif name in LENGTHS and kind in _SIZED:
            if kind == "str" and name not in core:
                core["beside_config"] = (*core.get("beside_config", ()), name)  # and not in place of its limit
            tighten(core, name, self._limit)
        elif kind != "str":
            return None
        elif name == "pattern":
            core["late_patterns"] = [*core.get("late_patterns", ()), self._limit]
        else:
            core[name] = True
        return core

    def _on_number(self, core: Core) -> Core | None:
        name, limit, kind = self._name, self._limit, core["type"]
        if kind in _TIMES:
            is_alike = isinstance(limit, _TIMES[kind]) and isinstance(limit, datetime) == (kind == "datetime")
            if name not in BOUNDS or not is_alike:
                return None
            return {**core, "late_bounds": [*core.get("late_bounds", ()), (name, limit)]}
        if kind not in _NUMBERS or not isinstance(limit, int | float | Decimal | Fraction):
            return None
        if name in ("max_digits", "decimal_places") and kind != "decimal":
            return None
        if kind == "decimal" and isinstance(limit, float) and name in BOUNDS:
            name, limit = _as_decimal(name, limit)
        elif kind in ("int", "float") and not isinstance(limit, int):
            limit = float(limit)
        if name != "multiple_of":
            tighten(core, name, limit)
            return core
        if isinstance(limit, float) and Decimal(limit) != Decimal(str(limit)):  # by Python's `%`, 0.3 is not 3 * 0.1
            core = _around(core, unenforced=f"multiple_of={limit!r}, as doubles divide")
        elif core.get(name) is None and kind != "fraction":
            return {**core, name: limit}
        return _around(core, late_limit=(name, limit))


def _as_decimal(name: str, bound: float) -> tuple[str, Decimal]:
    """Restate a float bound as the `Decimal` that it prints as. Python compares with the double, just beside that."""
    printed = Decimal(str(bound))
    if printed == bound:
        return name, printed
    return name[0] + ("e" if (printed > bound) == name.startswith("g") else "t"), printed
