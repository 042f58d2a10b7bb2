"""A plain state's split, and those of its tokens that the items so far, or their count, may rule out."""

from collections.abc import Iterable, Iterator
from typing import Any

from enforcer.engine.budget.endings import UNKNOWN_BYTE, SelfFinishing
from enforcer.engine.budget.outlines import in_full
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.lexeme import Exit, Split
from enforcer.engine.lexemes.literals import Literals, Strings
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import QUOTING, Text
from enforcer.engine.matching.machine import Past, State
from enforcer.engine.matching.masks import fold
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, remembered
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import NO_ROW, TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.languages.schema.unique.plain import PlainArray, packed
from enforcer.languages.schema.unique.room import narrowing
from enforcer.languages.schema.unique.suspects import NO_CHOICE, Alike, ByWord, Suspects, find_suspects, suspects
from enforcer.languages.schema.unique.words import initial_of

_CONTINUATIONS = bytes(range(0x80, 0xC0))
KEPT_OF_ATOM = 12  # an open string is known in full while it has no more bytes than this
_MOST_ID_BYTES = 1024  # more are quicker to write as a row, and every step's state would be charged for them

WITHOUT = Table[tuple["View", frozenset[Alike]], Split](
    lambda key, split: 40 * len(key[1]) + split.__sizeof__(), is_shared=False
)


class Nested(SelfFinishing):
    """A unique array, as the one around it sees it."""

    __slots__ = ()

    def view(self, op: Operation, trie: Trie) -> "View":
        raise NotImplementedError


