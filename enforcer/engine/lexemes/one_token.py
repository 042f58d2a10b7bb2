"""The lexeme for one whole token, which no other way of cutting up the same text can stand in for."""

import dataclasses

import numpy as np

from enforcer.engine.lexemes.lexeme import NO_TOKENS, Lexeme, Split, Stops
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.engine.vocabulary.vocabulary import BY_ID, TokenIndex


@dataclasses.dataclass(frozen=True)
class OneToken(Lexeme):
    """One token among some, or outside them. Tokens with the same bytes count as one."""

    tokens: TokenIndex
    texts: frozenset[bytes]
    is_excluding: bool  # it is any token but those
    example: int

    @property
    def nbytes(self) -> int:
        return 100

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> None:
        named = BY_ID.match(data, start)
        if named or not start:
            if ((self.tokens.texts[int(named[1])] if named else data) in self.texts) != self.is_excluding:
                stops.append((named.end() if named else len(data), None))

    def split(self, op: Operation, trie: Trie) -> Split:
        return _split(op, self, trie) if self.tokens.is_whole(trie) else NO_TOKENS


@shared()
def _split(op: Operation, lexeme: OneToken, trie: Trie) -> Split:
    listed = np.array([token for text in lexeme.texts for size, token in trie.along(text) if size == len(text)])
    is_allowed = (np.isin(trie.ids, listed) != lexeme.is_excluding) & (trie.lengths > 0)
    return Split.around(TokenSet.of(trie.ids[is_allowed], trie.words), ())
