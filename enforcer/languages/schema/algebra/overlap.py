"""Which options of a `oneOf` could hold together. Most are told apart by a constant, and need not be compared."""

# mypyc: schema

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from enforcer.engine.kinds import OBJECT
from enforcer.languages.schema.read.subschema import Subschema, resolved


def rivals_of(options: Sequence[Subschema], kind: int, required: Collection[str]) -> list[list[Subschema]]:
    """For each option, the others that one of its values of this kind might also meet."""
    targets = list(map(resolved, options))
    tags = _tags_by_key(targets, required) if kind == OBJECT else [_listed(option, kind) for option in targets]
    untagged = [index for index, own in enumerate(tags) if own is None]
    holders: dict[Any, list[int]] = {}
    for index, own in enumerate(tags):
        for tag in own or ():
            holders.setdefault(tag, []).append(index)
    found = []
    for index, own in enumerate(tags):
        near = range(len(tags)) if own is None else sorted({*untagged, *[i for tag in own for i in holders[tag]]})
        found.append([options[other] for other in near if other != index])
    return found


def _listed(schema: Subschema, kinds: int = -1) -> list[Any] | None:
    """The only values that a schema allows, if it lists them."""
    for name in ("const", "enum"):
        if name in schema.keywords and name not in schema.foreign:
            return [(kind, one) for kind, some in schema.keywords[name].items() if kind & kinds for one in some]
    return None


def _tags_by_key(options: list[Subschema], required: Collection[str]) -> list[list[Any] | None]:
    """The values of the required key that the most options list."""
    by_key: list[dict[str, list[Any]]] = []
    for option in options:
        properties = option.keywords.get("properties", {})
        keys = filter(properties.__contains__, (*required, *option.keywords.get("required", ())))
        by_key.append({key: own for key in keys if (own := _listed(resolved(properties[key]))) is not None})
    counts = Counter([key for own in by_key for key in own])
    best = max(counts, key=counts.__getitem__, default="")
    return [own.get(best) for own in by_key]
