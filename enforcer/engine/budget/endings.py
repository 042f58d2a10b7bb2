"""Short texts that complete a lexeme or a rule. A schema's examples and a token budget are both made of them."""

# mypyc: machine

import functools
from collections.abc import Iterable
from typing import Any, Final, NamedTuple

from enforcer.engine.budget.outlines import Outline, in_full, length_of
from enforcer.engine.kinds import BARE
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, End, Lexeme, Tag
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.lexemes.named_text import NamedText
from enforcer.engine.lexemes.one_token import OneToken
from enforcer.engine.lexemes.punctuation import CLOSE, OPENERS, Doubt, Punctuation
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import Text
from enforcer.engine.matching.rules import Rule
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.engine.vocabulary.vocabulary import BY_ID, SPECIAL, special_bytes

UNKNOWN_BYTE: Final = b"\xfe"  # in an ending: a byte that depends on text not yet written
TOO_LONG: Final = UNKNOWN_BYTE * (LONGEST_ENDING + 1)  # stands for any ending that is too long to build


class Ending(NamedTuple):
    text: bytes
    tag: Tag = None  # that the lexeme then gives


Endings = tuple[Ending, ...]


class Group(NamedTuple):
    """Tokens that stay inside a lexeme, and leave it with the same endings."""

    endings: Endings
    tokens: TokenSet


@mypyc_attr(acyclic=True, allow_interpreted_subclasses=True)
class SelfFinishing(Lexeme):
    """A lexeme from a higher layer, which answers a budget's questions itself."""

    def endings(self, op: Operation) -> Endings:
        raise NotImplementedError

    def groups(self, op: Operation, trie: Trie) -> list[Group]:
        raise NotImplementedError

    def reach(self, op: Operation, trie: Trie) -> int:
        raise NotImplementedError


@mypyc_attr(allow_interpreted_subclasses=True)
class Finishable(Rule):
    """A rule that can say how to finish it, as every constraint's must."""

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        """Short bytes that take the rule from there to its return. More than LONGEST_ENDING stand for too many."""
        raise NotImplementedError

    def outline(self, op: Operation, position: Any, tag: Any) -> Outline:
        """The same ending, for a rule that can owe more than is worth writing out at every step."""
        return (self.ending(op, position, tag),)

    def is_on_the_way(self, op: Operation, position: Any, tag: Any) -> bool:
        """Whether surely no other tag of the same lexeme makes for a shorter output."""
        return False

    def reach(self, op: Operation, position: Any) -> int:
        """An upper bound on the bytes of an ending from this position, for any tag."""
        return length_of(self.outline(op, position, None))


class Outlined(Finishable):
    """A rule that gives its endings as outlines."""

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return in_full(self.outline(op, position, tag))


def joined(parts: Iterable[bytes], separator: bytes = b"") -> bytes:
    parts = list(parts)
    return separator.join(parts) if sum(map(len, parts)) <= LONGEST_ENDING else TOO_LONG


def weight(ending: bytes) -> int:
    """An ending's length with a special token as one byte, so that a marker's tokens win over its name spelt out."""
    return len(BY_ID.sub(SPECIAL, ending))


def endings_of(op: Operation, lexeme: Lexeme) -> Endings:
    """A lexeme's shortest ending for each tag; none if it is too long or unknown."""
    match lexeme:
        case Literals():
            return literal_endings(lexeme, lexeme.texts(), 0)
        case Punctuation():
            return punctuation_endings(lexeme)
        case Text() | Distinct():
            text = lexeme.text if isinstance(lexeme, Distinct) else lexeme
            return () if text.is_too_long(op) else (Ending(text.spelled(lexeme.shortest(op))),)
        case Span():
            return () if lexeme.fewest_characters() > LONGEST_ENDING else (Ending(lexeme.spelled(lexeme.shortest(op))),)
        case NamedText():
            return endings_of(op, lexeme.text)
        case OneToken():
            return (Ending(special_bytes(lexeme.example)),)
        case SelfFinishing():
            return lexeme.endings(op)
        case End():
            return (Ending(b""),)
    assert isinstance(lexeme, Doubt)
    return ()


def first_ending(op: Operation, lexeme: Lexeme) -> bytes:
    return next((ending.text for ending in endings_of(op, lexeme)), TOO_LONG)


def literal_endings(lexeme: Literals, texts: list[bytes], skip: int) -> Endings:
    """The endings through some of a lexeme's texts, once their first `skip` bytes are written."""
    if lexeme.read is None:
        return (Ending(min(texts, key=weight if SPECIAL in lexeme.blob else len)[skip:]),)
    return tuple([Ending(text[skip:], lexeme.read + text) for text in texts])


@functools.cache  # there are few such lexemes
def punctuation_endings(punctuation: Punctuation) -> Endings:
    found = [Ending(b"", BARE)] if punctuation.is_bare else []
    for byte, move in punctuation.moves.items():
        if not isinstance(move, Punctuation):
            found.append(Ending(bytes([byte]), move))
        elif move is not punctuation.moves.get(ord("\n")):  # whitespace that may be left out
            found += [Ending(bytes([byte]) + text, tag) for text, tag in punctuation_endings(move)]
    order: list[Tag] = [*OPENERS, CLOSE]
    return tuple(sorted(found, key=lambda ending: order.index(ending.tag)))
