"""Markers: the fixed texts of a format, in which the name of a special token stands for that token."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from enforcer.engine.budget.endings import TOO_LONG, Finishable
from enforcer.engine.errors import ConstraintError
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.lexemes.named_text import NamedText
from enforcer.engine.lexemes.punctuation import Doubt
from enforcer.engine.lexemes.text import LAST, RAW, Mode, Text
from enforcer.engine.matching.machine import Bottom
from enforcer.engine.matching.rules import Frame, Thread
from enforcer.engine.regular import terms
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.terms import UNBOUNDED, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import remembered
from enforcer.engine.vocabulary.vocabulary import BY_ID, TokenIndex, Vocabulary, special_bytes
from enforcer.languages.notations import GAP
from enforcer.languages.parts.combinators import InTurn, OneLexeme, one_of_texts
from enforcer.languages.styles import marker_pieces

WHITESPACE = " \t\r\n"
_GAPS = re.compile(f"(?:{GAP})+")
_MOST_MIXED = 3  # a marker with more special tokens is spelt with all of them, or with none


class Markers:
    """Spells markers in one vocabulary. With `may_spell`, a special token's name may also be written as text."""

    is_shared = True

    def __init__(self, vocabulary: Vocabulary, missing: Callable[[str], str | None], *, may_spell: bool) -> None:
        self.index, self.missing, self.may_spell = vocabulary._index, missing, may_spell
        self.tokens = {name: token for token, name in vocabulary._names.items()}
        self.end_names = [
            name for name, token in vocabulary.special_tokens.items() if token in vocabulary.eos_token_ids
        ]

    def encode(self, text: str) -> bytes:
        if missing := self.missing(text):
            raise ConstraintError(f"the tokenizer cannot spell {missing!r}, which {text[:60]!r} needs")
        return text.encode()

    def names_in(self, texts: Iterable[str]) -> list[str]:
        """Find the special tokens' names that many markers hold, in one pass."""
        return list(filter("\0".join(texts).__contains__, self.tokens))

    def spellings(self, text: str, names: Iterable[str] | None = None) -> list[bytes]:
        """The ways to spell a text. The one with all its special tokens comes first."""
        ways = []
        for index, piece in enumerate(marker_pieces(text, self.tokens if names is None else names)):
            own = [special_bytes(self.tokens[piece])] if index % 2 else []
            ways.append(own if own and (self.missing(piece) or not self.may_spell) else [*own, self.encode(piece)])
        if len(ways) // 2 > _MOST_MIXED:
            return list(dict.fromkeys(b"".join([way[end] for way in ways]) for end in (0, -1)))
        return list(map(b"".join, itertools.product(*ways)))

    @remembered(lambda key, _: 600 + 4 * len(key[1]))
    def rule(self, op: Operation, layout: str, longest_gap: int = 0) -> Finishable:
        """The rule for a marker. With a length, each GAP stands for whitespace up to it."""
        parts: list[Finishable] = []
        for index, text in enumerate(_GAPS.split(layout) if longest_gap else [layout]):
            if index:
                space = terms.chars(op, CharSet.of(c for c in WHITESPACE if not self.missing(c)))
                parts.append(some_text(terms.repeat(op, space, 0, longest_gap), self.before([text])))
            if text:
                parts.append(one_of_texts(self.spellings(text)))
        return parts[0] if len(parts) == 1 else InTurn(*parts)

    @remembered()
    def shortest(self, op: Operation, layout: str) -> bytes:
        return self.spellings(layout.replace(GAP, ""))[0]

    @staticmethod
    def before(layouts: Iterable[str], otherwise: Mode = RAW) -> Mode:
        """The mode of a text that one of these follows. After an empty one comes what `otherwise` says."""
        found = set(LAST)
        for layout in layouts:
            found.update(WHITESPACE.encode() * layout.startswith(GAP))
            first = layout.replace(GAP, "").encode(errors="replace")[:1]
            if not first and isinstance(otherwise, str):
                return RAW
            found.update(first or otherwise)  # type: ignore[arg-type]
        return frozenset(found)

    @classmethod
    def doubt(cls, layouts: Iterable[str]) -> Doubt:
        """Stands in a mask for one of these, if only the text so far can tell whether it may come."""
        firsts = cls.before(layouts)
        return Doubt(None if isinstance(firsts, str) else Literals.of(bytes([byte]) for byte in firsts))

    def endings(self, backwards: Iterator[bytes]) -> Iterator[tuple[str, bool]]:
        """Ever longer ends of an output, with the names of its special tokens, and whether each is all of it."""
        pieces: list[bytes] = []
        while True:
            wanted = 4 * len(pieces) + 16
            pieces += itertools.islice(backwards, wanted - len(pieces))
            data = BY_ID.sub(lambda found: self.index.written(int(found[1])), b"".join(reversed(pieces)))
            yield data.decode(errors="replace"), len(pieces) < wanted


class _EndOfOutput(Finishable):
    """Stands for an end token inside a marker. It leads somewhere only if all that follows may be left out."""

    def resume(self, op: Operation, frame: Frame, tag: Any) -> Sequence[Thread]:
        frames = [frame.parent]
        for outer in frames:  # grows as it goes
            op.spend(10)
            if isinstance(outer.rule, Bottom):
                return ((None, outer),)
            if not isinstance(outer.rule, Finishable):  # a fork
                frames += outer.position
            elif not outer.rule.ending(op, outer.position, None):
                frames.append(outer.parent)
        return ()

    def ending(self, op: Operation, position: Any, tag: Any) -> bytes:
        return TOO_LONG


END_OF_OUTPUT = _EndOfOutput()


def some_text(term: Term, mode: Mode = RAW, most: int = UNBOUNDED, *, special: TokenIndex | None = None) -> OneLexeme:
    """The rule for a term's texts. With an index, its special tokens may come in them."""
    text = Text(term, mode, 0, most)
    return OneLexeme(NamedText(text, special) if special else text, may_be_empty=term.nullable)
