"""The lexeme for a whole grammar."""

from typing import NamedTuple

import numpy as np

from enforcer.engine.budget.endings import UNKNOWN_BYTE, Ending, Endings, Group, SelfFinishing
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Exit, Split, Stops, Tag
from enforcer.engine.lexemes.text import LAST
from enforcer.engine.runtime.native import Ints, Longs
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import Table, remembered
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.languages.grammar.engine import finishing, runner
from enforcer.languages.grammar.engine.packed import Packed, pending_of
from enforcer.languages.grammar.engine.records import ABSENT, EXACT_COST, MAY_CALL, MAY_END, ROUGH_COST, UNSURE
from enforcer.languages.grammar.engine.tables import Tables

_FEW_GROUPS = 48  # up to here each gets its own ending; with more, most get only a bound on its length


class OutsideCall(NamedTuple):
    """The tag for going on with a rule from outside. The tag for the grammar's end is None."""

    number: int
    after: "Parse"


class Parse(SelfFinishing):
    """Get one from `parse_of`, so that equal ones are usually the same object. Its table counts its bytes."""

    __slots__ = ("packed", "tables")
    is_shared = False

    def __init__(self, tables: Tables, packed: Packed) -> None:
        self.tables, self.packed = tables, packed

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Parse | None":
        tables = self.tables
        packed, ways_out, cost = runner.advance(op, tables, self.packed, data[start:])
        for size, ways in ways_out:
            stop = start + size
            if ways & MAY_END:
                stops.append((stop, None))
            if ways & MAY_CALL:
                stops += [(stop, call) for call in self._calls_after(op, data[start:stop])]
        after = packed and parse_of(op, tables, packed)
        is_sure = cost < UNSURE or not tables.has_unsure
        return after if after and (is_sure or (cost < ABSENT and after.is_alive(op))) else None

    def _after(self, op: Operation, data: bytes) -> "Parse":
        """For bytes that the kernels have taken."""
        packed = runner.advance(op, self.tables, self.packed, data).packed
        assert packed is not None
        return parse_of(op, self.tables, packed)

    def _calls_after(self, op: Operation, data: bytes) -> list[OutsideCall]:
        return self._after(op, data).calls(op)

    @remembered()
    def calls(self, op: Operation) -> list[OutsideCall]:
        tables = self.tables
        found = (
            OutsideCall(number, parse_of(op, tables, after))
            for number, after in finishing.calls(op, tables, self.packed)
        )
        return [call for call in found if not tables.has_unsure or call.after.is_alive(op)]

    def may_end(self, op: Operation) -> bool:
        return bool(runner.route(op, self.tables, self.packed, 0).ways_out & MAY_END)

    @remembered()
    def ending(self, op: Operation) -> bytes | None:
        """Through any rules from outside, to the grammar's end."""
        return finishing.ending(op, self.tables, self.packed)

    def is_alive(self, op: Operation) -> bool:
        return finishing.is_alive(op, self.tables, self.packed)

    def endings(self, op: Operation) -> Endings:
        text = self.ending(op)
        return () if text is None or len(text) > LONGEST_ENDING else (Ending(text),)

    @remembered(lambda _, split: split.__sizeof__())
    def split(self, op: Operation, trie: Trie) -> Split:
        tables = self.tables
        inside, _, labels, found = runner.walk(op, tables, self.packed, trie, ROUGH_COST * tables.has_unsure)
        exits = found.astype(np.int32)
        if len(labels) and (alive := [ids for ids, after in self._classes(op, trie, labels) if after.is_alive(op)]):
            inside = TokenSet.union(inside, TokenSet.of(np.concatenate(alive), trie.words))
        return Split.around(inside, self._exits(op, trie, exits, inside) if len(exits) else ())

    def _exits(self, op: Operation, trie: Trie, exits: Ints, inside: TokenSet) -> tuple[Exit, ...]:
        mode, nodes = self.tables.mode, exits[:, 0]
        by_tag: dict[Tag, list[Ints]] = {} if mode == LAST else {None: [nodes[exits[:, 1] & MAY_END > 0]]}
        calling = exits[exits[:, 1] & MAY_CALL > 0]
        for chart in np.unique(calling[:, 2]).tolist():
            alike = calling[calling[:, 2] == chart, 0]
            for call in self._calls_after(op, trie.path(alike[0])):
                by_tag.setdefault(call, []).append(alike)
        found = []
        for tag, parts in by_tag.items():
            follow = tails.ANY_BYTE if tag or isinstance(mode, str) else bytes(map(mode.__contains__, range(256)))
            if rest := tails.rest_without(op, trie, np.sort(np.concatenate(parts)), inside, follow):
                found.append(Exit(tag, rest))
        return tuple(found)

    def _classes(self, op: Operation, trie: Trie, labels: Longs) -> list[tuple[Ints, "Parse"]]:
        """The tokens that lead to each parse. After a partial character, it stands for all that lack as many bytes."""
        tables, found = self.tables, []
        for group in _by_column(labels, 2):
            after = self._after(op, trie.text(group[0, 0]))
            is_unsure = tables.has_unsure and group[0, 1] >= UNSURE and pending_of(after.packed)
            if is_unsure and not finishing.is_alive_as_completed(op, tables, after.packed):
                # These partial characters are alike only in their cheapest completion.
                found += [(trie.ids[[entry]], self._after(op, trie.text(entry))) for entry in group[:, 0].tolist()]
            else:
                found.append((trie.ids[group[:, 0]], after))
        return found

    def groups(self, op: Operation, trie: Trie) -> list[Group]:
        labels = runner.walk(op, self.tables, self.packed, trie, EXACT_COST).labels
        costs = labels[:, 1]
        is_exact = (costs >= UNSURE) & self.tables.has_unsure | (len(np.unique(labels[:, 2])) <= _FEW_GROUPS)
        bounded = _by_column(labels[~is_exact & (costs <= LONGEST_ENDING)], 1)
        found = [(UNKNOWN_BYTE * int(group[0, 1]), trie.ids[group[:, 0]]) for group in bounded]
        for ids, after in self._classes(op, trie, labels[is_exact]):
            unknown = pending_of(after.packed) & 3
            found += [(UNKNOWN_BYTE * unknown + ending.text[unknown:], ids) for ending in after.endings(op)]
        return [Group((Ending(text),), TokenSet.of(ids, trie.words)) for text, ids in found]

    def reach(self, op: Operation, trie: Trie) -> int:
        _, reach, labels, _ = runner.walk(op, self.tables, self.packed, trie, ROUGH_COST)
        return max([reach, *(len(after.ending(op) or b"") for _, after in self._classes(op, trie, labels))])


def _by_column(labels: Longs, column: int) -> list[Longs]:
    ordered = labels[np.argsort(labels[:, column], kind="stable")]
    return np.split(ordered, np.flatnonzero(np.diff(ordered[:, column])) + 1) if len(labels) else []


_PARSES = Table[tuple[Tables, Packed], Parse](lambda key, _: 400 + len(key[1].cells), is_shared=False)


def parse_of(op: Operation, tables: Tables, packed: Packed) -> Parse:
    return _PARSES.entries(op).get((tables, packed)) or _PARSES.keep(op, (tables, packed), Parse(tables, packed))
