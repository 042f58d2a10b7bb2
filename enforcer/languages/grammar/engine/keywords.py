"""Keeps keywords and names from running into each other, in a grammar that ignores spaces and has both."""

import itertools
import re
from collections.abc import Iterator

from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.search import distance, edges
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.regular.unicode import python_class
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.languages.grammar.engine.patterns import Pattern

_LETTERS = CharSet.of_ranges([(ord("A"), ord("Z")), (ord("a"), ord("z"))])
_HEX_LETTERS = 6  # a name has more letters to choose from
_SAMPLED = 100  # members of a class, in which its letters are counted
_LAST_WORD = re.compile(r"(?<!\w)_*[^\W\d_]\w*\Z")


def keep_words_apart(op: Operation, patterns: list[Pattern]) -> None:
    """Bar each keyword and each name from ending before a letter, or before what would go on as a name."""
    if not any(one.is_ignored and one.match_lengths(op, " ") for one in patterns):
        return
    read = [one for one in patterns if not one.is_ignored]
    names = {one: held for one in read if isinstance(one.start, Term) and (held := _name_characters(op, one.start))}
    keywords = {one: length for one in read if names and one not in names and (length := _keyword_length(op, one))}
    if not keywords:
        return
    in_names = CharSet.of_ranges(part for held in names.values() for part in held.ranges())
    openers = CharSet.of(one.start[0] for one in keywords if isinstance(one.start, str) and one.start[0].isalpha())
    letters = _LETTERS | openers | (in_names - CharSet.of("0123456789_"))
    before_names = terms.chars(op, letters | in_names)
    for pattern, held in names.items():
        pattern.barred = terms.chars(op, letters | held)
    for pattern, length in keywords.items():  # one letter may be a number's prefix, as in `v2` or `3x4`
        pattern.barred = before_names if length > 1 else terms.chars(op, letters)


def _live_edges(op: Operation, state: Term) -> Iterator[tuple[CharSet, Term]]:
    classes, targets = edges(op, state)
    return (pair for pair in zip(classes.members, targets, strict=True) if distance(op, pair[1]) != NEVER)


def _letters_in(members: CharSet) -> set[str]:
    """Some of them, each in one case."""
    return {one.upper().lower()[0] for one in map(chr, itertools.islice(members, _SAMPLED)) if one.isalpha()}


@shared()
def _name_characters(op: Operation, start: Term) -> CharSet | None:
    """The word characters of a name: a pattern that holds no space, and has a match that many letters can lengthen."""
    held, is_name = CharSet(()), False
    for state in Pattern(0, start).states(op):
        letters: set[str] = set()
        for members, target in _live_edges(op, state):
            op.spend(50)
            if ord(" ") in members:
                return None
            held |= members
            if state.nullable and target.nullable and not is_name:
                letters |= _letters_in(members)
                is_name = len(letters) > _HEX_LETTERS
    return held & python_class("w", held.cuts[-1] <= 128) if is_name else None


def _keyword_length(op: Operation, pattern: Pattern) -> int:
    """Of the word that it ends with, as far as 2; or 0. In a regex, only two letters that are spelt out count."""
    if isinstance(pattern.start, Term):
        return 2 if _ends_in_a_word(op, pattern.start) else 0
    word = _LAST_WORD.search(pattern.start)
    return min(len(word[0]), 2) if word else 0


@shared(0)
def _ends_in_a_word(op: Operation, start: Term) -> bool:
    """Whether some match ends in two letters with no choice but of their case, or in those and a fixed number."""
    states = set(Pattern(0, start).states(op))
    reached = [(start, 0)]  # each with the count of such characters that lead up to it
    seen = set(reached)
    for state, count in reached:
        if count == 2 and state.nullable:
            return True
        for members, target in _live_edges(op, state) if state in states else ():
            op.spend(50)
            texts = [chr(one) for one in itertools.islice(members, 5)]
            is_letter = len(texts) < 5 and all(map(str.isalpha, texts)) and len(_letters_in(members)) == 1
            is_digit = count == 2 and len(texts) == 1 and texts[0].isdigit()
            after = (target, min(count + 1, 2) if is_letter or is_digit else 0)
            if after not in seen:
                seen.add(after)
                reached.append(after)
    return False
