"""One schema object, checked and with its references resolved."""

from typing import Any

from enforcer.engine.kinds import ALL_KINDS
from enforcer.languages.pointers import pointer_to

# The place of the schema around it, if any, and the steps from there. Not the schema itself: without that cycle,
# a document is freed as soon as it is dropped, and the garbage collector never has to find it.
Location = tuple[Any, tuple[Any, ...]]


class Subschema:
    """A checked schema object. `keywords` has those that constrain a value, in order, with subschemas for dicts."""

    __slots__ = ("foreign", "keywords", "kinds", "obvious", "place")

    def __init__(self, keywords: dict[str, Any], place: Location | None = None) -> None:
        self.keywords = keywords
        self.place = place  # None if the user did not write it
        # Keywords that its draft does not define. They are enforced, but a validator may pass a value that breaks
        # one, so breaking it does not count as failing the schema.
        self.foreign: tuple[str, ...] = ()
        self.kinds: int | None = None
        self.obvious: bool | None = None

    def pointer(self, *more: Any) -> str:
        steps = list(more)
        place = self.place
        while place is not None:
            place, steps[:0] = place
        document = steps.pop(0) if steps and isinstance(steps[0], DocumentName) else ""
        return pointer_to(f"{document}#", *steps)

    def in_place(self) -> list["Subschema"]:
        """The subschemas that apply to the same value."""
        found: list[Subschema] = []
        for name, value in self.keywords.items():
            if name in ("$ref", "$dynamicRef", "$recursiveRef", "not", "if", "then", "else"):
                found.append(value)
            elif name in ("allOf", "anyOf", "oneOf"):
                found += value
            elif name in ("dependencies", "dependentSchemas"):
                found += value.values()
        return found


class DocumentName(str):
    """Opens the path of a subschema in another document."""

    __slots__ = ()


ANYTHING = Subschema({})
NO_VALUE = Subschema({"type": 0})
QUOTE = "format: quote"  # the keyword that this format becomes if there is a source, which is its value
INTEGER = 64  # beside NUMBER in `type`: only whole numbers


def resolved(schema: Subschema) -> Subschema:
    """The schema that any bare references lead to."""
    while len(schema.keywords) == 1 and "$ref" in schema.keywords:
        schema = schema.keywords["$ref"]
    return schema


def kinds_of(schema: Subschema) -> int:
    """The kinds that a valid value might have."""
    if schema.kinds is None:
        kinds = ALL_KINDS
        for name, value in schema.keywords.items():
            if name == "type":
                kinds &= value
            elif name in schema.foreign:
                continue
            elif name in ("enum", "const"):
                kinds &= sum(value)
            elif name == "$ref":
                kinds &= kinds_of(value)
            elif name == "allOf":
                for part in value:
                    kinds &= kinds_of(part)
            elif name in ("anyOf", "oneOf"):
                some = 0
                for option in value:
                    some |= kinds_of(option)
                kinds &= some
        schema.kinds = kinds
    return schema.kinds
