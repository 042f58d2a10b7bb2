"""Retrieves the files that a schema's `$ref`s name.

The library reads no file, so each such reference is rewritten as a key of its registry. The key is an absolute URI,
which no `$id` can change. A results file's `settings` hash these documents, in this order and with these keys.
"""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, unquote_to_bytes, urldefrag, urljoin

from referencing import Registry, Resource
from referencing.exceptions import Unretrievable

from enforcer_cli._documents import load_document
from enforcer_cli._errors import at
from enforcer_cli._files import as_json, read_text
from enforcer_cli._parts import SCHEMA_KEYWORDS, Steps, follow, fragment_of

_SCHEME = "beside:"
_KEY = re.compile(rf"{_SCHEME}([\w%./~-]*)")
_URL = re.compile(r"([a-z][a-z0-9+.-]*:)?//|urn:", re.IGNORECASE)
_LIBRARYS_HINT = "; pass other documents in `registry`, since none is fetched"
_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions", "schemas")


class ReferencedFiles:
    """Holds a document and the files that it refers to. With no `path`, references start from the current folder."""

    def __init__(self, document: Any, path: str | None) -> None:
        self._document = document
        self._folder = os.path.dirname(os.path.realpath(path)) if path else os.getcwd()
        self._own_key = self._key(path) if path else _SCHEME
        self._registry: Registry[Any] = Registry(retrieve=self._retrieve)  # type: ignore[call-arg]
        self._registry = self._registry.with_resource(self._own_key, Resource.opaque(document))
        self._wanted: dict[str, str] = {}  # the keys that are referred to, with the name that each file was given
        self._faults: dict[str, str] = {}  # by the reference; one matters only if the schema reaches it
        self._waiting = [(document, self._folder)]
        while self._waiting:
            self._rewrite_references(*self._waiting.pop())

    def in_place(self, part: Any, steps: Steps) -> dict[str, Any]:
        """Return a reference to a part, so that the part keeps its document's references and draft."""
        self._wanted[self._own_key] = ""
        for holder in _local_references(part):  # a schema that was pasted in still refers to its own root
            pointer = holder["$ref"][1:]
            is_outer = follow(self._document, pointer) if pointer else _is_schema(self._document)
            if follow(part, pointer) and ("$id" in part or not is_outer):
                holder["$ref"] = self._own_key + fragment_of(steps) + pointer
        return {"$ref": self._own_key + fragment_of(steps)}

    def alone(self, part: Any) -> Any:
        """Return a tool's schema as its own root, from which it can still refer to the document around it."""
        for holder in _local_references(part):
            if not follow(part, holder["$ref"][1:]) and follow(self._document, holder["$ref"][1:]):
                holder["$ref"] = self._own_key + holder["$ref"]
                self._wanted[self._own_key] = ""
        return part

    def registry(self) -> dict[str, str]:
        """Return the JSON of each document that is referred to, with the schema's own first."""
        keys = sorted(self._wanted, key=lambda key: key != self._own_key)
        return {key: as_json(self._registry.contents(key)) for key in keys if key in self._registry}

    def shown(self, text: str) -> str:
        """Put a pointer or a message of the library's in terms of files."""
        if _LIBRARYS_HINT in text:
            reasons = (reason for reference, reason in self._faults.items() if f"{reference!r} cannot" in text)
            text = text.replace(_LIBRARYS_HINT, "; " + next(reasons, "only files are read, by a relative path"))
        return _KEY.sub(lambda key: "" if key[0] == self._own_key else unquote(key[1], errors="surrogateescape"), text)

    def _key(self, path: str) -> str:
        return _SCHEME + quote(os.fsencode(os.path.relpath(os.path.realpath(path), self._folder)))

    def _rewrite_references(self, document: Any, folder: str) -> None:
        objects = [*_objects(document)]
        bundled = {base for _, base in objects}
        for holder, base in objects:
            reference = holder.get("$ref")
            if not isinstance(reference, str) or reference[:1] in ("#", "", "/") or _URL.match(reference):
                continue
            if urldefrag(target := urljoin(base, reference)).url in bundled:
                holder["$ref"] = target if _URL.match(target) else reference
                continue
            try:
                holder["$ref"] = self._load(reference, folder)
            except ValueError as error:
                self._faults[reference] = str(error)

    def _load(self, reference: str, folder: str) -> str:
        cuts = [len(reference), *reversed([mark.start() for mark in re.finditer("#", reference)])]
        names = ((name, reference[cut:]) for cut in cuts for name in (unquote(reference[:cut]), reference[:cut]))
        name, fragment = next((one for one in names if os.path.isfile(os.path.join(folder, one[0]))), ("", ""))
        if not name:
            raise ValueError(f"there is no such file in {folder}")
        self._wanted[key := self._key(os.path.join(folder, name))] = name
        try:
            self._registry = self._registry.get_or_retrieve(key).registry
        except Unretrievable as error:
            raise ValueError(str(error.__cause__)) from None
        return key + fragment

    def _retrieve(self, key: str) -> Resource[Any]:
        path = os.path.normpath(os.path.join(self._folder, os.fsdecode(unquote_to_bytes(key.removeprefix(_SCHEME)))))
        with at(name := self._wanted[key]):
            document = load_document(read_text(path), name)
            as_json(document)  # so that YAML which is no JSON is blamed on this file
        self._waiting.append((document, os.path.dirname(path)))
        return Resource.opaque(document)


def _is_schema(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint({"$schema", *SCHEMA_KEYWORDS})


def _local_references(part: Any) -> list[dict[str, Any]]:
    """Find the objects with a pointer from the root, apart from those under an `$id` of their own."""
    objects = [*_objects(part)]
    own = (holder for holder, base in objects if base == objects[0][1] and isinstance(holder.get("$ref"), str))
    return [holder for holder in own if holder["$ref"] == "#" or holder["$ref"].startswith("#/")]


def _objects(document: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each object that may be a schema, once, with the URI that `$id`s give it."""
    id_keyword = "id" if isinstance(document, dict) and "draft-04" in str(document.get("$schema")) else "$id"
    seen, stack = set(), [(document, "", False)]
    while stack:
        value, base, is_map = stack.pop()
        if not isinstance(value, dict | list) or id(value) in seen:  # YAML's anchors repeat an object
            continue
        seen.add(id(value))
        if isinstance(value, list) or is_map:
            stack += ((item, base, False) for item in (value if isinstance(value, list) else value.values()))
            continue
        if isinstance(value.get(id_keyword), str):
            base = urldefrag(urljoin(base, value[id_keyword])).url
        yield value, base
        stack += ((item, base, key in _MAPS) for key, item in value.items() if key not in ("const", "enum"))
