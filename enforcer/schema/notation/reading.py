"""Reads values back from a notation. Raw text does not show its type, so the schema decides."""

import contextlib
import functools
import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from enforcer.kinds import ARRAY, BARE, CONTAINERS, OBJECT, STRING
from enforcer.notations import GAP, KEY, Brackets, Notation, Wrap
from enforcer.runtime.operation import Operation
from enforcer.schema.algebra.shapes import constant
from enforcer.schema.nodes.node import Node
from enforcer.schema.notation.spelling import inner_of, kind_of, spell_key
from enforcer.schema.read.values import freeze

Found = tuple[Any, int]  # a value, and where its text ends

_GAP = r"[ \t\r\n]*"
_NUMBER_OR_WORD = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[A-Za-z]+")
_SINGLE_QUOTED = re.compile(r"'((?:[^'\\]|\\.)*)'", re.DOTALL)
_AS_JSON = {"\\'": "'", '"': '\\"'}


class Mismatch(ValueError):
    """The text is not in the notation."""


def pattern_of(layout: str) -> str:
    return _GAP.join(map(re.escape, layout.split(GAP)))


@functools.lru_cache(maxsize=512)
def _regex(layout: str) -> re.Pattern[str]:
    return re.compile(pattern_of(layout))


def _unescaped(single_quoted: str) -> str:
    text: str = json.loads('"' + re.sub(r'\\.|"', lambda one: _AS_JSON.get(one[0], one[0]), single_quoted) + '"')
    return text


class Reader:
    def __init__(self, op: Operation, text: str, decoder: json.JSONDecoder) -> None:
        self.op, self.text, self.decoder = op, text, decoder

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
                ending = re.compile(f"{pattern_of(closing)}(?={heads})")
                for name in sorted(names, key=len, reverse=True):
                    spelled = spell_key(notation, name, closing)
                    if self.text.startswith(spelled, opened.end()):
                        if closed := ending.match(self.text, opened.end() + len(spelled)):
                            return name, spelled, closed.end()
                key = notation.key_characters + (r"|&\w+;" if notation.escapes_keys else "")
                if found := re.compile(f"((?:{key})+?){ending.pattern}").match(self.text, opened.end()):
                    return html.unescape(found[1]) if notation.escapes_keys else found[1], found[1], found.end()
        raise Mismatch(f"expected a key in a tool call, not {self.text[at : at + 40]!r}")

    def _wrapped(self, notation: Notation, wraps: tuple[Wrap, ...], node: Node, key: str, at: int) -> Found:
        # Text that can be read as some other kind of value is one. A longer head is the surer sign.
        ways = [(kind, wrap) for wrap in wraps for kind in (BARE, ARRAY, OBJECT, STRING) if wrap.kinds & kind]
        ways.sort(key=lambda way: (way[0] == STRING, -len(way[1].head)))
        readings = [functools.partial(self._value, notation, wrap, kind, node, key, at) for kind, wrap in ways]
        return self._fittest(node, readings)

    def _value(self, notation: Notation, wrap: Wrap, kind: int, node: Node, key: str, at: int) -> Found:
        at, tail, inner = self._skip(wrap.head, at), wrap.tail.replace(KEY, key), inner_of(notation)
        value: Any
        if kind == STRING and wrap.spelling == "raw":
            return self._raw(notation, tail, at)
        if kind & CONTAINERS and inner:
            value, end = (self.object if kind == OBJECT else self._array)(inner, node, at)
        elif wrap.spelling == "python" and (quoted := _SINGLE_QUOTED.match(self.text, at)):
            value, end = _unescaped(quoted[1]), quoted.end()
        elif kind == BARE and (bare := _NUMBER_OR_WORD.match(self.text, at)):
            words = {other: word for word, other in notation.words}
            value, end = self._json(words.get(bare[0], bare[0]), 0)[0], bare.end()
        else:
            value, end = self._json(self.text, at)
        if not kind_of(value) & kind & wrap.kinds:
            raise Mismatch(f"a value of the wrong kind in a tool call: {self.text[at : at + 40]!r}")
        return value, self._skip(tail, end)

    def _json(self, text: str, at: int) -> Found:
        if not text.startswith(("NaN", "Infinity", "-Infinity"), at):
            with contextlib.suppress(json.JSONDecodeError):
                return self.decoder.raw_decode(text, at)
        raise Mismatch(f"expected a value in a tool call, not {text[at : at + 40]!r}")

    def _raw(self, notation: Notation, tail: str, at: int) -> Found:
        ending = pattern_of(tail)
        if not any(stop in tail for stop in notation.stops):  # the tail alone may be part of the string
            following = [*notation.object_brackets[1:], *notation.array_brackets[1:]]
            ending += (
                "(?=" + "|".join([*(pattern_of(text) for text in following if text.replace(GAP, "")), r"\Z"]) + ")"
            )
        if found := re.compile(ending).search(self.text, at):
            return self.text[at : found.start()], found.end()
        raise Mismatch(f"a string in a tool call is not closed by {tail.replace(GAP, '')!r}")

    def _fittest(self, node: Node, readings: Sequence[Callable[[], Found]]) -> Found:
        """The first that is valid, or else of a kind that might be, or else readable at all."""
        found = list(self._readable(readings))
        likely = [one for one in found if kind_of(one[0]) & node.kinds] or found
        return next((one for one in likely if len(likely) > 1 and self._is_valid(node, one[0])), likely[0])

    def _readable(self, readings: Sequence[Callable[[], Found]]) -> Iterator[Found]:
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
