"""Reads values back from a notation. Raw text does not show its type, so the schema decides."""

import contextlib
import functools
import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from enforcer.engine.kinds import ARRAY, BARE, CONTAINERS, OBJECT, STRING
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.notations import GAP, KEY, Brackets, Notation, Wrap
from enforcer.languages.schema.algebra.shapes import constant
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.notation.python_strings import QUOTES, read_string
from enforcer.languages.schema.notation.spelling import inner_of, key_spellings, kind_of
from enforcer.languages.schema.read.values import freeze

Found = tuple[Any, int]  # a value, and where its text ends
Reading = Callable[[], Found]

_GAP = r"[ \t\r\n]*"
_NUMBER_OR_WORD = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[A-Za-z]+")


class Mismatch(ValueError):
    """The text is not in the notation."""


def pattern_of(layout: str) -> str:
    return _GAP.join(map(re.escape, layout.split(GAP)))


@functools.lru_cache(maxsize=512)
def _regex(layout: str) -> re.Pattern[str]:
    return re.compile(pattern_of(layout))


class Reader:
    def __init__(self, op: Operation, text: str, decoder: json.JSONDecoder) -> None:
        self.op, self.text, self.decoder = op, text, decoder
        # A value may be reached by several readings of each container around it.
        self._values: dict[tuple[int, Node, str, int], Found | str] = {}

    @property
    def values_read(self) -> int:
        return len(self._values)

    def _skip(self, layout: str, at: int) -> int:
        if found := _regex(layout).match(self.text, at):
            return found.end()
        raise Mismatch(f"expected {layout.replace(GAP, '')!r} in a tool call, not {self.text[at : at + 40]!r}")

    def object(self, notation: Notation, node: Node, at: int) -> Found:
        def members(shape: Any) -> Found:
            def member(start: int, count: int) -> Found:
                key, spelled, start = self._key(notation, shape.names() if shape else (), start)
                inner = node.nodes.node(self.op, shape.schemas_for(self.op, key) if shape else [])
                value, end = self._wrapped(notation, notation.members, inner, spelled, start)
                return (key, value), end

            pairs, end = self._container(notation.object_brackets, member, at)
            return dict(pairs), end

        return self._fittest(node, [functools.partial(members, one) for one in node.shapes(self.op, OBJECT) or [None]])

    def _array(self, notation: Notation, node: Node, at: int) -> Found:
        def items(shape: Any) -> Found:
            def item(start: int, count: int) -> Found:
                return self.item(notation, node.nodes.node(self.op, shape.schemas_at(count) if shape else []), start)

            return self._container(notation.array_brackets, item, at)

        return self._fittest(node, [functools.partial(items, one) for one in node.shapes(self.op, ARRAY) or [None]])

    def item(self, notation: Notation, node: Node, at: int) -> Found:
        return self._wrapped(notation, notation.items, node, "", at)

    def _container(self, brackets: Brackets, part: Callable[[int, int], Found], at: int) -> Found:
        at = self._skip(brackets.opening, at)
        parts: list[Any] = []
        with contextlib.suppress(Mismatch):
            while True:
                value, at = part(self._skip(brackets.separator, at) if parts else at, len(parts))
                parts.append(value)
        return parts, self._skip(brackets.closing, at)

    def _key(self, notation: Notation, names: Any, at: int) -> tuple[str, str, int]:
        """The key, its text, and where the head of its value starts."""
        heads = "|".join(pattern_of(wrap.head) for wrap in notation.members)
        for opening, closing in notation.keys:
            if opened := _regex(opening).match(self.text, at):
                if notation.key_spelling == "python":
                    key, end = self._quoted(opened.end() - 1)
                    return key, key, end
                ending = re.compile(f"{pattern_of(closing)}(?={heads})")
                for name in sorted(names, key=len, reverse=True):
                    spelled = key_spellings(notation, name, closing)[0]
                    if self.text.startswith(spelled, opened.end()):
                        if closed := ending.match(self.text, opened.end() + len(spelled)):
                            return name, spelled, closed.end()
                is_xml, rest = notation.key_spelling == "xml", notation.key_characters
                first, entity = notation.first_key_characters or rest, r"|&\w+;" if is_xml else ""
                free = re.compile(f"((?:{first}{entity})(?:{rest}{entity})*?){ending.pattern}")
                if found := free.match(self.text, opened.end()):
                    return html.unescape(found[1]) if is_xml else found[1], found[1], found.end()
        raise Mismatch(f"expected a key in a tool call, not {self.text[at : at + 40]!r}")

    def _wrapped(self, notation: Notation, wraps: tuple[Wrap, ...], node: Node, key: str, at: int) -> Found:
        entry = id(wraps), node, key, at
        if entry not in self._values:
            try:
                self._values[entry] = self._fittest(node, self._readings(notation, wraps, node, key, at))
            except Mismatch as failure:
                self._values[entry] = str(failure)
        if isinstance(found := self._values[entry], str):
            raise Mismatch(found)
        return found

    def _readings(self, notation: Notation, wraps: tuple[Wrap, ...], node: Node, key: str, at: int) -> list[Reading]:
        # Text that can be read as some other kind of value is one. A longer head is the surer sign.
        ways = [(kind, wrap) for wrap in wraps for kind in (BARE, ARRAY, OBJECT, STRING) if wrap.kinds & kind]
        ways.sort(key=lambda way: (way[0] == STRING, -len(way[1].head)))
        return [functools.partial(self._value, notation, wrap, kind, node, key, at) for kind, wrap in ways]

    def _value(self, notation: Notation, wrap: Wrap, kind: int, node: Node, key: str, at: int) -> Found:
        at, tail, inner = self._skip(wrap.head, at), wrap.tail.replace(KEY, key), inner_of(notation)
        value: Any
        if kind == STRING and wrap.spelling == "raw":
            return self._raw(notation, wrap, key, at)
        if kind & CONTAINERS and inner:
            value, end = (self.object if kind == OBJECT else self._array)(inner, node, at)
        elif wrap.spelling == "python":
            value, end = self._quoted(at)
        elif kind == BARE and (bare := _NUMBER_OR_WORD.match(self.text, at)):
            words = {other: word for word, other in notation.words}
            value, end = self._json(words.get(bare[0], bare[0]), 0)[0], bare.end()
        else:
            value, end = self._json(self.text, at)
        if not kind_of(value) & kind & wrap.kinds:
            raise Mismatch(f"a value of the wrong kind in a tool call: {self.text[at : at + 40]!r}")
        return value, self._skip(tail, end)

    def _quoted(self, at: int) -> Found:
        if self.text.startswith(tuple(QUOTES), at):
            value, end = read_string(self.text, at)
            if end is not None:
                return value, end
        raise Mismatch(f"expected a string in a tool call, not {self.text[at : at + 40]!r}")

    def _json(self, text: str, at: int) -> Found:
        if not text.startswith(("NaN", "Infinity", "-Infinity"), at):
            with contextlib.suppress(json.JSONDecodeError):
                return self.decoder.raw_decode(text, at)
        raise Mismatch(f"expected a value in a tool call, not {text[at : at + 40]!r}")

    def _raw(self, notation: Notation, wrap: Wrap, key: str, at: int) -> Found:
        tail = wrap.tail.replace(KEY, key)
        ending = pattern_of(tail)
        if not any(stop in tail for stop in (*notation.stops, *wrap.stops)):  # the tail alone may be part of the string
            following = [*notation.object_brackets[1:], *notation.array_brackets[1:]]
            patterns = [pattern_of(text) for text in following if text.replace(GAP, "")]
            ending += "(?=" + "|".join([*patterns, r"\Z"]) + ")"
        elif tail[0] == tail[-1] == "\n":  # the string's last line may look like it
            ending += f"(?!{pattern_of(tail[1:])})"
        if found := re.compile(ending).search(self.text, at):
            return self.text[at : found.start()], found.end()
        raise Mismatch(f"a string in a tool call is not closed by {tail.replace(GAP, '')!r}")

    def _fittest(self, node: Node, readings: Sequence[Reading]) -> Found:
        """The first reading that is valid, or else of a kind that might be, or else readable at all."""
        found = list(self._readable(readings))
        likely = [one for one in found if kind_of(one[0]) & node.kinds] or found
        if all(one == likely[0] for one in likely[1:]):
            return likely[0]
        return next((one for one in likely if self._is_valid(node, one[0])), likely[0])

    def _readable(self, readings: Sequence[Reading]) -> Iterator[Found]:
        failures = []
        for reading in readings:
            try:
                yield reading()
            except Mismatch as failure:
                failures.append(failure)
        if len(failures) == len(readings):
            raise failures[-1]

    def _is_valid(self, node: Node, value: Any) -> bool:
        try:
            return node.nodes.has_value(self.op, [*node.schemas, constant(freeze(value))])
        except ValueError:  # a number that no double can hold
            return False
