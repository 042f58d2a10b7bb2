"""Dialects' keywords whose meaning depends on the schemas around them, applied once the whole document is read."""

from collections.abc import Iterator, Mapping
from typing import Any

from enforcer.engine.errors import ConstraintError
from enforcer.languages.schema.read.dialects import Respelled, Translation
from enforcer.languages.schema.read.subschema import Subschema

_UNEVALUATED = ("unevaluatedProperties", "unevaluatedItems")


def require_flagged(
    schemas: list[Subschema], translations: Mapping[Subschema, Translation], or_null: Mapping[Subschema, Subschema]
) -> None:
    """Move draft 3's `required: true` from a property's own schema to the object's `required`."""
    for schema in schemas:
        for key, part in schema.keywords.get("properties", {}).items():
            while part is not None and not (part in translations and translations[part].is_required):
                part = or_null.get(part, part).keywords.get("$ref")
            if part is not None:
                schema.keywords["required"] = [*dict.fromkeys([*schema.keywords.get("required", ()), key])]
                translations[part].notes["required"] = "read as a name in the object's `required`"
                translations[part].applied.add("required")


def check_respelled(schemas: list[Subschema]) -> None:
    """Refuse a keyword such as `min_length` where a value may have to fail it, since validators pass over it."""
    seen: set[Subschema] = set()
    for schema in schemas:
        for around, value in schema.keywords.items():
            if isinstance(around, Respelled):
                continue
            if around in ("not", "if", "oneOf") or (around == "contains" and "maxContains" in schema.keywords):
                waiting = [*_parts(value)]
            else:
                waiting = [schema] if around in _UNEVALUATED else []
            while waiting:
                if (inner := waiting.pop()) not in seen:
                    seen.add(inner)
                    for name in (name for name in inner.keywords if isinstance(name, Respelled)):
                        reason = f"with `{around}` around it, reading it would let in what a validator rejects"
                        raise ConstraintError(f"{inner.pointer(name)}: write `{name.proper}`: {reason}")
                    waiting += (part for own in inner.keywords.values() for part in _parts(own))


def _parts(value: Any) -> Iterator[Subschema]:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return (member for member in members if isinstance(member, Subschema))
