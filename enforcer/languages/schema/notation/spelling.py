"""How keys and known values are written in a notation."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from enforcer.engine.budget.endings import TOO_LONG, joined
from enforcer.engine.kinds import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING
from enforcer.engine.regular.terms import UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.notations import KEY, Brackets, Notation, Wrap
from enforcer.languages.parts.markers import Markers
from enforcer.languages.schema.nodes.spelling import FreeKeys
from enforcer.languages.schema.notation import python_strings

# A budget must leave room to write a key again before it knows the key. With little room, only a short one is allowed.
SHORT_REPEATED_KEY, _LONGEST_REPEATED_KEY = 32, 255
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
_KINDS = {type(None): NULL, bool: BOOLEAN, str: STRING, list: ARRAY, dict: OBJECT}


class _Digits(bytes):
    """A number, as it was spelt."""

    __slots__ = ()


_KEEPING_DIGITS = json.JSONDecoder(
    parse_int=lambda text: _Digits(text, "ascii"), parse_float=lambda text: _Digits(text, "ascii")
)


def kind_of(value: Any) -> int:
    return _KINDS.get(type(value), NUMBER)


def inner_of(notation: Notation) -> Notation | None:
    """The notation of nested arrays and objects, or None for JSON."""
    return notation.nested if isinstance(notation.nested, Notation) else notation if notation.nested == "same" else None


def free_keys(notation: Notation) -> FreeKeys:
    if notation.key_spelling == "python":
        return FreeKeys("(?s).*")
    rest, first = notation.key_characters, notation.first_key_characters or notation.key_characters
    pattern = f"(?! ){first}{rest}*(?<! )" if re.match(rest, " ") else f"{first}{rest}*"
    is_repeated = any(KEY in wrap.tail for wrap in notation.members)
    return FreeKeys(pattern, _LONGEST_REPEATED_KEY if is_repeated else UNBOUNDED)


def key_spellings(notation: Notation, key: str, closing: str) -> list[str]:
    """Spell a key, without the texts around it, of which `closing` is the second. The plainest comes first."""
    if notation.key_spelling == "python":
        return python_strings.spellings(key, closing)
    return [key.translate(_ENTITIES) if notation.key_spelling == "xml" else key]


class Speller(NamedTuple):
    """Respells the endings that the rules for JSON give."""

    op: Operation
    markers: Markers
    notation: Notation

    def marker(self, layout: str) -> bytes:
        return self.markers.shortest(self.op, layout)

    def members(self, members: list[bytes] | None, form: int = 0) -> list[bytes]:
        """Respell an object's members, with the first one's key in the given form."""
        if members is None or sum(map(len, members)) > LONGEST_ENDING:
            return [TOO_LONG]
        return list(self._members(_KEEPING_DIGITS.decode("{" + b",".join(members).decode() + "}"), form))

    def items(self, items: list[bytes] | None) -> list[bytes]:
        if items is None or sum(map(len, items)) > LONGEST_ENDING:
            return [TOO_LONG]
        return [self._wrapped(self.notation.items, _KEEPING_DIGITS.decode(item.decode()), "") for item in items]

    def closed(self, brackets: Brackets, parts: list[bytes], *, is_first: bool) -> bytes:
        """The parts that are left of a container, and its closing bracket."""
        inside = joined(parts if is_first else [b"", *parts], self.marker(brackets.separator))
        return joined((inside, self.marker(brackets.closing)))

    def _members(self, members: dict[str, Any], form: int = 0) -> Iterator[bytes]:
        for key, value in members.items():
            (opening, closing), form = self.notation.keys[form], 0
            spelled = key_spellings(self.notation, key, closing)[0]
            head = self.marker(opening) + spelled.encode() + self.marker(closing)
            yield joined((head, self._wrapped(self.notation.members, value, spelled)))

    def _wrapped(self, wraps: tuple[Wrap, ...], value: Any, key: str) -> bytes:
        wrap = next(wrap for wrap in wraps if wrap.kinds & kind_of(value))
        inner = inner_of(self.notation)
        if isinstance(value, list | dict) and inner:
            text = self._replace(notation=inner)._container(value)
        else:
            text = value.encode() if isinstance(value, str) and wrap.spelling == "raw" else self._json(value)
        return joined((self.marker(wrap.head), text, self.marker(wrap.tail.replace(KEY, key))))

    def _container(self, value: list[Any] | dict[str, Any]) -> bytes:
        notation = self.notation
        if isinstance(value, dict):
            brackets, parts = notation.object_brackets, list(self._members(value))
        else:
            brackets, parts = notation.array_brackets, [self._wrapped(notation.items, item, "") for item in value]
        return joined((self.marker(brackets.opening), self.closed(brackets, parts, is_first=True)))

    def _json(self, value: Any) -> bytes:
        if isinstance(value, dict):
            return b"{%s}" % b",".join([self._json(key) + b":" + self._json(item) for key, item in value.items()])
        if isinstance(value, list):
            return b"[%s]" % b",".join(map(self._json, value))
        return value if isinstance(value, _Digits) else json.dumps(value, ensure_ascii=False).encode()
