"""The terms that dialects ask for beyond a regex: `&` and `~` inside a terminal, and the substrings of a text."""

import itertools
import re
from collections.abc import Iterable, Sequence
from sys import getsizeof

from enforcer.engine.errors import ConstraintError
from enforcer.engine.regular.charsets import CharSet
from enforcer.engine.regular.terms import EMPTY_TEXT, EVERYTHING, NOTHING, Context, Term
from enforcer.engine.regular.translate import xgrammar_term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared

_ESCAPE_OR_LOOKAROUND = re.compile(r"(\\[bB]|\(\?<?[=!])|\\.", re.DOTALL)
_XGRAMMAR_FLAGS = {"i": re.IGNORECASE, "s": re.DOTALL, "u": re.NOFLAG}


class _Sealed(Term):
    """A language that is judged on its own text alone, so that more may follow an intersection or a complement."""

    __slots__ = ("body",)

    def __init__(self, body: Term) -> None:
        super().__init__(body.nullable, body.least, body.firsts, False, False)
        self.body = body

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        return sealed(op, self.body.derive(op, character))

    def _guard(self, op: Operation, context: Context) -> Term:
        return EVERYTHING if self.nullable else NOTHING


def sealed(op: Operation, term: Term) -> Term:
    return term if term.plain or isinstance(term, _Sealed) else _sealed(op, term)


@shared(200)
def _sealed(op: Operation, term: Term) -> Term:
    op.spend(30)
    return _Sealed(term)


def xgrammar_match(op: Operation, pattern: str, flags: str, alphabet: CharSet) -> Term:
    """The term for a regex in XGrammar's dialect, whose classes and letter case are ASCII's."""
    if unknown := set(flags) - _XGRAMMAR_FLAGS.keys():
        raise ConstraintError(f"the regex flag {min(unknown)!r} is not supported")
    term = xgrammar_term(op, pattern, sum(_XGRAMMAR_FLAGS[flag] for flag in set(flags)), alphabet)
    if not term.plain and any(_ESCAPE_OR_LOOKAROUND.findall(pattern)):
        raise ConstraintError("lookaround and word boundaries are not supported in this syntax")
    return sealed(op, term)


class _Chunks:
    """A text, and for each offset in it the number of characters to the next cut."""

    def __init__(self, chunks: Sequence[str]) -> None:
        self.text = "".join(chunks)
        self.owed = [-offset % len(chunk) for chunk in chunks for offset in range(len(chunk))] + [0]


class _Substring(Term):
    """The rest of a run of chunks, from any of the offsets at which the text so far may have ended."""

    __slots__ = ("chunks", "moves")

    def __init__(self, chunks: _Chunks, offsets: Iterable[int], least: int) -> None:
        moves: dict[int, list[int]] = {}
        for offset in offsets:
            if offset < len(chunks.text):
                moves.setdefault(ord(chunks.text[offset]), []).append(offset + 1)
        super().__init__(not least, least, frozenset([CharSet((code, code + 1)) for code in moves]), True, False)
        self.chunks, self.moves = chunks, moves

    def __sizeof__(self) -> int:
        return 200 + getsizeof(self.firsts) + sum([300 + 40 * len(offsets) for offsets in self.moves.values()])

    def _derive(self, op: Operation, character: int, context: Context) -> Term:
        offsets = self.moves.get(character)
        return _substring(op, self.chunks, tuple(offsets)) if offsets else NOTHING


@shared(lambda key, term: getsizeof(key[1]) + getsizeof(term))
def _substring(op: Operation, chunks: _Chunks, offsets: tuple[int, ...]) -> Term:
    op.spend(30 + len(offsets))
    if offsets == (len(chunks.text),):
        return EMPTY_TEXT
    return _Substring(chunks, offsets, min(map(chunks.owed.__getitem__, offsets)))


@shared(lambda key, _: 60 * len(key) + 16 * sum(map(len, key)))
def substrings(op: Operation, chunks: tuple[str, ...]) -> Term:
    """The term for any run of neighbouring chunks, or none."""
    return _substring(op, _Chunks(chunks), tuple(itertools.accumulate(map(len, filter(None, chunks)), initial=0)))
