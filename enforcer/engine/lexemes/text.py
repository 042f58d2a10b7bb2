"""The lexeme for a term: raw UTF-8 for a regex or a number, or the body and closing quote of a JSON string."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, SPLITS, Exit, Split, Stops
from enforcer.engine.regular import counts, decoding
from enforcer.engine.regular.charsets import partition
from enforcer.engine.regular.decoding import BACKSLASH, CLOSED, FREELY, PARTIAL, PLAINLY, SHORT_ESCAPES, decode
from enforcer.engine.regular.heap import FAR
from enforcer.engine.regular.runs import run_of_any_text
from enforcer.engine.regular.scan import scan
from enforcer.engine.regular.search import distance, edges, shortest, words
from enforcer.engine.regular.terms import DERIVATIVES, EMPTY_TEXT, EVERYTHING, NEVER, NOTHING, UNBOUNDED, Term
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import ROW_THRESHOLD, TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.engine.vocabulary.vocabulary import SPECIAL

# A text is inside a JSON string, or is raw, or is raw and ends only with a token or before one of a set of bytes.
Mode = str | frozenset[int]
QUOTED, RAW = "quoted", "raw"
PLAIN = "plain"  # quoted, with printable ASCII written as itself
QUOTING: dict[Mode, int] = {QUOTED: FREELY, PLAIN: PLAINLY}
LAST = frozenset(SPECIAL)  # no text follows it
_MANY_TOKENS = 300  # a smaller trie is scanned whole
find_unusual = re.compile(rb"[^ !#-\[\]-~]").search
_IS_ORDINARY = [not find_unusual(bytes([byte])) for byte in range(256)]


class Scanned(NamedTuple):
    split: Split
    ceiling: int  # the most characters that one token commits to
    latest_exit: int  # the most characters before a closing quote
    farthest: int  # the most characters that must follow one token


class Text(NamedTuple):
    """A state in a term. Lengths are counted beside the term, not unrolled into it, so a bound costs nothing."""

    term: Term
    mode: Mode = QUOTED
    least: int = 0  # characters still owed; only for EVERYTHING, since any other term may need more than this
    most: int = UNBOUNDED  # characters still allowed
    pending: int = 0  # a partial character

    @property
    def nbytes(self) -> int:
        return 100

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Text | None":
        if self is ANY_STRING or self is ANY_PLAIN_STRING:
            special = find_unusual(data, start)
            if special is None:
                return self
            if special[0] == b'"':
                stops.append((special.end(), None))
                return None
        term, mode, least, most, pending = self
        quoted = QUOTING.get(mode, 0)
        if term is EVERYTHING and quoted and not pending and not find_unusual(data, start):
            count = len(data) - start
        else:
            count = 0
            for offset in range(start, len(data)):
                character = data[offset]
                if pending or not _IS_ORDINARY[character]:
                    pending, character = decode(pending, character, quoted)
                if character >= 0:
                    term = op.shared[DERIVATIVES].get(term.serial + character) or _derive(op, term, character)
                    if term is NOTHING:
                        return None
                    count += 1
                    if not quoted and term.nullable and not 0 <= most < count:
                        if offset + 1 == len(data) or isinstance(mode, str) or data[offset + 1] in mode:
                            stops.append((offset + 1, None))
                elif character != PARTIAL:
                    if character == CLOSED and term.nullable and least <= count and not 0 <= most < count:
                        stops.append((offset + 1, None))
                    return None
        rest = _partial_distance(op, term, pending) if pending else term.least if term.plain else distance(op, term)
        if rest >= NEVER or 0 <= most < count + rest or (term is EMPTY_TEXT and not quoted):
            return None
        most = most if most == UNBOUNDED else most - count
        after = tuple.__new__(Text, (term, mode, least - count if least > count else 0, most, pending))
        return _FREE_STRINGS.get(after, after) if term is EVERYTHING else after

    def split(self, op: Operation, trie: Trie) -> Split:
        if self.least or self.most != UNBOUNDED:
            return self.scanned(op, trie, ()).split
        return SPLITS.keep(op, (self, trie), _scan(op, self, trie, ()).split)

    def scanned(self, op: Operation, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
        """Scan a trie without the subtrees at `pruned`. Lengths that no token can tell apart share one result."""
        term, mode, least, most, pending = self
        if not least and most == UNBOUNDED:
            return _scan(op, self, trie, pruned)
        loose = _scan(op, tuple.__new__(Text, (term, mode, 0, UNBOUNDED, pending)), trie, pruned)
        least, most = min(least, loose.latest_exit + 1), UNBOUNDED if most >= loose.ceiling else most
        if not least and most == UNBOUNDED:
            return loose
        return _limited(op, tuple.__new__(Text, (term, mode, least, most, pending)), trie, pruned)

    def completions(self, op: Operation) -> Iterator[str]:
        """The characters that complete it, shortest first, the partial one included."""
        return words(op, self.term, self.least, self.most, decoding.candidates(self.pending) if self.pending else None)

    def is_too_long(self, op: Operation) -> bool:
        return max(self.least, distance(op, self.term)) > LONGEST_ENDING

    def shortest(self, op: Operation) -> str:
        """A completion with the fewest characters, found without a queue."""
        if not self.pending:
            return shortest(op, self.term, self.least)
        character = _best_completion(op, self.term, self.pending)
        return chr(character) + shortest(op, self.term.derive(op, character), max(self.least - 1, 0))

    def spelled(self, completion: str) -> bytes:
        return spelled(self.mode, self.pending, completion)


ANY_STRING, ANY_PLAIN_STRING = Text(EVERYTHING), Text(EVERYTHING, PLAIN)
_FREE_STRINGS = {text: text for text in (ANY_STRING, ANY_PLAIN_STRING)}


def spelled(mode: Mode, pending: int, completion: str) -> bytes:
    """The bytes that write a completion after a partial character, with a string's closing quote."""
    text = decoding.encode(pending, completion, mode in QUOTING)
    return text + b'"' if mode in QUOTING else text


