"""Character classes as the real engines define them: each is found by asking the engine, not from a copied table."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from enforcer.engine.regular.charsets import END, CharSet
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared

_PAST_CASED = 0x1F000  # no character from here on has a case
_PAST = {"s": 0x4000, "d": 0x20000, "w": 0x40000}  # nor is in the class: a search of all would hold up a first request


def _characters(stop: int) -> str:
    return str(np.arange(stop, dtype="<u4").view(f"<U{stop}").item())  # a codec would stop at each surrogate


def _runs(matches: Iterable[Any]) -> CharSet:
    return CharSet(cut for match in matches for cut in match.span())


@functools.cache
def python_class(letter: str, ascii_only: bool) -> CharSet:
    """The members of `\\d`, `\\s` or `\\w`, or in upper case their complements, as `re` reads them."""
    if letter.isupper():
        return ~python_class(letter.lower(), ascii_only)
    text = _characters(128 if ascii_only else _PAST[letter])
    return _runs(re.finditer(rf"\{letter}+", text, re.ASCII if ascii_only else 0))


@functools.cache
def ecma_class(letter: str) -> CharSet:
    if letter.isupper():
        return ~ecma_class(letter.lower())
    if letter == "s":
        return CharSet.of("\t\n\v\f\r\ufeff\u2028\u2029") | CharSet.of(_spaces())
    return python_class(letter, True)


def _spaces() -> list[str]:
    return [one for one in map(chr, python_class("s", False)) if unicodedata.category(one) == "Zs"]


@functools.cache
def unicode_class(letter: str) -> CharSet:
    """The members of `\\d`, `\\s` or `\\w` as Unicode defines them for regexes, which Rust follows."""
    return named_property({"d": "Nd", "s": "White_Space", "w": "Word"}[letter])


@functools.lru_cache(64)
def named_property(name: str) -> CharSet:
    """The members of `\\p{name}`."""
    import regex  # slow to import, and few patterns need it

    if found := re.fullmatch(r"[A-Za-z][\w &.-]*([=:] *\w[\w &.-]*)?", name, re.ASCII):
        # `regex` prefers a block to a binary property of the same name, such as IDC, and it drops the sign of L&.
        for spelling in (name if found[1] else f"{name}=Yes", name):
            with contextlib.suppress(regex.error):
                return _runs(regex.finditer(rf"\p{{{spelling.replace('L&', 'LC')}}}+", _characters(END)))
    raise re.error(f"unknown Unicode property {name!r}")


@functools.cache
def _cased() -> tuple[str, CharSet]:
    found: set[str] = set()
    every = _characters(_PAST_CASED)
    for block in (every[start : start + 64] for start in range(0, _PAST_CASED, 64)):
        for character in block if block.lower() != block or block.upper() != block else ():  # few blocks have any
            if character.lower() != character or character.upper() != character:
                found.update(character + character.lower() + character.upper())
    return "".join(sorted(found)), CharSet.of(found)


def ignoring_case(source: str, members: CharSet, ascii_only: bool) -> CharSet:
    """What `re` matches without regard to case, for a one-character pattern whose exact matches are `members`."""
    text, cased = _cased()
    return (members - cased) | CharSet.of(re.findall(source, text, re.IGNORECASE | (re.ASCII if ascii_only else 0)))


@functools.cache
def _foldable(ascii_only: bool) -> tuple[str, CharSet]:
    """The characters with other cases, but for Turkish's two i's: `regex` folds those, and Unicode does not."""
    members = named_property("Changes_When_Casemapped") - CharSet.of("\u0130\u0131")
    members &= CharSet((0, 128 if ascii_only else END))
    return "".join(map(chr, members)), members


@shared()
def simply_folded(op: Operation, members: CharSet, ascii_only: bool) -> CharSet:
    """Add the members' other cases, by Unicode's simple case folding."""
    import regex

    text, foldable = _foldable(ascii_only)
    if not (cased := members & foldable):
        return members
    op.spend(2000 + 100 * len(cased.cuts))
    return members | CharSet.of(regex.findall(f"(?iV0)[{class_source(cased)}]", text))


def class_source(members: CharSet) -> str:
    """The inside of a bracketed class, in Python's syntax."""
    return "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in members.ranges())
