"""The lexeme for a JSON string that must differ from some others, however either is escaped.

Only the few tokens that follow a rival's own spelling can fail where the plain string would not. They
are found and pruned, and the rest of the work is the plain string's, which all schemas share.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enforcer.automata.decoding import candidates, characters
from enforcer.automata.lexeme import LONGEST_ENDING, Endings, Group, Split, Tag, set_bits, token_set, unpack
from enforcer.automata.search import distance, edges, is_infinite, never_narrows
from enforcer.automata.terms import EVERYTHING, NEVER, UNBOUNDED
from enforcer.automata.text import ANY_STRING, Text
from enforcer.automata.wordsets import WordSet, after_prefix, common, first_characters
from enforcer.caches import SHARED, spend
from enforcer.native import Ints
from enforcer.vocabulary.trie import Trie

_ONLY_EMPTY = frozenset([""])


class Distinct(NamedTuple):
    text: Text
    rivals: WordSet  # what is left of each string that this one could still become

    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> "Distinct | Text | None":
        text, rivals = self
        before = len(exits)
        after = text.consume(data, start, exits)
        if after is text is ANY_STRING and data.isascii() and 92 not in data:  # the usual case, taken quickly
            rivals = after_prefix(rivals, data[start:].decode())
            return tuple.__new__(Distinct, (text, rivals)) if rivals else text
        if after is not None:
            return distinct(after, after_prefix(rivals, characters(text.pending, data[start:])))
        if len(exits) > before and characters(text.pending, data[start : exits[-1][0] - 1]) in rivals:
            exits.pop()
        return None

    def split(self, trie: Trie) -> Split:
        pruned = self._pruned(trie)
        if not pruned:
            return self.text.split(trie)
        found = self.text.scanned(trie, pruned).split
        # The end of a rival is the same in every schema.
        return SHARED.keep(trie.splits, self, found, 500) if self.rivals == _ONLY_EMPTY else found

    def _pruned(self, trie: Trie) -> tuple[int, ...]:
        """The nodes at which the string has become a rival, or can become nothing else."""
        text, rivals = self
        if text is not ANY_STRING and (text.pending or text.most != UNBOUNDED or not never_narrows(text.term)):
            return tuple(sorted(node for node, state in self._near_rivals(trie) if state is None))
        words, nodes = trie.memo.get("closers") or _closers(trie)
        spelled = common(rivals, words)
        return tuple(sorted([node for word in spelled for node in nodes[word]])) if spelled else ()

    def _near_rivals(self, trie: Trie) -> Iterator[tuple[int, "Distinct | None"]]:
        """Each node where the string still has a rival, with its state; or has just failed because of one."""
        stack = [(0, self)]
        while stack:
            node, state = stack.pop()
            spend(2000)
            wanted = None
            if not state.text.pending:  # a rival's next character, the closing quote for an empty one, or an escape
                firsts = first_characters(state.rivals)
                wanted = bytes({92, *(first.encode(errors="replace")[0] if first else 34 for first in firsts)})
            for byte, below in trie.children(node, wanted):
                exits: list[tuple[int, Tag]] = []
                after = state.consume(bytes([byte]), 0, exits)
                if isinstance(after, Distinct):
                    stack.append((below, after))
                    yield below, after
                elif after is None and not exits and (state.text.consume(bytes([byte]), 0, exits) or exits):
                    yield below, None

    def completions(self) -> Iterator[str]:
        return (word for word in self.text.completions() if word not in self.rivals)

    def endings(self) -> Endings:
        if max(self.text.least, distance(self.text.term)) > LONGEST_ENDING:
            return ()
        return self.text.ending(next(self.completions()))

    def groups(self, trie: Trie) -> list[Group]:
        detours = self._detours(trie)
        groups = self.text.groups(trie, self._pruned(trie))
        if detours:
            moved = unpack(b"".join(ids for _, _, ids in detours))
            kept = np.zeros(trie.words, np.int32)
            set_bits(kept, moved)
            kept = ~kept
            groups = [(ends, row if row is None else row & kept, _filtered(ids, kept)) for ends, row, ids in groups]
        return groups + detours

    def _detours(self, trie: Trie) -> list[Group]:
        """The tokens after which the plain string's ending would make a rival."""
        found: list[Group] = []
        for node, state in self._near_rivals(trie):
            if state and trie.entries(node) and (state.text != ANY_STRING or "" in state.rivals):
                found.append((state.endings(), *token_set(trie, trie.ids[trie.entries(node)])))
        return found

    def reach(self, trie: Trie) -> int:
        text = self.text
        if text.term is EVERYTHING and text.most == UNBOUNDED:
            return 2 * text.reach(trie)  # one or two characters more get clear of every rival
        return max([text.reach(trie), *(len(ending) for ends, _, _ in self._detours(trie) for ending, _ in ends)])


def _filtered(ids: bytes, kept: Ints) -> bytes:
    tokens = unpack(ids)
    return tokens[kept[tokens >> 5] >> (tokens & 31) & 1 == 1].tobytes()


def distinct(text: Text, rivals: WordSet) -> Distinct | Text | None:
    """The strings of `text` that are not rivals, or None if there are none."""
    if not rivals:
        return text
    result = tuple.__new__(Distinct, (text, rivals))
    if text.term is EVERYTHING and not 0 <= text.most <= 2:
        return result
    if any(characters(text.pending, ending[:-1]) not in rivals for ending, _ in text.shared_endings()):
        return result
    if _outnumbers(text, len(rivals)):
        return result
    return None if next(result.completions(), None) is None else result


def _outnumbers(text: Text, count: int) -> bool:
    """True only if the text has more completions than that."""
    term, _, _, most, pending = text
    classes, targets = edges(term)
    allowed = candidates(pending) if pending else None
    for members, target in zip(classes.members, targets, strict=True):
        if distance(target) < (NEVER if most == UNBOUNDED else most):
            size = len(members if allowed is None else members & allowed)
            if size > count or (size and most == UNBOUNDED and is_infinite(target)):
                return True
    return False


def _closers(trie: Trie) -> tuple[frozenset[str], dict[str, list[int]]]:
    """The strings that a token closes, and the nodes where each does."""
    found: dict[str, list[int]] = {}
    for node in trie.nodes_of(ord('"')).tolist():
        path = trie.path(node)
        exits: list[tuple[int, Tag]] = []
        ANY_STRING.consume(path, 0, exits)
        if exits == [(len(path), None)]:
            found.setdefault(characters(0, path[:-1]), []).append(node)
    return SHARED.keep(trie.memo, "closers", (frozenset(found), found), 400 + 300 * len(found))
