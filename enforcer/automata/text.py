"""The lexeme for a term: raw UTF-8 for a regex or a number, or the body and closing quote of a JSON string."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enforcer.automata import decoding
from enforcer.automata.decoding import BACKSLASH, CLOSED, PARTIAL, SHORT_ESCAPES, decode
from enforcer.automata.lexeme import LONGEST_ENDING, Endings, Group, Split, Tag, either_row, size_of, token_set
from enforcer.automata.runs import run_of_any_text
from enforcer.automata.scan import FAR, scan, term_at
from enforcer.automata.search import distance, edges, shortest, words
from enforcer.automata.terms import EMPTY_TEXT, EVERYTHING, NEVER, NOTHING, UNBOUNDED, Term
from enforcer.caches import SHARED
from enforcer.native import Ints
from enforcer.vocabulary.trie import Trie

# The text is inside a JSON string, or is raw, or is raw and ends the output.
QUOTED, RAW, LAST = "quoted", "raw", "last"
_MANY_TOKENS = 300  # a smaller trie is scanned whole
_WIDEST_CHARACTER = 12  # an escaped surrogate pair
_not_ordinary = re.compile(rb"[^ !#-\[\]-~]").search
_IS_ORDINARY = [not _not_ordinary(bytes([byte])) for byte in range(256)]


class _Scanned(NamedTuple):
    split: Split
    ceiling: int  # the most characters that one token commits to
    latest_exit: int  # the most characters before a closing quote
    farthest: int  # the most characters that must follow one token


class Text(NamedTuple):
    """Lengths are counted beside the term, not unrolled into it, so a bound costs nothing."""

    term: Term
    mode: str = QUOTED
    least: int = 0  # characters still owed; only for EVERYTHING, since any other term may need more than this
    most: int = UNBOUNDED  # characters still allowed
    pending: int = 0  # a partial character

    def consume(self, data: bytes, start: int, exits: list[tuple[int, Tag]]) -> "Text | None":
        if self is ANY_STRING:
            special = _not_ordinary(data, start)
            if special is None:
                return self
            if special[0] == b'"':
                exits.append((special.end(), None))
                return None
        term, mode, least, most, pending = self
        quoted = mode == QUOTED
        if term is EVERYTHING and quoted and not pending and not _not_ordinary(data, start):
            count = len(data) - start
        else:
            count = 0
            for offset in range(start, len(data)):
                character = data[offset]
                if pending or not _IS_ORDINARY[character]:
                    pending, character = decode(pending, character, quoted)
                if character >= 0:
                    term = term.memo.get(character) or term.derive(character)
                    if term is NOTHING:
                        return None
                    count += 1
                    if not quoted and term.nullable:
                        exits.append((offset + 1, None))
                elif character != PARTIAL:
                    if character == CLOSED and term.nullable and least <= count and not 0 <= most < count:
                        exits.append((offset + 1, None))
                    return None
        rest = _partial_distance(term, pending) if pending else term.least if term.plain else distance(term)
        if rest >= NEVER or 0 <= most < count + rest or (term is EMPTY_TEXT and not quoted):
            return None
        most = most if most == UNBOUNDED else most - count
        after = tuple.__new__(Text, (term, mode, least - count if least > count else 0, most, pending))
        return ANY_STRING if after == ANY_STRING else after

    def split(self, trie: Trie) -> Split:
        found: Split | None = trie.splits.get(self)
        if found is None:
            found = self.scanned(trie, ()).split
            if self.most == UNBOUNDED and not self.least:  # there are too many lengths to keep each
                SHARED.keep(trie.splits, self, found, 100)
        return found

    def scanned(self, trie: Trie, pruned: tuple[int, ...]) -> "_Scanned":
        """Without the subtrees at `pruned`. Lengths that no token can tell apart share one result."""
        term, mode, least, most, pending = self
        found: _Scanned | None = trie.memo.get((term, mode, 0, UNBOUNDED, pending, *pruned))
        found = found or Text(term, mode, 0, UNBOUNDED, pending)._scan(trie, pruned)
        least, most = min(least, found.latest_exit + 1), UNBOUNDED if most >= found.ceiling else most
        if not least and most == UNBOUNDED:
            return found
        key = (term, mode, least, most, pending, *pruned)
        if key not in trie.memo:
            limited = Text(term, mode, least, most, pending)._limited(trie, pruned, found)
            SHARED.keep(trie.memo, key, limited, 4 * trie.words)
        return trie.memo[key]

    def _scan(self, trie: Trie, pruned: tuple[int, ...]) -> "_Scanned":
        is_whole = self.mode == QUOTED and not self.pending and not pruned and len(trie.ids) > _MANY_TOKENS
        run = run_of_any_text(self.term) if is_whole and self.term is not EVERYTHING else None
        found = self._scan_quotes(trie, run.farthest) if run else self._scan_all(trie, pruned)
        return SHARED.keep(trie.memo, (*self, *pruned), found, size_of(*found.split[:2]))

    def _scan_all(self, trie: Trie, pruned: tuple[int, ...]) -> "_Scanned":
        result = scan(trie, self.term, self.pending, self.mode == QUOTED, pruned, ends=False)
        split = (*token_set(trie, result.ids), self._exits(trie, result.exits, result.ids), b"")
        return _Scanned(split, result.ceiling, result.latest_exit, result.farthest)

    def _scan_quotes(self, trie: Trie, farthest: int) -> "_Scanned":
        """For a term that no text can kill. It differs from any string only in the tokens that have a quote."""
        if "quotes" not in trie.memo:
            nodes = trie.nodes_of(ord('"'))
            parts = trie.through(nodes), ANY_STRING._scan_all(trie, tuple(nodes.tolist()))
            SHARED.keep(trie.memo, "quotes", parts, 2 * parts[0].nodes.nbytes + size_of(*parts[1].split[:2]))
        quotes, others = trie.memo["quotes"]
        own = self._scan_all(quotes, ())
        (row, ids, exits, _), (other_row, other_ids, _, _) = own.split, others.split
        farthest = max(min(farthest + others.farthest, FAR), own.farthest)
        ceiling = max(own.ceiling, others.ceiling + farthest)
        return _Scanned((either_row(row, other_row), ids + other_ids, exits, b""), ceiling, own.latest_exit, farthest)

    def _exits(self, trie: Trie, exits: Ints, inside: Ints) -> tuple[tuple[Tag, Trie], ...]:
        if self.mode == LAST or not len(exits):
            return ()
        nodes = exits[:, 0].copy()
        # A token that can stay inside is allowed anyway. Without those, little is left of a name or of free text.
        rest = trie.rest(nodes) if self.mode == QUOTED else trie.rest_without(nodes, inside)
        return () if rest is None else ((None, rest),)

    def _limited(self, trie: Trie, pruned: tuple[int, ...], loose: "_Scanned") -> "_Scanned":
        """One scan records what each token needs; after that, any limit is a comparison."""
        term, mode, least, most, pending = self
        key = ("needs", term, mode, pending, *pruned)
        if key not in trie.memo:
            result = scan(trie, term, pending, mode == QUOTED, pruned, ends=True)
            needs = result.ends[:, 3].astype(np.min_scalar_type(loose.ceiling))
            closes = result.ends[:, 0] == 0
            order = np.argsort(needs[~closes], kind="stable")
            inside = result.ids[~closes][order], needs[~closes][order]
            table = (*inside, result.ids[closes], needs[closes], result.exits.copy())
            SHARED.keep(trie.memo, key, table, 600 + sum(part.nbytes for part in table))
        inside_ids, inside_needs, closer_ids, closer_needs, exits = trie.memo[key]
        most = loose.ceiling if most == UNBOUNDED else most
        closers = closer_ids[(least <= closer_needs) & (closer_needs <= most)]
        tokens = np.concatenate([inside_ids[: inside_needs.searchsorted(most, "right")], closers])
        exits = self._exits(trie, exits[(least <= exits[:, 1]) & (exits[:, 1] <= most)], tokens)
        return loose._replace(split=(*token_set(trie, tokens), exits, b""))

    def completions(self) -> Iterator[str]:
        """The characters that complete it, shortest first, the partial one included."""
        return words(self.term, self.least, self.most, decoding.candidates(self.pending) if self.pending else None)

    def ending(self, completion: str) -> Endings:
        quoted = self.mode == QUOTED
        return ((decoding.encode(self.pending, completion, quoted) + b'"' * quoted, None),)

    def endings(self) -> Endings:
        term, _, least, _, pending = self
        if max(least, distance(term)) > LONGEST_ENDING:
            return ()
        if not pending:
            return self.ending(shortest(term, least))
        nearest = _partial_distance(term, pending) - 1
        classes, targets = edges(term)
        pairs = zip(classes.members, targets, strict=True)
        options = [members & decoding.candidates(pending) for members, end in pairs if distance(end) == nearest]
        if pending == BACKSLASH:
            options = [members & SHORT_ESCAPES for members in options] + options
        character = next(iter(next(filter(None, options))))
        return self.ending(chr(character) + shortest(term.derive(character), max(least - 1, 0)))

    def groups(self, trie: Trie, pruned: tuple[int, ...] = ()) -> list[Group]:
        term, mode, least, most, pending = self
        if most != UNBOUNDED and most >= self.scanned(trie, pruned).ceiling:
            most = UNBOUNDED
        owed = max(least - trie.longest - 1, 0)  # whatever the token, this much is left to write
        if owed > LONGEST_ENDING:
            return []
        key = ("groups", term, mode, least - owed, most, pending, *pruned)
        found: list[Group] | None = trie.memo.get(key)
        if found is None:
            found = Text(term, mode, least - owed, most, pending)._grouped(trie, pruned)
            SHARED.keep(trie.memo, key, found, sum(size_of(row, ids) for _, row, ids in found) + 300)
        if owed:
            found = [(((ends[0][0][:-1] + b"a" * owed + b'"', None),), row, ids) for ends, row, ids in found]
        return found

    def _grouped(self, trie: Trie, pruned: tuple[int, ...]) -> list[Group]:
        term, mode, least, most, pending = self
        result = scan(trie, term, pending, mode == QUOTED, pruned, ends=True)
        states, _, counts, needs = result.ends.T
        fits = ((states != 0) | (counts >= least)) & (needs <= (2 * FAR if most == UNBOUNDED else min(most, 2 * FAR)))
        states, partials, counts, _ = result.ends[fits].astype(np.int64).T
        span = min(least, trie.longest) + 1
        keys, inverse = np.unique((states << 25 | partials) * span + np.minimum(counts, least), return_inverse=True)
        numbers: dict[Endings, int] = {}
        group_of_key = []
        for key in keys.tolist():
            end, count = divmod(key, span)
            state, partial = end >> 25, end & (1 << 25) - 1
            endings: Endings = ((b"", None),)
            if state:
                endings = Text(term_at(state), mode, least - count, UNBOUNDED, partial).shared_endings()
            group_of_key.append(numbers.setdefault(endings, len(numbers)))
        group_of_entry = np.array(group_of_key, np.int32)[inverse]
        order = np.argsort(group_of_entry, kind="stable")
        parts = np.split(result.ids[fits][order], np.cumsum(np.bincount(group_of_entry))[:-1])
        return [(endings, *token_set(trie, part)) for endings, part in zip(numbers, parts, strict=False)]

    def shared_endings(self) -> Endings:
        key = (self.mode == QUOTED, self.least, self.pending)
        found: Endings | None = self.term.memo.get(key)
        if found is None:
            found = self.endings()
            SHARED.keep(self.term.memo, key, found, 400 + sum(len(ending) for ending, _ in found))
        return found

    def reach(self, trie: Trie) -> int:
        if self.term is EVERYTHING:
            return self.least + _WIDEST_CHARACTER
        return 6 * self.scanned(trie, ()).farthest + _WIDEST_CHARACTER


ANY_STRING = Text(EVERYTHING)


def _partial_distance(term: Term, pending: int) -> int:
    """The fewest characters that complete `term`, the partial one included."""
    if term is EVERYTHING:
        return 1
    classes, targets = edges(term)
    allowed = decoding.candidates(pending)
    pairs = zip(classes.members, map(distance, targets), strict=True)
    return 1 + min((length for members, length in pairs if length < NEVER and members & allowed), default=NEVER)
