"""The lexeme for a JSON string that must differ from some others, however either is escaped.

Only the few tokens that follow a rival's own spelling can fail where the plain string would not. They
are found and pruned, and the rest of the work is the plain string's, which all schemas share.
"""

from collections.abc import Iterator
from sys import getsizeof
from typing import NamedTuple

from enforcer.engine.lexemes.lexeme import Split, Stops, split_of
from enforcer.engine.lexemes.text import ANY_STRING, Text, find_unusual
from enforcer.engine.regular.decoding import candidates, characters
from enforcer.engine.regular.search import distance, edges, is_infinite, never_narrows
from enforcer.engine.regular.terms import EVERYTHING, NEVER, UNBOUNDED
from enforcer.engine.regular.wordsets import WordSet, after_prefix, common, first_characters
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, footprint
from enforcer.engine.vocabulary.trie import Trie


class Distinct(NamedTuple):
    text: Text
    rivals: WordSet  # what is left of each string that this one could still become

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Distinct | Text | None":
        text, rivals = self
        if text is ANY_STRING and not find_unusual(data, start):  # the usual case, taken quickly
            rivals = after_prefix(rivals, data[start:].decode())
            return tuple.__new__(Distinct, (text, rivals)) if rivals else text
        before = len(stops)
        after = text.consume(op, data, start, stops)
        if after is not None:
            return distinct(op, after, after_prefix(rivals, characters(text.pending, data[start:])))
        if len(stops) > before and characters(text.pending, data[start : stops[-1][0] - 1]) in rivals:
            stops.pop()
        return None

    @property
    def nbytes(self) -> int:
        return 160 + (4 * getsizeof(self.rivals) if isinstance(self.rivals, frozenset) else 0)

    def split(self, op: Operation, trie: Trie) -> Split:
        text, rivals = self
        if text is ANY_STRING:
            closers: _Closers = op.shared[_CLOSERS].get(trie) or _find_closers(op, trie)
            if type(rivals) is frozenset and rivals.isdisjoint(closers.words):
                return closers.plain
        return text.scanned(op, trie, self.pruned(op, trie)).split

    def pruned(self, op: Operation, trie: Trie) -> tuple[int, ...]:
        """The nodes at which the string has become a rival, or can become nothing else."""
        text, rivals = self
        if text is not ANY_STRING and (text.pending or text.most != UNBOUNDED or not never_narrows(op, text.term)):
            return tuple(sorted(node for node, state in self.near_rivals(op, trie) if state is None))
        words, nodes, _ = _CLOSERS.entries(op).get(trie) or _find_closers(op, trie)
        spelled = common(rivals, words)
        return tuple(sorted([node for word in spelled for node in nodes[word]])) if spelled else ()

    def near_rivals(self, op: Operation, trie: Trie) -> Iterator[tuple[int, "Distinct | None"]]:
        """Each node where the string still has a rival, with its state; or has just failed because of one."""
        stack = [(0, self)]
        while stack:
            node, state = stack.pop()
            op.spend(200)
            wanted = None
            if not state.text.pending:  # a rival's next character, the closing quote for an empty one, or an escape
                firsts = first_characters(state.rivals)
                wanted = bytes({92, *(first.encode(errors="replace")[0] if first else 34 for first in firsts)})
            for byte, below in trie.children(node, wanted):
                stops: Stops = []
                after = state.consume(op, bytes([byte]), 0, stops)
                if isinstance(after, Distinct):
                    stack.append((below, after))
                    yield below, after
                elif after is None and not stops and (state.text.consume(op, bytes([byte]), 0, stops) or stops):
                    yield below, None

    def completions(self, op: Operation) -> Iterator[str]:
        return (word for word in self.text.completions(op) if word not in self.rivals)

    def shortest(self, op: Operation) -> str:
        return next(self.completions(op))


def distinct(op: Operation, text: Text, rivals: WordSet) -> Distinct | Text | None:
    """The strings of `text` that are not rivals, or None if there are none."""
    if not rivals:
        return text
    result = tuple.__new__(Distinct, (text, rivals))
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
_HAS_OTHER = Table[Distinct, bool](lambda key, _: key.nbytes, is_shared=False)


def _outnumbers(op: Operation, text: Text, count: int) -> bool:
    """Whether the text surely has more than `count` completions."""
    term, _, _, most, pending = text
    classes, targets = edges(op, term)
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


_CLOSERS = Table[Trie, _Closers](lambda _, found: footprint(found.words, found.nodes), is_shared=True)


def _find_closers(op: Operation, trie: Trie) -> _Closers:
    found: dict[str, list[int]] = {}
    for node in trie.nodes_of(ord('"')).tolist():
        path = trie.path(node)
        stops: Stops = []
        ANY_STRING.consume(op, path, 0, stops)
        if stops == [(len(path), None)]:
            found.setdefault(characters(0, path[:-1]), []).append(node)
    return _CLOSERS.keep(op, trie, _Closers(frozenset(found), found, split_of(op, ANY_STRING, trie)))
