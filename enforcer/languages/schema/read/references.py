"""Resolves references by each draft's rules. Other documents come from the caller's registry, and none is fetched."""

# mypyc: schema

import functools
import importlib
import re
from collections.abc import Mapping
from typing import Any, Final, final

_SINCE_6: Final = frozenset({"const", "contains", "propertyNames"})
_SINCE_7: Final = frozenset({"if"})
_SINCE_2019: Final = frozenset(
    {"dependentRequired", "dependentSchemas", "minContains", "maxContains", "unevaluatedItems", "unevaluatedProperties"}
)
_SINCE_2020: Final = frozenset({"prefixItems"})


@final
class Draft:
    """The rules that differ among the drafts of JSON Schema."""

    def __init__(self, name: str, foreign: frozenset[str], lone_ref: bool, id_keyword: str = "$id") -> None:
        self.name = name  # in `referencing.jsonschema`
        self.foreign = foreign  # keywords that other drafts define
        self.lone_ref = lone_ref  # whether `$ref` switches off the keywords beside it
        self.id_keyword = id_keyword

    def resource(self, schema: Any) -> Any:
        return getattr(_library().jsonschema, self.name).create_resource(schema)


DRAFT_2020: Final = Draft("DRAFT202012", frozenset({"dependencies"}), False)
_DRAFTS: Final = {
    "draft-04": Draft("DRAFT4", _SINCE_6 | _SINCE_7 | _SINCE_2019 | _SINCE_2020, True, "id"),
    "draft-06": Draft("DRAFT6", _SINCE_7 | _SINCE_2019 | _SINCE_2020, True),
    "draft-07": Draft("DRAFT7", _SINCE_2019 | _SINCE_2020, True),
    "2019-09": Draft("DRAFT201909", _SINCE_2020 | {"dependencies"}, False),
    "2020-12": DRAFT_2020,
}
_PLAIN_POINTER: Final = re.compile("#(?:/[^/~%]+)*")
_DRAFT_NAME: Final = re.compile(r"json-schema\.org/(?:draft/)?(draft-0\d|\d{4}-\d\d)/")


def draft_of(schema: Any, default: Draft) -> Draft:
    """Return the draft that a schema names. A meta-schema of the user's own is read as `default`."""
    named = schema.get("$schema") if isinstance(schema, dict) else None
    found = _DRAFT_NAME.search(named) if isinstance(named, str) else None
    if found is None:
        return default
    if found[1] not in _DRAFTS:
        raise ValueError(f"{found[1]} is not supported; drafts 4 to 2020-12 are")
    return _DRAFTS[found[1]]


@final
class Base:
    """Resolves references against one base URI. Most are plain pointers, so the resolver is built only on demand."""

    def __init__(self, schema: Any, draft: Draft, around: "Base | Mapping[str, Any]", resolver: Any = None) -> None:
        self._schema, self._draft, self._around = schema, draft, around  # the root has the other documents around it
        self._built = resolver
        self.name = ""  # of another document, as the reference to it has it

    def _resolver(self) -> Any:
        if self._built is None:
            self._built = self._new_resolver()  # it recurses no deeper than a schema may nest
        return self._built

    def _new_resolver(self) -> Any:
        around, draft = self._around, self._draft
        if isinstance(around, Base):
            return around._resolver().in_subresource(draft.resource(self._schema))
        try:
            resources = [(uri, draft_of(raw, draft).resource(raw)) for uri, raw in around.items()]
            return _library().Registry().with_resources(resources).resolver_with_root(draft.resource(self._schema))
        except (AttributeError, TypeError):
            raise ValueError(f"the root's {draft.id_keyword} must be a string") from None

    def lookup(self, keyword: str, reference: str, draft: Draft) -> tuple[Any, "Base", Draft]:
        """Return a reference's target, with its base and its draft."""
        if keyword == "$ref" and (found := self._pointed_to(reference)) is not None:
            return found, self, draft_of(found, draft)
        target = _lookup(self._resolver(), keyword, reference)
        home = target.resolver.lookup("").contents if reference.partition("#")[0] else target.contents
        # A target in the same resource shares the base, and so what has been looked up through it.
        is_here = target.resolver._base_uri == self._resolver()._base_uri
        return target.contents, self if is_here else Base(None, draft, self, target.resolver), draft_of(home, draft)

    def _pointed_to(self, reference: str) -> Any:
        """Follow a plain pointer from the root. Give None for any other, or if it enters another resource."""
        if isinstance(self._around, Base) or not _PLAIN_POINTER.fullmatch(reference):
            return None
        found = self._schema
        for step in reference.split("/")[1:]:
            found = found.get(step) if isinstance(found, dict) else None
            if isinstance(found, dict) and (isinstance(found.get("$id"), str) or isinstance(found.get("id"), str)):
                return None
        return found


@functools.cache
def _library() -> Any:
    importlib.import_module("referencing.jsonschema")
    return importlib.import_module("referencing")


def _lookup(resolver: Any, keyword: str, reference: str) -> Any:
    """Resolve a reference with `referencing`, and turn its errors into plain messages."""
    referencing = _library()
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