class View:
    is_shared = False

    def __init__(
        self,
        op: Operation,
        plain: PlainArray,
        state: State,
        trie: Trie,
        lead: bytes,
        depth: int,
        plenty: int,
        past: Past,
    ) -> None:
        self.plain, self.state, self.trie, self.plenty = plain, state, trie, plenty
        self._context = lead, depth, plain.is_spaced
        mask, borders = fold(op, plain.machine, state, trie), plain.borders(op, state, trie)
        rest = tails.union(op, borders.rests)
        has_row = len(mask.ids) > _MOST_ID_BYTES
        ids, row = (b"", mask.as_row(trie.words)) if has_row else (mask.ids, mask.row)
        self.split = Split(ids, row, (Exit(None, rest),) if rest else (), mask.doubtful)
        groups, ambiguous = self._sorted(op, borders.ids)
        if ambiguous:
            sure = self._removed(op, ambiguous)
            doubtful = TokenSet.union(TokenSet(ambiguous), mask.doubtful or TokenSet())
            self.split = Split(sure.ids, sure.row, sure.exits, doubtful)
        # Those that leave the first item behind, or never get to it.
        self.crossing = [one for one in groups if one.before_comma >= 0 or one.before_end >= 0 or not one.items]
        self._sort_by_counts(op)
        self._sort_by_later_items(op, past, is_in_string=lead.startswith(b'"') and not depth)
        self.first: ByWord | None = None  # found on demand, as an array's first item has no use for it
        self.nbytes = 1200 + self.split.nbytes + (row.nbytes if has_row else 0) + 16 * len(groups)

    def _sort_by_counts(self, op: Operation) -> None:
        plain, plenty = self.plain, self.plenty
        self.counted: dict[tuple[int, int], list[Alike]] = {}
        for group in self.crossing:
            self.counted.setdefault((group.before_comma, group.before_end), []).append(group)
        # With a size between these two, every count is sure to be in range.
        self.fewest = max([plain.least - end for _, end in self.counted if end >= 0], default=0)
        commas = [comma for comma, _ in self.counted if comma >= 0]
        self.has_comma = bool(commas)
        self.too_many = plain.sure_count(op, plenty) - max(commas) if commas else plenty

    def _sort_by_later_items(self, op: Operation, past: Past, *, is_in_string: bool) -> None:
        """Sort the tokens that reach a second item. If that is a short string and all else is free, it decides."""
        self.repeats: dict[bytes, frozenset[Alike]] = {}  # by that string's word
        self.twins: dict[bytes, frozenset[Alike]] = {}  # by the start of a first item that would turn out the same
        self.later: list[Alike] = []  # the others
        for group in self.crossing:
            word = group.later[0] if len(group.later) == 1 else None
            if group.items > 1 and group.stops_inside and not self._leaves_room(op, group, past):
                self.later.append(group)
            elif word and len(word) <= KEPT_OF_ATOM and is_in_string and group.added:
                self.repeats[word] = self.repeats.get(word, frozenset()) | {group}
                if word.endswith(group.added):
                    start = word.removesuffix(group.added)
                    self.twins[start] = self.twins.get(start, frozenset()) | {group}
            elif group.later:
                self.later.append(group)
        self.initials = sum({initial_of(word) for word in self.repeats})

    def _sorted(self, op: Operation, ids: bytes, *, recurs: bool = True) -> Suspects:
        if not ids:
            return Suspects([], b"")
        split = self.split
        leaving = b"".join([one.rest.ids.tobytes() for one in split.exits])
        allowed = TokenSet(split.ids + leaving, split.row).as_row(self.trie.words)
        return (suspects if recurs else find_suspects)(op, self.trie, TokenSet(ids).within(allowed).ids, *self._context)

    def _leaves_room(self, op: Operation, group: Alike, past: Past) -> bool:
        state = self.plain.after(op, self.state, group.data, past)
        return state is not None and self.plain.is_roomy(op, state, self.plenty)

    def find_first(self, op: Operation, past: Past) -> ByWord:
        """The tokens that complete the open item, or leave it with few values."""

        def may_die(group: Alike) -> bool:
            return group.items > 1 or not group.stops_inside or not self._leaves_room(op, group, past)

        worded, others = self._by_word(op, self.risky(op, self.plenty))
        self.first = found = ByWord(
            self._context[0],
            [one for one in worded if one.added not in NO_CHOICE or may_die(one)],
            [*filter(may_die, others)],
        )
        op.store.nbytes += found.nbytes
        return found

    @remembered(lambda _, found: found.nbytes)
    def every(self, op: Operation) -> ByWord:
        """The tokens that write part of an item, but for those inside `open_strings`, which are too many."""
        return ByWord(self._context[0], *self._by_word(op, self.risky(op, None)))

    @remembered(lambda _, found: sum([150 + len(text) + tokens.__sizeof__() for text, tokens in found]))
    def plain_groups(self, op: Operation) -> list[tuple[bytes, TokenSet]]:
        """Each token with the one ending that its state will give. The rest of a character counts as unknown."""
        groups = self.plain.finisher.groups(op, self.state, self.trie)
        endings = [(in_full(outline), tokens) for outline, tokens in groups.items()]
        left = TokenSet.union(*groups.values()).as_row(self.trie.words)
        found: dict[bytes, list[TokenSet]] = {}
        for text, tokens in sorted(endings, key=lambda pair: (len(pair[0]), pair[0])):
            rest = text.lstrip(_CONTINUATIONS)
            found.setdefault(rest.rjust(len(text), UNKNOWN_BYTE), []).append(tokens.within(left))
            left &= ~tokens.as_row(self.trie.words)
        return [(text, TokenSet.union(*parts)) for text, parts in found.items()]

    def open_strings(self, op: Operation) -> Iterator[Text]:
        for lexeme, _ in self.state.threads:
            text = lexeme.text if isinstance(lexeme, Distinct) else lexeme
            if isinstance(lexeme, Nested):
                yield from lexeme.view(op, self.trie).open_strings(op)
            elif isinstance(text, Text) and text.mode in QUOTING:
                yield text

    def _by_word(self, op: Operation, ids: Iterable[bytes]) -> tuple[list[Alike], list[Alike]]:
        recurs = not any(isinstance(lexeme, Span) for lexeme, _, _ in self._places(op))  # in other constraints
        groups = [one for one in self._sorted(op, b"".join(dict.fromkeys(ids)), recurs=recurs).groups if one.items]
        # The digits before a listed exponent say nothing of the number.
        listed = (lexeme for lexeme, _, _ in self._places(op) if isinstance(lexeme, Literals))
        if any(not isinstance(one, Strings) and (b"e-" in one.blob or b"e+" in one.blob) for one in listed):
            return [], groups
        return [one for one in groups if one.added is not None], [one for one in groups if one.added is None]

    def risky(self, op: Operation, plenty: int | None) -> Iterator[bytes]:
        """The ids of the tokens that may leave the item with fewer values than that."""
        yield from [group.ids for group in self.crossing]
        yield from [one.rest.ids.tobytes() for one in self.split.exits]
        for lexeme, frame, trie in self._places(op):
            if plenty and self.plain.stays_roomy(op, lexeme, frame, plenty):
                continue
            text, rivals = (lexeme.text, lexeme.rivals) if isinstance(lexeme, Distinct) else (lexeme, ())
            if isinstance(lexeme, Nested) and (plenty or trie is self.trie):
                view = lexeme.view(op, trie)
                yield from view.risky(op, plenty and 2 * max(plenty, view.plenty))
            elif isinstance(text, Text) and plenty:
                yield narrowing(op, text, trie, plenty + (len(rivals) and 1 << len(rivals).bit_length() + 6))
            elif not (isinstance(text, Text) and text.mode in QUOTING and trie is self.trie):
                yield packed(lexeme.split(op, trie))

    @remembered(lambda _, found: 100 + 80 * len(found))
    def _places(self, op: Operation) -> list[Any]:
        """Each thread that some token gets to, with what is left of those tokens."""
        machine = self.plain.machine
        places = [(*thread, self.trie) for thread in self.state.threads]
        seen = set(places)
        for lexeme, frame, trie in places:  # grows as it goes
            op.spend(30)
            for one in lexeme.split(op, trie).exits:
                found = [(*thread, one.rest) for thread in machine.resume(op, frame, one.tag).threads]
                places += [place for place in found if place not in seen and place[0] is not machine.end]
                seen.update(found)
        return places

    def without(self, op: Operation, groups: frozenset[Alike]) -> Split:
        return WITHOUT.keep(op, (self, groups), self._removed(op, b"".join([group.ids for group in groups])))

    def _removed(self, op: Operation, ids: bytes) -> Split:
        split, gone = self.split, TokenSet(ids).as_row(self.trie.words)
        inside = split.within(~gone) if split.ids or split.row is not NO_ROW else split
        rests = [tails.without(op, one.rest, gone) for one in split.exits]
        return Split(inside.ids, inside.row, tuple([Exit(None, rest) for rest in rests if rest]), split.doubtful)
