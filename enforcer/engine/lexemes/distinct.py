"""The lexeme for a JSON string that must differ from some others, however either is escaped.

Only the few tokens that follow a rival's own spelling can fail where the plain string would not. They
are found and pruned, and the rest of the work is the plain string's, which all schemas share.
"""

# mypyc: machine

from collections.abc import Iterator
from typing import Final, NamedTuple, final

from enforcer.engine.lexemes.lexeme import Lexeme, Split, Stops
from enforcer.engine.lexemes.text import ANY_STRING, Text, first_unusual
from enforcer.engine.regular.decoding import candidates, characters
from enforcer.engine.regular.search import distance, edges, is_infinite, never_narrows
from enforcer.engine.regular.terms import EVERYTHING, NEVER, UNBOUNDED
from enforcer.engine.regular.wordsets import WordSet, after_prefix, common, first_characters
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table, footprint
from enforcer.engine.vocabulary.trie import Trie


@final
@mypyc_attr(acyclic=True)
class Distinct(Lexeme):
    def __init__(self, text: Text, rivals: WordSet) -> None:
        self.text = text
        self.rivals = rivals  # what is left of each string that this one could still become

    def __hash__(self) -> int:
        return hash((self.text, self.rivals))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Distinct) or self.text != other.text:
            return False
        return self.rivals is other.rivals or self.rivals == other.rivals

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Distinct | Text | None":
        text, rivals = self.text, self.rivals
        if text is ANY_STRING and first_unusual(data, start) == len(data):  # the usual case, taken quickly
            rivals = after_prefix(rivals, data[start:].decode())
            return Distinct(text, rivals) if rivals else text
        before = len(stops)
        after = text.consume(op, data, start, stops)
        if after is not None:
            return distinct(op, after, after_prefix(rivals, characters(text.pending, data[start:])))
        if len(stops) > before and characters(text.pending, data[start : stops[-1][0] - 1]) in rivals:
            stops.pop()
        return None

    @property
    def nbytes(self) -> int:
        return 380 + (200 * len(self.rivals) if isinstance(self.rivals, frozenset) else 0)

    def split(self, op: Operation, trie: Trie) -> Split:
        text, rivals = self.text, self.rivals
        if text is ANY_STRING:
            closers = _closers(op, trie)
            if isinstance(rivals, frozenset) and rivals.isdisjoint(closers.words):
                return closers.plain
        return text.scanned(op, trie, self.pruned(op, trie)).split

    def pruned(self, op: Operation, trie: Trie) -> tuple[int, ...]:
        """The nodes at which the string has become a rival, or can become nothing else."""
        text, rivals = self.text, self.rivals
        if text is not ANY_STRING and (text.pending or text.most != UNBOUNDED or not never_narrows(op, text.term)):
            return tuple(sorted(node for node, state in self.near_rivals(op, trie) if state is None))
        closers = _closers(op, trie)
        spelled = common(rivals, closers.words)
        return tuple(sorted([node for word in spelled for node in closers.nodes[word]])) if spelled else ()

    def near_rivals(self, op: Operation, trie: Trie) -> Iterator[tuple[int, "Distinct | None"]]:
        """Each node where the string still has a rival, with its state; or has just failed because of one."""
        stack = [(0, self)]
        while stack:
            node, state = stack.pop()
            op.spend(200)
            wanted = None
            if not state.text.pending:  # a rival's next character, the closing quote for an empty one, or an escape
                firsts = first_characters(state.rivals)
                wanted = bytes({92, *[first.encode(errors="replace")[0] if first else 34 for first in firsts]})
            for byte, below in trie.children(node, wanted):
                stops: Stops = []
                after = state.consume(op, bytes([byte]), 0, stops)
                if isinstance(after, Distinct):
                    stack.append((below, after))
                    yield below, after
                elif after is None and not stops and (state.text.consume(op, bytes([byte]), 0, stops) or stops):
                    yield below, None

    def completions(self, op: Operation) -> Iterator[str]:
        for word in self.text.completions(op):
            if word not in self.rivals:
                yield word

    def shortest(self, op: Operation) -> str:
        return next(self.completions(op))


def distinct(op: Operation, text: Text, rivals: WordSet) -> Distinct | Text | None:
    """The strings of `text` that are not rivals, or None if there are none."""
    if not rivals:
        return text
    result = Distinct(text, rivals)
    if text.term is EVERYTHING and not 0 <= text.most <= 2:
        return result
    if not text.is_too_long(op) and text.shortest(op) not in rivals:
        return result
    if _outnumbers(op, text, len(rivals)):
        return result
    known = _HAS_OTHER.entries(op).get(result)
    if known is None:
        known = _HAS_OTHER.keep(op, result, next(result.completions(op), None) is not None)
    return result if known else None


# A finite pattern is asked this at each byte of each key that it already has.
_HAS_OTHER: Final = Table[Distinct, bool](lambda key, _: key.nbytes, is_shared=False)


def _outnumbers(op: Operation, text: Text, count: int) -> bool:
    """Whether the text surely has more than `count` completions."""
    most, pending = text.most, text.pending
    classes, targets = edges(op, text.term)
    allowed = candidates(pending) if pending else None
    for members, target in zip(classes.members, targets, strict=True):
        if distance(op, target) < (NEVER if most == UNBOUNDED else most):
            size = len(members if allowed is None else members & allowed)
            if size > count or (size and most == UNBOUNDED and is_infinite(op, target)):
                return True
    return False


class _Closers(NamedTuple):
    words: frozenset[str]  # the strings that a token closes
    nodes: dict[str, list[int]]  # where each does
    plain: Split  # of a string with no rivals


_CLOSERS: Final = Table[Trie, _Closers](lambda _, found: footprint(found.words, found.nodes), is_shared=True)


def _closers(op: Operation, trie: Trie) -> _Closers:
    return _CLOSERS.get(op, trie) or _CLOSERS.keep(op, trie, _find_closers(op, trie))


def _find_closers(op: Operation, trie: Trie) -> _Closers:
    found: dict[str, list[int]] = {}
    for node in trie.nodes_of(ord('"')).tolist():
        path = trie.path(node)
        stops: Stops = []
        ANY_STRING.consume(op, path, 0, stops)
        if stops == [(len(path), None)]:
            found.setdefault(characters(0, path[:-1]), []).append(node)
    return _Closers(frozenset(found), found, ANY_STRING.split(op, trie))
