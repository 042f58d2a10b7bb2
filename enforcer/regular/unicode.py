"""Character classes as the real engines define them: each is found by asking the engine, not from a copied table."""

import functools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import regex

from enforcer.regular.charsets import END, CharSet

_PAST_CASED = 0x1F000  # no character from here on has a case


def _characters(stop: int) -> str:
    return np.arange(stop, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _runs(matches: Iterable[Any]) -> CharSet:
    return CharSet(cut for match in matches for cut in match.span())


@functools.cache
def python_class(letter: str, ascii_only: bool) -> CharSet:
    """`\\d`, `\\s` or `\\w`, or in upper case their complements, as `re` reads them."""
    if letter.isupper():
        return ~python_class(letter.lower(), ascii_only)
    return _runs(re.finditer(rf"\{letter}+", _characters(128 if ascii_only else END), re.ASCII if ascii_only else 0))


@functools.cache
def ecma_class(letter: str) -> CharSet:
    if letter.isupper():
        return ~ecma_class(letter.lower())
    if letter == "s":
        return CharSet.of("\t\n\v\f\r\ufeff\u2028\u2029") | named_property("Zs")
    return python_class(letter, True)


@functools.lru_cache(64)
def named_property(name: str) -> CharSet:
    """`\\p{name}`."""
    try:
        if not re.fullmatch(r"[A-Za-z][\w =&.-]*", name):
            raise regex.error(name)
        return _runs(regex.finditer(rf"\p{{{name}}}+", _characters(END)))
    except regex.error:
        raise re.error(f"unknown Unicode property {name!r}") from None


@functools.cache
def _cased() -> tuple[str, CharSet]:
    found: set[str] = set()
    for character in _characters(_PAST_CASED):
        if character.lower() != character or character.upper() != character:
            found.update(character + character.lower() + character.upper())
    return "".join(sorted(found)), CharSet.of(found)


def ignoring_case(source: str, members: CharSet, ascii_only: bool) -> CharSet:
    """What `re` matches without regard to case, for a one-character pattern whose exact matches are `members`."""
    text, cased = _cased()
    return (members - cased) | CharSet.of(re.findall(source, text, re.IGNORECASE | (re.ASCII if ascii_only else 0)))


def class_source(members: CharSet) -> str:
    """The inside of a bracketed class, in Python's syntax."""
    return "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in members.ranges())
