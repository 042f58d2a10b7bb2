"""JSON values in a hashable form whose equality is JSON Schema's: 1 is 1.0, and is not true."""

import json
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from enforcer.engine.kinds import ARRAY, BOOLEAN, NULL, NUMBER, OBJECT, STRING
from enforcer.engine.regular.wordsets import NO_WORDS, WordSet, with_word

Number = int | Fraction
# A kind and a payload: None, a bool, a Number, a str, a tuple of values, or a frozenset of (key, value).
Value = tuple[int, Any]


def exact(number: float | Decimal) -> Number:
    """The exact value of a number, where a float stands for the decimal that it prints as."""
    if isinstance(number, int):
        return number
    if not math.isfinite(number) or abs(Decimal(number).adjusted()) > 400:
        raise ValueError(f"{number} is not a finite double")
    numerator, denominator = Decimal(str(number)).as_integer_ratio()
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def freeze(data: Any) -> Value:
    if isinstance(data, str):
        return STRING, data
    if data is None or isinstance(data, bool):
        return NULL if data is None else BOOLEAN, data
    if isinstance(data, list):
        return ARRAY, tuple(map(freeze, data))
    if isinstance(data, dict):
        return OBJECT, frozenset((key, freeze(item)) for key, item in data.items())
    return NUMBER, exact(data)


EXACT_JSON = json.JSONDecoder(parse_float=Decimal)


def parse(text: bytes) -> Value:
    return freeze(EXACT_JSON.decode(text.decode()))


class Taken(NamedTuple):
    """The values that an array of unique items already has."""

    strings: WordSet = NO_WORDS
    others: frozenset[Value] = frozenset()

    def has(self, value: Value) -> bool:
        return value[1] in self.strings if value[0] == STRING else value in self.others

    def plus(self, value: Value) -> "Taken":
        if value[0] == STRING:
            return Taken(with_word(self.strings, value[1]), self.others)
        return Taken(self.strings, self.others | {value})


# In reversed JSON, a quote that a backslash follows is an escaped one.
_REVERSED_PIECE = re.compile(rb'"(?:[^"]|"(?=\\))*+"?|[-+.\w]+|.', re.DOTALL)


def last_value(backwards: Iterator[bytes]) -> Value:
    """The JSON value that a text ends with, given the text's pieces from last to first."""
    text, wanted = b"", 16
    while True:
        pieces, size = [text], len(text)
        while size < wanted and (piece := next(backwards, None)) is not None:
            pieces.append(piece[::-1])
            size += len(piece)
        text, depth = b"".join(pieces), 0
        for found in _REVERSED_PIECE.finditer(text):
            depth += (found.group() in b"]}") - (found.group() in b"[{")
            if not depth:
                if found.end() < size or size < wanted:
                    return parse(text[found.end() - 1 :: -1])
                break
        wanted = 2 * size
