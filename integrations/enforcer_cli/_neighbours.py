"""Reads the files that a schema's `$ref`s name.

The library reads none, so each reference becomes a key of its registry: an absolute one, which no `$id` can change.
"""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin

from enforcer_cli._documents import load_document
from enforcer_cli._errors import at
from enforcer_cli._files import as_json, read_text
from enforcer_cli._parts import Steps, follow, fragment_of
from enforcer_cli._wrappers import SCHEMA_KEYWORDS

_SCHEME = "beside:"
_KEY = re.compile(rf"{_SCHEME}([\w%./~-]*)")
_URL = re.compile(r"([a-z][a-z0-9+.-]*:)?//|urn:", re.IGNORECASE)
_LIBRARYS_HINT = "; pass other documents in `registry`, since none is fetched"
_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions", "schemas")


class Neighbours:
    """`path` is None for a schema that is in no file, whose references start from the current folder."""

    def __init__(self, document: Any, path: str | None) -> None:
        self._document = document
        self._folder = os.path.dirname(os.path.realpath(path)) if path else os.getcwd()
        self._own_key = self._key(path) if path else _SCHEME
        self._documents = {self._own_key: document}
        self._wanted: set[str] = set()
        self._faults: dict[str, str] = {}  # by the reference; one matters only if the schema reaches it
        self._waiting = [(document, self._folder)]
        while self._waiting:
            self._adopt(*self._waiting.pop())

    def in_place(self, part: Any, steps: Steps) -> dict[str, Any]:
        """A schema that stands for a part, which so keeps its document's references and draft."""
        self._wanted.add(self._own_key)
        for holder in _local_references(part):  # a schema that was pasted in still refers to its own root
            pointer = holder["$ref"][1:]
            is_outer = follow(self._document, pointer) if pointer else _is_schema(self._document)
            if follow(part, pointer) and ("$id" in part or not is_outer):
                holder["$ref"] = self._own_key + fragment_of(steps) + pointer
        return {"$ref": self._own_key + fragment_of(steps)}

    def alone(self, part: Any) -> Any:
        """A tool's schema is its own root, but it may refer to the document around it."""
        for holder in _local_references(part):
            if not follow(part, holder["$ref"][1:]) and follow(self._document, holder["$ref"][1:]):
                holder["$ref"] = self._own_key + holder["$ref"]
                self._wanted.add(self._own_key)
        return part

    def registry(self) -> dict[str, str]:
        return {key: as_json(document) for key, document in self._documents.items() if key in self._wanted}

    def shown(self, text: str) -> str:
        """A pointer or a message of the library's, in terms of files."""
        if _LIBRARYS_HINT in text:
            reasons = (reason for reference, reason in self._faults.items() if f"{reference!r} cannot" in text)
            text = text.replace(_LIBRARYS_HINT, "; " + next(reasons, "only files are read, by a relative path"))
        return _KEY.sub(lambda key: "" if key[0] == self._own_key else unquote(key[1], errors="surrogateescape"), text)

    def _key(self, path: str) -> str:
        return _SCHEME + quote(os.fsencode(os.path.relpath(os.path.realpath(path), self._folder)))

    def _adopt(self, document: Any, folder: str) -> None:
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
        path = os.path.realpath(os.path.join(folder, name))
        if (key := self._key(path)) not in self._documents:
            with at(name):
                document = load_document(read_text(path), name)
                as_json(document)  # so that YAML which is no JSON is blamed on this file
            self._documents[key] = document
            self._waiting.append((document, os.path.dirname(path)))
        self._wanted.add(key)
        return key + fragment


def _is_schema(document: Any) -> bool:
    return isinstance(document, dict) and not document.keys().isdisjoint({"$schema", *SCHEMA_KEYWORDS})


def _local_references(part: Any) -> list[dict[str, Any]]:
    """The objects with a pointer from the root, apart from those under an `$id` of their own."""
    objects = [*_objects(part)]
    own = (holder for holder, base in objects if base == objects[0][1] and isinstance(holder.get("$ref"), str))
    return [holder for holder in own if holder["$ref"] == "#" or holder["$ref"].startswith("#/")]


def _objects(document: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Each that may be a schema, once, with the URI that `$id`s give it."""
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
