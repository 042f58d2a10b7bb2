"""What a token budget asks of unique items. Their endings are the plain array's, but for those that repeat."""

import itertools
import math
from collections.abc import Iterator

from enforcer.engine.budget.endings import UNKNOWN_BYTE, Ending, Endings, Group, joined
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Stops
from enforcer.engine.lexemes.text import ANY_STRING
from enforcer.engine.regular.wordsets import word_set
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import FIRST, SKIP, Trie
from enforcer.languages.schema.unique.items import UniqueItems
from enforcer.languages.schema.unique.views import View
from enforcer.languages.schema.unique.words import END, first_value, start_and_lead

_MOST_PLANNED = LONGEST_ENDING // 128  # items
_MOST_FOLLOWED = 32
_ONE_BYTE_CHARACTERS = 90


class FinishableItems(UniqueItems):
    __slots__ = ()

    def endings(self, op: Operation) -> Endings:
        plain, taken, text = self.plain, self.taken, self.text()
        head, word = plain.ending(op, self.state, text), b""
        if head is None or plain.least - taken.size > _MOST_PLANNED:
            return ()
        owed = plain.least - taken.size - bool(text)
        if text and self.rivals != ():
            found = self.shortest_new(op)
            if found is None:
                return ()
            head, word = found
        elif text and owed > 0:
            word = first_value(text + head)[0]
        if head and not text:  # after a comma
            head, owed = head[: len(head) - len(head.lstrip())], max(owed, 1)
        elif owed > 0 and (text or taken.size):
            head += plain.comma
        left = (item for item, other in plain.examples(op) if other != word and not taken.has(other))
        items = [*itertools.islice(left, max(owed, 0))]
        ending = joined((head, joined(items, plain.comma), b"]"))
        return (Ending(ending),) if len(items) >= owed and len(ending) <= LONGEST_ENDING else ()

    def _padding(self, op: Operation) -> int:
        """Bytes enough for the items that are owed after the first, whatever that one becomes."""
        owed = self.plain.least - self.taken.size - 1
        if owed > _MOST_PLANNED:
            return LONGEST_ENDING
        return owed * (len(self.plain.comma) + self.plain.longest_owed(op)) if owed > 0 else 0

    def reach(self, op: Operation, trie: Trie) -> int:
        op.store.nbytes += self.nbytes  # the answer is kept under a state that no other table counts
        reach = self.plain.finisher.reach(op, self.state, trie) + self._padding(op)
        if self.rivals == () and not self.view(op, trie).has_comma:
            return reach if self.length else reach + self.plain.longest_owed(op)
        # To differ from the others, an item follows one of them for a while and then takes some plain ending.
        peak, taken = self._peak(op, trie), self.taken
        return reach + 2 * peak + min(max(taken.longest, self.length), (taken.size + 1) * peak)

    def _peak(self, op: Operation, trie: Trie) -> int:
        if self.before is None:  # the only one that sees what is left of tokens
            return self.plain.finisher.reach(op, self.state, trie)
        links: list[UniqueItems] = []
        link: UniqueItems | None = self
        while link is not None and not link.peak:
            links.append(link)
            link = link.before
        peak = link.peak if link else 0
        for link in reversed(links):
            link.peak = peak = max(peak, self.plain.finisher.reach(op, link.state, trie))
        return peak

    def groups(self, op: Operation, trie: Trie) -> list[Group]:
        view, left, padding = self.view(op, trie), self.split(op, trie).as_row(trie.words), self._padding(op)
        special, detour = [(group.data, group.ids) for group in view.crossing], b""
        if self.rivals != ():
            table, start = view.every(op), start_and_lead(self.atom)[0]
            if count := self._crowd(start):
                detour = UNKNOWN_BYTE * math.ceil(math.log(count + 1, _ONE_BYTE_CHARACTERS))
            else:
                words = [*(itertools.chain(*self.rivals) if self.rivals else self.taken.starting(start))]
                special += [(group.data, group.ids) for group in table.along(start, words)]
                special += self._inside_string(op, view, start, words)
            special += [(group.data, group.ids) for group in table.always]
        by_endings: dict[Endings, list[bytes]] = {}
        for data, ids in dict.fromkeys(special):  # their plain endings may not do
            stops: Stops = []
            after = self.consume(op, data, 0, stops)
            if after or stops == [(len(data), None)]:
                by_endings.setdefault(after.endings(op) if after else (Ending(b""),), []).append(ids)
        found = [Group(endings, TokenSet(b"".join(ids)).within(left)) for endings, ids in by_endings.items()]
        left &= ~TokenSet.union(*[group.tokens for group in found]).as_row(trie.words)
        for text, tokens in view.plain_groups(op):
            text = text[:-2] + detour + text[-2:] if detour and len(text) > 1 else text
            found.append(Group((Ending(text[:-1] + UNKNOWN_BYTE * padding + text[-1:]),), tokens.within(left)))
        return found

    def _crowd(self, start: bytes) -> int:
        """The count of a free string's rivals, if they are too many to follow. A few characters get clear of all."""
        is_free = not self.depth and all(lexeme is ANY_STRING for lexeme, _ in self.state.threads)
        count = self.taken.count_starting(start) if is_free and self.plain.item.nodes.alphabet.is_unlimited else 0
        return count if count > _MOST_FOLLOWED else 0

    def _inside_string(
        self, op: Operation, view: View, start: bytes, words: list[bytes]
    ) -> Iterator[tuple[bytes, bytes]]:
        trie = view.trie
        for text in view.open_strings(op):
            size = len(start.decode(errors="ignore"))
            rivals = word_set([word.rstrip(END).decode()[size:] for word in words if word.startswith(start)])
            for node, near in Distinct(text, rivals).near_rivals(op, trie) if rivals else ():
                if near is None or near.text.shortest(op) in near.rivals:
                    stop = trie.nodes[FIRST, trie.nodes[SKIP, node] if near is None else node + 1]
                    entries = range(trie.nodes[FIRST, node], stop)
                    yield from ((trie.text(entry), trie.ids[entry].tobytes()) for entry in entries)
