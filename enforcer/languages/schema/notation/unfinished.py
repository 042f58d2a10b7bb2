"""Reads as much of an object in a notation as no later text can change."""

import json
import os
from collections.abc import Iterator
from typing import Any

import regex

from enforcer.engine.kinds import CONTAINERS, OBJECT, STRING
from enforcer.languages.notations import KEY, Notation, Wrap
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.notation.python_strings import QUOTES, read_string
from enforcer.languages.schema.notation.reading import Mismatch, Reader, pattern_of


def string_so_far(text: str, at: int) -> str:
    """The whole characters of the string in quotes that opens at this place, closed or not."""
    return read_string(text, at)[0] if text.startswith(tuple(QUOTES), at) else ""


def text_before(ending: str, text: str, at: int) -> str:
    """The text up to the first place where the pattern matches, or might once the text is longer."""
    found = regex.compile(ending).search(text, at, partial=True)
    return text[at : found.start() if found else None]


class UnfinishedReader(Reader):
    def settled(self, notation: Notation, node: Node, at: int) -> str:
        """A start of what `json.dumps` will write for the object. Raises Mismatch until it has a key."""
        brackets, shapes = notation.object_brackets, node.shapes(self.op, OBJECT)
        names = [name for shape in shapes for name in shape.names()]
        key, spelled, at = self._key(notation, names, self._skip(brackets.opening, at))
        if len(shapes) != 1:  # a later member may decide the type of an earlier one
            return ""
        members: dict[str, Any] = {}
        while True:
            inner = node.nodes.node(self.op, shapes[0].schemas_for(self.op, key))
            try:
                value, end = self._settled_value(notation, inner, spelled, at)
                following = self._key(notation, names, self._skip(brackets.separator, end))
            except Mismatch:
                break
            members[key] = value
            key, spelled, at = following
        if inner.kinds != STRING:
            return json.dumps({**members, key: ""}, ensure_ascii=False).removesuffix('""}')
        start = os.path.commonprefix([*self._strings_so_far(notation, spelled, at)])  # noqa: RUF071 (not paths)
        return json.dumps({**members, key: start}, ensure_ascii=False).removesuffix('"}')

    def _settled_value(self, notation: Notation, node: Node, key: str, at: int) -> tuple[Any, int]:
        value, end = self._wrapped(notation, notation.members, node, key, at)
        if isinstance(value, str):
            if node.kinds & CONTAINERS:
                raise Mismatch("it may be a container that is still open")
            for wrap, head in self._heads(notation, at):
                if wrap.spelling == "raw":  # each way to read it must have come to its end
                    self._raw(notation, wrap, key, head.end())
        return value, end

    def _strings_so_far(self, notation: Notation, key: str, at: int) -> Iterator[str]:
        """The string so far, as read by each way to write one that the text still fits."""
        text = self.text
        for wrap, head in self._heads(notation, at):
            if head.partial:
                yield ""
            elif wrap.spelling == "raw":
                yield text_before(pattern_of(wrap.tail.replace(KEY, key)), text, head.end())
            else:
                yield string_so_far(text, head.end())

    def _heads(self, notation: Notation, at: int) -> Iterator[tuple[Wrap, Any]]:
        for wrap in notation.members:
            if wrap.kinds & STRING and (
                head := regex.compile(pattern_of(wrap.head)).match(self.text, at, partial=True)
            ):
                yield wrap, head