def _derive(op: Operation, term: Term, character: int) -> Term:
    if term.span > counts.HORIZON:  # each round is a new term, in which a class should cost one derivative
        classes = partition(op, term.firsts)
        character = classes.best[classes.class_of(character)]
    return term.derive(op, character)


def _scan(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
    """Scan a trie with a text that has no limit on its length."""
    is_counted = text.term.span > counts.HORIZON and text.term.plain
    return (_scan_counted if is_counted else _scan_term)(op, text, trie, pruned)


@shared(lambda _, found: 250 + found.split.nbytes)  # its row is another scan's
def _scan_counted(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
    """Scan with a term that has large counts. Those that no token can tell apart share one scan."""
    term, mode, _, _, pending = text
    wide = Text(counts.widened(op, term), mode, pending=pending)
    shorter = counts.uncapped(op, term, _scan_term(op, wide, trie, pruned).ceiling)
    text = Text(shorter, mode, pending=pending)
    if pruned or shorter.span <= counts.HORIZON:
        return _scan_term(op, text, trie, pruned)
    narrow, owed = counts.narrowed(op, shorter)
    sure, doubtful = _between(op, Text(narrow, mode, pending=pending), wide, trie)
    if doubtful and len(doubtful.ids) >= ROW_THRESHOLD:
        return _scan_term(op, text, trie, pruned)
    found = Scanned(sure.split, min(sure.ceiling + owed, 2 * FAR), sure.latest_exit, min(sure.farthest + owed, FAR))
    if doubtful is None:
        return found
    own = _scan_all(op, text, doubtful, ())
    split = Split.around(TokenSet.union(found.split, own.split), found.split.exits + own.split.exits)
    return Scanned(split, *map(max, found[1:], own[1:]))


@shared(lambda _, found: 300 + (found[1].nbytes if found[1] else 0))
def _between(op: Operation, narrow: Text, wide: Text, trie: Trie) -> tuple[Scanned, Trie | None]:
    """The scan of `narrow`, and the tokens of which `wide` makes more. Only they need a scan by a text between."""
    sure, most = _scan_term(op, narrow, trie, ()), _scan_term(op, wide, trie, ()).split
    ids = np.array(most.within(~sure.split.as_row(trie.words)).listed(), np.int32)
    if most.exits != sure.split.exits:
        ids = np.concatenate([ids, np.setdiff1d(_tails_of(most), _tails_of(sure.split)) >> 32])
    is_kept = np.isin(trie.ids, ids)
    return sure, Trie(trie.blob, trie.ends, trie.ids[is_kept], trie.lengths[is_kept]) if len(ids) else None


def _tails_of(split: Split) -> Ints:
    """Each token that runs past the end, and by how many bytes, as one number."""
    found = [rest.ids.astype(np.int64) << 32 | rest.lengths for _, rest in split.exits]
    return np.concatenate([np.zeros(0, np.int64), *found])


@shared(lambda _, found: 250 + found.split.__sizeof__())
def _scan_term(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
    is_whole = text.mode in QUOTING and not text.pending and not pruned and len(trie.ids) > _MANY_TOKENS
    run = run_of_any_text(op, text.term) if is_whole and text.term is not EVERYTHING else None
    if run is None:
        return _scan_all(op, text, trie, pruned)
    # No text can kill the term, so it differs from any string only in the tokens that have a quote.
    quotes, others = _quotes(op, trie, text.mode)
    own = _scan_all(op, text, quotes, ())
    farthest = max(min(run.farthest + others.farthest, FAR), own.farthest)
    ceiling = max(own.ceiling, others.ceiling + farthest)
    split = Split.around(TokenSet.union(own.split, others.split), own.split.exits)
    return Scanned(split, ceiling, own.latest_exit, farthest)


def _scan_all(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
    result = scan(op, trie, text.term, text.pending, QUOTING.get(text.mode, 0), pruned, ends=False)
    split = split_at(op, text.mode, trie, TokenSet.of(result.ids, trie.words), result.exits[:, 0])
    return Scanned(split, result.ceiling, result.latest_exit, result.farthest)


@shared(lambda _, found: found[0].nbytes + found[1].split.__sizeof__())
def _quotes(op: Operation, trie: Trie, mode: Mode) -> tuple[Trie, Scanned]:
    """The tokens with a quote, and what any string makes of the others."""
    nodes = trie.nodes_of(ord('"'))
    return trie.through(nodes), _scan_all(op, Text(EVERYTHING, mode), trie, tuple(nodes.tolist()))


def split_at(op: Operation, mode: Mode, trie: Trie, tokens: TokenSet, exits: Ints) -> Split:
    """The split of a text that holds `tokens`, and may end at the nodes `exits`."""
    rest = None
    if mode != LAST and len(exits):
        nodes = exits.copy()
        # A token that can stay inside is allowed anyway. Without those, little is left of a name or of free text.
        follow = tails.ANY_BYTE if isinstance(mode, str) else bytes(map(mode.__contains__, range(256)))
        is_quoted = mode in QUOTING
        rest = tails.rest(op, trie, nodes) if is_quoted else tails.rest_without(op, trie, nodes, tokens, follow)
    return Split.around(tokens, (Exit(None, rest),) if rest else ())


class _Needs(NamedTuple):
    """How many characters each token needs. After this one scan, any limit on length is a comparison."""

    inside: Ints  # for each of `ids`, or for each token of the vocabulary if there are many
    ids: Ints | None
    closer_ids: Ints
    closers: Ints
    exits: Ints


@shared(0)
def _has_repeats(op: Operation, trie: Trie) -> bool:
    """Whether some token has several entries."""
    return bool(np.bincount(trie.ids).max() > 1)


@shared()
def _needs(op: Operation, loose: Text, trie: Trie, pruned: tuple[int, ...]) -> _Needs:
    ceiling = _scan(op, loose, trie, pruned).ceiling
    result = scan(op, trie, loose.term, loose.pending, QUOTING.get(loose.mode, 0), pruned, ends=True)
    never = max(result.ceiling, ceiling) + 1
    needs, closes = result.ends[:, 3].astype(np.min_scalar_type(never)), result.ends[:, 0] == 0
    rest = result.ids[closes], needs[closes], result.exits.copy()
    if len(needs) < ROW_THRESHOLD or _has_repeats(op, trie):
        return _Needs(needs[~closes], result.ids[~closes], *rest)
    by_token = np.full(32 * trie.words, never, needs.dtype)
    by_token[result.ids] = needs
    by_token[rest[0]] = never
    return _Needs(by_token, None, *rest)


@shared(lambda _, found: 250 + found.split.__sizeof__())
def _limited(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
    free = Text(text.term, text.mode, pending=text.pending)
    loose, needs = _scan(op, free, trie, pruned), _needs(op, free, trie, pruned)
    least, most = text.least, loose.ceiling if text.most == UNBOUNDED else text.most
    closers = needs.closer_ids[(least <= needs.closers) & (needs.closers <= most)]
    if needs.ids is None:
        row = np.packbits(needs.inside <= most, bitorder="little").view("<i4").astype(np.int32, copy=False)
        tokens = TokenSet(closers.tobytes(), row)
    else:
        tokens = TokenSet.of(np.concatenate([needs.ids[needs.inside <= most], closers]), trie.words)
    exits = needs.exits[(least <= needs.exits[:, 1]) & (needs.exits[:, 1] <= most)]
    return loose._replace(split=split_at(op, text.mode, trie, tokens, exits[:, 0]))


@shared(0)
def _best_completion(op: Operation, term: Term, pending: int) -> int:
    """What a partial character should become, for the shortest text."""
    nearest = _partial_distance(op, term, pending) - 1
    classes, targets = edges(op, term)
    pairs = zip(classes.members, targets, strict=True)
    options = [members & decoding.candidates(pending) for members, end in pairs if distance(op, end) == nearest]
    if pending & 15 == BACKSLASH:
        options = [members & SHORT_ESCAPES for members in options] + options
    return next(iter(next(filter(None, options))))


def _partial_distance(op: Operation, term: Term, pending: int) -> int:
    """The fewest characters that complete `term`, the partial one included."""
    if term is EVERYTHING:
        return 1
    classes, targets = edges(op, term)
    allowed = decoding.candidates(pending)
    pairs = zip(classes.members, [distance(op, end) for end in targets], strict=True)
    return 1 + min((length for members, length in pairs if length < NEVER and members & allowed), default=NEVER)
