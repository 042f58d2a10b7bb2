"""The names that other languages and SDKs give to JSON's types."""

import re
from typing import Any

_OTHER_NAMES = {
    "null": "none nonetype nil",
    "boolean": "bool",
    "integer": "int long short int32 int64",
    "number": "float double float32 float64",
    "string": "str",
    "array": "list tuple sequence arraylist",
    "object": "dict map mapping hashmap",
}
_BY_LOWER_CASE = {other: name for name, others in _OTHER_NAMES.items() for other in (name, *others.split())}
_UNTYPED = ("any", "type_unspecified")
# The numbers of `Type` in Gemini's protobuf messages.
PROTOBUF_TYPES = ("TYPE_UNSPECIFIED", "STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL")
_GENERIC = re.compile(r"(list|sequence|optional)\[(.{1,200})\]|(?:dict|mapping)\[str, *(.{1,200})\]", re.IGNORECASE)


def schema_named(name: Any) -> dict[str, Any] | None:
    """What a type's name stands for, such as `STRING`, `int` or `list[str]`, or a list of plain names."""
    if isinstance(name, list):
        parts = [schema_named(one) if not isinstance(one, list) else None for one in name]
        types = [part["type"] for part in parts if part and part.keys() == {"type"} and isinstance(part["type"], str)]
        return {"type": types} if len(types) == len(name) else None
    if name is None:  # YAML's reading of `null` without quotes
        return {"type": "null"}
    if not isinstance(name, str):
        return None
    if name.lower() in _BY_LOWER_CASE:
        return {"type": _BY_LOWER_CASE[name.lower()]}
    if name.lower() in _UNTYPED:
        return {}
    if "|" in name and "[" not in name:
        return schema_named([one.strip() for one in name.split("|")])
    if "|" not in name and name.endswith("[]"):
        name = f"list[{name.removesuffix('[]')}]"
    generic = _GENERIC.fullmatch(name)
    inner = schema_named(generic[2] or generic[3]) if generic else None
    if generic is None or inner is None:
        return None
    if generic[3]:
        return {"type": "object", "additionalProperties": inner}
    if generic[1].lower() != "optional":
        return {"type": "array", "items": inner}
    if "type" not in inner:
        return inner
    types = [inner["type"]] if isinstance(inner["type"], str) else inner["type"]
    return inner | {"type": [*dict.fromkeys([*types, "null"])]}
