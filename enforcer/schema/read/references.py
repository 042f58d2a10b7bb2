"""Drafts and references. Other documents come only from the caller's registry: nothing is ever fetched."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import referencing
import referencing.exceptions
import referencing.jsonschema

_SINCE_6 = frozenset({"const", "contains", "propertyNames"})
_SINCE_7 = frozenset({"if"})
_SINCE_2019 = frozenset(
    {"dependentRequired", "dependentSchemas", "minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties"}
)
_SINCE_2020 = frozenset({"prefixItems"})


class Draft(NamedTuple):
    specification: referencing.Specification[Any]
    foreign: frozenset[str]  # keywords that other drafts define
    lone_ref: bool  # whether `$ref` switches off the keywords beside it
    id_keyword: str = "$id"


DRAFT_2020 = Draft(referencing.jsonschema.DRAFT202012, frozenset({"dependencies"}), False)
_DRAFTS = {
    "draft-04": Draft(referencing.jsonschema.DRAFT4, _SINCE_6 | _SINCE_7 | _SINCE_2019 | _SINCE_2020, True, "id"),
    "draft-06": Draft(referencing.jsonschema.DRAFT6, _SINCE_7 | _SINCE_2019 | _SINCE_2020, True),
    "draft-07": Draft(referencing.jsonschema.DRAFT7, _SINCE_2019 | _SINCE_2020, True),
    "2019-09": Draft(referencing.jsonschema.DRAFT201909, _SINCE_2020 | {"dependencies"}, False),
    "2020-12": DRAFT_2020,
}
_DRAFT_NAME = re.compile(r"json-schema\.org/(?:draft/)?(draft-0\d|\d{4}-\d\d)/")


def draft_of(schema: Any, default: Draft) -> Draft:
    """The draft that a schema names. A meta-schema of the user's own is read as `default`."""
    named = schema.get("$schema") if isinstance(schema, dict) else None
    found = _DRAFT_NAME.search(named) if isinstance(named, str) else None
    if found is None:
        return default
    if found[1] not in _DRAFTS:
        raise ValueError(f"{found[1]} is not supported; drafts 4 to 2020-12 are")
    return _DRAFTS[found[1]]


def root_resolver(schema: Any, draft: Draft, documents: Mapping[str, Any]) -> Any:
    registry: referencing.Registry[Any] = referencing.Registry()
    if documents:
        resources = ((uri, draft_of(raw, draft).specification.create_resource(raw)) for uri, raw in documents.items())
        registry = registry.with_resources(resources)
    return registry.resolver_with_root(draft.specification.create_resource(schema))


def lookup(resolver: Any, keyword: str, reference: str) -> Any:
    """The target's contents and resolver."""
    try:
        if keyword == "$recursiveRef":
            return referencing.jsonschema.lookup_recursive_ref(resolver)
        return resolver.lookup(reference)
    except (referencing.exceptions.PointerToNowhere, referencing.exceptions.NoSuchAnchor):
        raise ValueError(f"{reference!r} points to nothing") from None
    except referencing.exceptions.Unresolvable:
        hint = "" if reference.startswith("#") else "; pass other documents in `registry`, since none is fetched"
        raise ValueError(f"{reference!r} cannot be resolved{hint}") from None
    except (AttributeError, TypeError, LookupError, ValueError) as error:  # it walked into something malformed
        raise ValueError(f"{reference!r} cannot be resolved ({error})") from None
