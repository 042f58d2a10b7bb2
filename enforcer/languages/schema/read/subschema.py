"""One schema object, checked and with its references resolved."""

# mypyc: schema

from typing import Any, Final, final
from urllib.parse import unquote

from enforcer.engine.kinds import ALL_KINDS
from enforcer.engine.runtime.operation import too_deep
from enforcer.languages.pointers import keys_in, pointer_to

# The place of the schema around it, if any, and the steps from there. Not the schema itself: without that cycle,
# a document is freed as soon as it is dropped, and the garbage collector never has to find it.
Location = tuple[Any, tuple[Any, ...]]


class Subschema:
    """A checked schema object. `keywords` has those that constrain a value, in order, with subschemas for dicts."""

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
            steps = [*place[1], *steps]
            place = place[0]
        if steps and isinstance(target := steps[0], Target):
            return pointer_to(f"{target.document}#", *keys_in(unquote(target.fragment)), *steps[1:])
        return pointer_to("#", *steps)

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


@final
class Target:
    """Opens the path of a subschema that a reference leads to."""

    def __init__(self, document: str, fragment: str) -> None:
        self.document, self.fragment = document, fragment  # the root's own document has no name


ANYTHING: Final = Subschema({})
NO_VALUE: Final = Subschema({"type": 0})
QUOTE: Final = "format: quote"  # the keyword that this format becomes if there is a source, which is its value
INTEGER: Final = 64  # beside NUMBER in `type`: only whole numbers
_DEEPEST: Final = 500  # of schemas that apply to one value. Only those that the algebra nests can get there.


def resolved(schema: Subschema) -> Subschema:
    """The schema that any bare references lead to."""
    while len(schema.keywords) == 1 and "$ref" in schema.keywords:
        schema = schema.keywords["$ref"]
    return schema


def kinds_of(schema: Subschema, depth: int = 0) -> int:
    """The kinds that a valid value might have."""
    if schema.kinds is None:
        if depth > _DEEPEST:
            raise too_deep()
        kinds = ALL_KINDS
        for name, value in schema.keywords.items():
            if name == "type":
                kinds &= value
            elif name in schema.foreign:
                continue
            elif name in ("enum", "const"):
                kinds &= sum(value)
            elif name == "$ref":
                kinds &= kinds_of(value, depth + 1)
            elif name == "allOf":
                for part in value:
                    kinds &= kinds_of(part, depth + 1)
            elif name in ("anyOf", "oneOf"):
                some = 0
                for option in value:
                    some |= kinds_of(option, depth + 1)
                kinds &= some
        schema.kinds = kinds
    return schema.kinds
