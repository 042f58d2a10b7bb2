"""Keeps the name of a control token in users' text from becoming that token.

A mark goes inside each such name before the chat template sees it, so the tokenizer does not know the name. The mark is
then cut out of the tokens, by their exact bytes. A text that names no control token is tokenized as it always is.
"""

import bisect
import functools
import itertools
import re
import secrets
from collections.abc import Iterable, Mapping
from typing import Any

from enforcer.constraints.vocabulary import Vocabulary

_MARK = f"zq{secrets.token_hex(6)}qz"  # letters and digits, which no template escapes
_LIKE_A_MARKER = re.compile(r"[<\[].+[>\]]")
_OWN = re.compile("think|thought|tool.?call", re.IGNORECASE)


class ControlTokens:
    """The special tokens of a vocabulary, and those of its `added` tokens that look like markers."""

    def __init__(self, vocabulary: Vocabulary, added: Iterable[str]) -> None:
        self._vocabulary = vocabulary
        markers = frozenset(filter(_LIKE_A_MARKER.fullmatch, added))
        self._all = markers.union(vocabulary.special_tokens)
        self._foreign = frozenset(itertools.filterfalse(_OWN.search, markers)).union(vocabulary.special_tokens)

    def escaped(self, value: Any, *, is_own: bool = False) -> Any:
        """A copy of a text, or of plain data, in which no name will become a token.

        Args:
            is_own: The model wrote it, so it keeps its markers of reasoning and calls, if they are text.
        """
        if isinstance(value, str):
            return _openings(self._foreign if is_own else self._all).sub(rf"\g<0>{_MARK}", value)
        if isinstance(value, Mapping):
            return {self.escaped(key): self.escaped(item, is_own=is_own) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.escaped(item, is_own=is_own) for item in value]
        return value

    @staticmethod
    def plain(text: str) -> str:
        """A text as it was before it was escaped."""
        return text.replace(_MARK, "")

    def unescaped(self, text: str, tokens: list[int]) -> list[int]:
        """The tokens of a text, without its marks."""
        if _MARK not in text:
            return tokens
        texts = [self._vocabulary.token_bytes(token) or b"\xff" for token in tokens]
        data, starts = b"".join(texts), [0, *itertools.accumulate(map(len, texts))]
        kept, done = [], 0  # in bytes
        for start, end in [*(mark.span() for mark in re.finditer(_MARK.encode(), data)), (len(data), len(data))]:
            first, last = bisect.bisect_left(starts, done), bisect.bisect_right(starts, start) - 1
            if first > last:  # one token runs from a mark into the next
                kept += self._vocabulary.spell(data[done:start])
            else:
                head, tail = data[done : starts[first]], data[starts[last] : start]
                kept += [*self._vocabulary.spell(head), *tokens[first:last], *self._vocabulary.spell(tail)]
            done = end
        return kept


@functools.lru_cache(maxsize=8)
def _openings(names: frozenset[str]) -> re.Pattern[str]:
    """Matches the first character of each name, so also of names that overlap."""
    groups = itertools.groupby(sorted(name for name in names if len(name) > 1), key=lambda name: name[0])
    branches = [f"{re.escape(first)}(?={'|'.join(re.escape(name[1:]) for name in group)})" for first, group in groups]
    return re.compile("|".join(branches) or "(?!)")
