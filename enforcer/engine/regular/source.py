"""A text that may be quoted: where a span of it may open and close, and the automaton of all its spans."""

import functools

import numpy as np
from numpy.typing import NDArray

from enforcer.engine.kernels.suffixes import suffix_automaton
from enforcer.engine.regular.acyclic import Acyclic
from enforcer.engine.regular.terms import EVERYTHING, Term
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import remembered

_OTHER, _WORD, _MARK = range(3)
_MARKS = r"[\p{M}\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=ZWJ}\p{GCB=V}\p{GCB=T}]"
# Where no spaces part the words, or particles join them as in Korean, each character counts as one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Bopomofo}\p{Yi}\p{Tibetan}\p{Line_Break=SA}ーｰ〆]"
_WORDS = r"[\p{L}\p{N}_\p{Regional_Indicator}]"
_JOINER = 0x200D
_UNCUT, _CUT = 0x80, 0x81
_WORK_PER_CHARACTER = 5

Flags = NDArray[np.bool_]


class Source:
    """A text to quote spans of. A span is not empty, has no lone surrogate, and has no whitespace at either end."""

    is_shared = False

    def __init__(self, text: str, whole_words: bool) -> None:
        self.text, self.whole_words = text, whole_words

    def find(self, text: str) -> tuple[int, int] | None:
        """The offsets of the first span that reads so."""
        if not text or text != text.strip() or text not in self.text or _is_surrogate(_codes(text)).any():
            return None
        start = self._with_cuts.find(bytes([_CUT]) + _interleaved(text, self.whole_words)[1:])
        return None if start < 0 else (start // 4, start // 4 + len(text))

    @functools.cached_property
    def _with_cuts(self) -> bytes:
        return _interleaved(self.text, self.whole_words)

    def prepare(self, op: Operation) -> int:
        """Build the automaton, which no step should wait for. Returns the bytes that the source then holds."""
        op.spend(_WORK_PER_CHARACTER * len(self.text))
        return self._spans.nbytes + 8 * len(self.text)

    def spans(self, op: Operation, term: Term) -> Acyclic:
        """The automaton of the spans that the term matches."""
        return self._spans if term is EVERYTHING else self._spans_within(op, term)

    @remembered(lambda _, found: found.nbytes)
    def _spans_within(self, op: Operation, term: Term) -> Acyclic:
        return self._spans.within(op, term)

    @functools.cached_property
    def _spans(self) -> Acyclic:
        """A suffix automaton, whose labels also say if a span may open there.

        Past a span's first character, its own text decides that. So without the flags it is still deterministic.
        """
        codes = _codes(self.text)
        cuts, is_space = _cuts(codes, self.whole_words)
        labels, ends = codes << 1 | cuts[:-1] & ~is_space, (cuts[1:] & ~is_space).astype(np.int32)
        (lengths, accepts), (origins, labels, targets) = suffix_automaton(labels, ends)
        order, numbers = np.argsort(lengths, kind="stable"), np.empty(len(lengths), np.int32)
        numbers[order] = np.arange(len(lengths))
        kept = ((origins != 0) | (labels & 1 == 1)) & ~_is_surrogate(labels >> 1)
        return Acyclic(numbers[origins[kept]], labels[kept] >> 1, numbers[targets[kept]], accepts[order])


def _codes(text: str) -> Ints:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4").astype(np.int32)


def _is_surrogate(codes: Ints) -> Flags:
    found: Flags = codes >> 11 == 0xD800 >> 11
    return found


def _cuts(codes: Ints, whole_words: bool) -> tuple[Flags, Flags]:
    """Whether the text may be cut at each offset, its end included; and which characters are whitespace."""
    distinct, places = np.unique(codes, return_inverse=True)
    characters = [*map(chr, distinct.tolist())]
    is_space, cuts = np.array([*map(str.isspace, characters)], bool)[places], np.ones(len(codes) + 1, bool)
    if whole_words:
        sorts = np.array(_sorts(characters), np.int8)[places]
        bases = np.maximum.accumulate(np.where(sorts == _MARK, 0, np.arange(len(codes))))
        cuts[:-1] = sorts != _MARK
        cuts[1:-1] &= (sorts[bases[:-1]] != _WORD) | (sorts[1:] != _WORD)
        cuts[1:-1] &= (codes[:-1] != _JOINER) | is_space[1:]
    return cuts, is_space


def _sorts(characters: list[str]) -> list[int]:
    import regex  # slow to import

    is_mark, is_word = regex.compile(_MARKS).match, regex.compile(f"(?!{_UNSPACED}){_WORDS}").match
    return [_MARK if is_mark(one) else _WORD if is_word(one) else _OTHER for one in characters]


def _interleaved(text: str, whole_words: bool) -> bytes:
    """Encode a text with a flag at each offset, so that one search finds a span among any number of lookalikes.

    A character takes three bytes of seven bits, which cannot be taken for a flag.
    """
    codes, mixed = _codes(text), np.zeros((len(text) + 1, 4), np.uint8)
    mixed[:, 0] = np.where(_cuts(codes, whole_words)[0], _CUT, _UNCUT)
    mixed[:-1, 1:] = codes[:, None] >> [14, 7, 0] & 127
    return mixed.tobytes()[:-3]
