"""The lexeme for raw text in which a special token may come too, and then counts as its name."""

# mypyc: machine

from typing import final

from enforcer.engine.lexemes.lexeme import Lexeme, Split, Stops
from enforcer.engine.lexemes.text import LAST, Text
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import shared
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.engine.vocabulary.vocabulary import BY_ID, TokenIndex


@final
@mypyc_attr(acyclic=True)
class NamedText(Lexeme):
    def __init__(self, text: Text, tokens: TokenIndex) -> None:
        self.text, self.tokens = text, tokens

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NamedText) and self.text == other.text and self.tokens is other.tokens

    @property
    def nbytes(self) -> int:
        return 160

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "NamedText | None":
        text: Text | None = self.text
        while text and start < len(data):
            named = BY_ID.search(data, start) if 0xFF in data else None
            if named and named.start() == start:
                name = self.tokens.written(int(named[1]))
                inner: Stops = []
                text, start = text.consume(op, name, 0, inner), named.end()
                if (len(name), None) in inner:
                    stops.append((start, None))
            else:
                stop = named.start() if named else len(data)
                text, start = text.consume(op, data[:stop], start, stops), stop
        return text and (self if text == self.text else NamedText(text, self.tokens))

    def split(self, op: Operation, trie: Trie) -> Split:
        return _split(op, self, trie)

    def parts(self, trie: Trie) -> list[tuple[Text, Trie]]:
        """The text over the trie and, if its tokens are whole, over the special tokens' names."""
        text = self.text
        names = Text(text.term, LAST, text.least, text.most, text.pending), self.tokens.names
        return [(text, trie), names] if self.tokens.is_whole(trie) else [(text, trie)]


@shared(lambda _, split: split.nbytes)
def _split(op: Operation, lexeme: NamedText, trie: Trie) -> Split:
    splits = [text.split(op, part) for text, part in lexeme.parts(trie)]
    return Split.around(TokenSet.union(*splits), splits[0].exits)
