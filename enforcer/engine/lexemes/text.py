"""The lexeme for a term: raw UTF-8 for a regex or a number, or the body and closing quote of a JSON string."""

# mypyc: machine

from collections.abc import Iterator
from typing import Final, NamedTuple, final

import numpy as np

from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Exit, Lexeme, Split, Stops
from enforcer.engine.regular import counts, decoding
from enforcer.engine.regular.charsets import ANY, CharSet, partition
from enforcer.engine.regular.decoding import BACKSLASH, CLOSED, FREELY, PARTIAL, PLAINLY, SHORT_ESCAPES, decode
from enforcer.engine.regular.heap import FAR
from enforcer.engine.regular.runs import run_of_any_text
from enforcer.engine.regular.scan import scan
from enforcer.engine.regular.search import distance, edges, shortest, words
from enforcer.engine.regular.terms import EMPTY_TEXT, EVERYTHING, NEVER, NOTHING, UNBOUNDED, Term
from enforcer.engine.runtime.native import Ints
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.subclassing import mypyc_attr
from enforcer.engine.runtime.tables import Table, shared
from enforcer.engine.tokens import tails
from enforcer.engine.tokens.sets import ROW_THRESHOLD, TokenSet
from enforcer.engine.vocabulary.trie import Trie
from enforcer.engine.vocabulary.vocabulary import SPECIAL

# A text is inside a JSON string, or is raw, or is raw and ends only with a token or before one of a set of bytes.
Mode = str | frozenset[int]
QUOTED: Final = "quoted"
RAW: Final = "raw"
PLAIN: Final = "plain"  # quoted, with printable ASCII written as itself
QUOTING: Final[dict[Mode, int]] = {QUOTED: FREELY, PLAIN: PLAINLY}
LAST: Final = frozenset(SPECIAL)  # no text follows it
_MANY_TOKENS: Final = 300  # a smaller trie is scanned whole
_RARE_CHARACTER: Final = 0x10FFFD  # no marker has it, so free text is at rest after it
_SPLITS: Final = Table[tuple[Lexeme, Trie], Split](0, is_shared=True)  # an index of scans, whose tables count them


class Scanned(NamedTuple):
    split: Split
    ceiling: int  # the most characters that one token commits to
    latest_exit: int  # the most characters before a closing quote
    farthest: int  # the most characters that must follow one token


def _is_ordinary(byte: int) -> bool:
    """Whether it is printable ASCII that stands for itself in a JSON string."""
    return 0x20 <= byte < 0x7F and byte != 0x22 and byte != 0x5C


def first_unusual(data: bytes, start: int) -> int:
    """The first offset from `start` on whose byte is not ordinary in a JSON string, or else the length."""
    while start < len(data) and _is_ordinary(data[start]):
        start += 1
    return start


@final
@mypyc_attr(acyclic=True)
class Text(Lexeme):
    """A state in a term. Lengths are counted beside the term, not unrolled into it, so a bound costs nothing."""

    def __init__(
        self, term: Term, mode: Mode = QUOTED, least: int = 0, most: int = UNBOUNDED, pending: int = 0
    ) -> None:
        self.term, self.mode = term, mode
        self.least = least  # characters still owed; only for EVERYTHING, since any other term may need more than this
        self.most = most  # characters still allowed
        self.pending = pending  # a partial character

    def __hash__(self) -> int:
        counts = (self.least << 12) + self.most + (self.pending << 4)
        return hash(self.term) + (counts + (0 if isinstance(self.mode, str) else hash(self.mode)) & 0xFFFFFFFFFF)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Text) or self.term is not other.term or self.pending != other.pending:
            return False
        return self.least == other.least and self.most == other.most and self.mode == other.mode

    @property
    def nbytes(self) -> int:
        return 100

    def consume(self, op: Operation, data: bytes, start: int, stops: Stops) -> "Text | None":
        term, mode, least, most, pending = self.term, self.mode, self.least, self.most, self.pending
        quoted, count = QUOTING.get(mode, 0), 0
        if term is EVERYTHING and quoted and not pending:  # no ordinary character changes it
            count = first_unusual(data, start) - start
        for offset in range(start + count, len(data)):
            character = data[offset]
            if quoted and not pending and character == 0x22:
                character = CLOSED
            elif pending or not _is_ordinary(character):
                pending, character = decode(pending, character, quoted)
            if character >= 0:
                term = _derive(op, term, character)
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
        least, most = max(least - count, 0), most if most == UNBOUNDED else most - count
        if term is EVERYTHING and quoted and not least and most == UNBOUNDED and not pending:
            return ANY_STRING if mode == QUOTED else ANY_PLAIN_STRING
        return Text(term, mode, least, most, pending)

    def split(self, op: Operation, trie: Trie) -> Split:
        if self.least or self.most != UNBOUNDED:
            return self.scanned(op, trie, ()).split
        return _SPLITS.get(op, (self, trie)) or _SPLITS.keep(op, (self, trie), _scan(op, self, trie, ()).split)

    def scanned(self, op: Operation, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
        """Scan a trie without the subtrees at `pruned`. Lengths that no token can tell apart share one result."""
        if not self.least and self.most == UNBOUNDED:
            return _scan(op, self, trie, pruned)
        loose = _scan(op, self.with_term(self.term), trie, pruned)
        least, most = min(self.least, loose.latest_exit + 1), UNBOUNDED if self.most >= loose.ceiling else self.most
        if not least and most == UNBOUNDED:
            return loose
        return _limited(op, Text(self.term, self.mode, least, most, self.pending), trie, pruned)

    def with_term(self, term: Term) -> "Text":
        """The text of a term at the same place in a character, with no limit on its length."""
        return Text(term, self.mode, 0, UNBOUNDED, self.pending)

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


ANY_STRING: Final = Text(EVERYTHING)
ANY_PLAIN_STRING: Final = Text(EVERYTHING, PLAIN)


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
    wide = text.with_term(counts.widened(op, text.term))
    shorter = counts.uncapped(op, text.term, _scan_term(op, wide, trie, pruned).ceiling)
    text = text.with_term(shorter)
    if pruned or shorter.span <= counts.HORIZON:
        return _scan_term(op, text, trie, pruned)
    narrow, owed = counts.narrowed(op, shorter)
    between = _between(op, text.with_term(narrow), wide, trie)
    if between is None:
        return _scan_term(op, text, trie, pruned)
    sure, doubtful = between
    found = Scanned(sure.split, min(sure.ceiling + owed, 2 * FAR), sure.latest_exit, min(sure.farthest + owed, FAR))
    if doubtful is None:
        return found
    own = _scan_all(op, text, doubtful, ())
    split = Split.around(TokenSet.union(found.split, own.split), found.split.exits + own.split.exits)
    return Scanned(split, *map(max, found[1:], own[1:]))


@shared(lambda _, found: 300 + (found[1].nbytes if found and found[1] else 0))
def _between(op: Operation, narrow: Text, wide: Text, trie: Trie) -> tuple[Scanned, Trie | None] | None:
    """The scan of `narrow`, and the tokens of which `wide` makes more, if they are few. Only they need another scan."""
    sure, most = _scan_term(op, narrow, trie, ()), _scan_term(op, wide, trie, ()).split
    row = most.as_row(trie.words) & ~sure.split.as_row(trie.words)
    flags = np.unpackbits(row.view(np.uint8), bitorder="little").view(np.bool_)
    if [one.rest for one in most.exits] != [one.rest for one in sure.split.exits]:
        # `setdiff1d` would do, in many times as long. The last entry is one that no tail equals or follows.
        tails, known = _tails_of(most), np.append(np.sort(_tails_of(sure.split)), np.iinfo(np.int64).max)
        flags[tails[known[np.searchsorted(known, tails)] != tails] >> 32] = True
    count = np.count_nonzero(flags)
    if count >= ROW_THRESHOLD:
        return None
    if not count:
        return sure, None
    is_kept = flags[trie.ids]
    return sure, Trie(trie.blob, trie.ends, trie.ids[is_kept], trie.lengths[is_kept])


def _tails_of(split: Split) -> Ints:
    """Each token that runs past the end, and by how many bytes, as one number."""
    found = [one.rest.ids.astype(np.int64) << 32 | one.rest.lengths for one in split.exits]
    return np.concatenate([np.zeros(0, np.int64), *found])


@shared(lambda _, found: 250 + found.split.__sizeof__())
def _scan_term(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
    if text.pending or pruned or len(trie.ids) <= _MANY_TOKENS or text.term is EVERYTHING:
        return _scan_all(op, text, trie, pruned)
    if text.mode not in QUOTING:
        return _scan_beside_rest(op, text, trie) or _scan_all(op, text, trie, pruned)
    run = run_of_any_text(op, text.term)
    if run is None:
        return _scan_all(op, text, trie, pruned)
    # No text can kill the term, so it differs from any string only in the tokens that have a quote.
    quotes, others = _quotes(op, trie, text.mode)
    own = _scan_all(op, text, quotes, ())
    farthest = max(min(run.farthest + others.farthest, FAR), own.farthest)
    ceiling = max(own.ceiling, others.ceiling + farthest)
    split = Split.around(TokenSet.union(own.split, others.split), own.split.exits)
    return Scanned(split, ceiling, own.latest_exit, farthest)


def _scan_beside_rest(op: Operation, text: Text, trie: Trie) -> Scanned | None:
    """Scan free text that is part-way into a marker. Only a few first bytes tell it from the same text at rest."""
    term = text.term
    resting = term.derive(op, _RARE_CHARACTER)
    if resting is NOTHING or resting is term or resting.derive(op, _RARE_CHARACTER) is not resting:
        return None
    firsts = _lead_bytes(ANY - (_leading_to(op, term, resting) & _leading_to(op, resting, resting)))
    children = trie.children(0)
    runs = [trie.flat.entries_below(node) for byte, node in children if byte in firsts]
    if 4 * sum([len(run) for run in runs]) > len(trie.ids) or _has_repeats(op, trie):
        return None
    theirs = TokenSet(b"".join([trie.ids[run.start : run.stop].tobytes() for run in runs])).as_row(trie.words)
    others = _scan_term(op, text.with_term(resting), trie, ())
    own = _scan_all(op, text, trie, tuple([node for byte, node in children if byte not in firsts]))
    rests = [tails.without(op, one.rest, theirs) for one in others.split.exits]
    rest = tails.union(op, [one for one in rests if one] + [one.rest for one in own.split.exits])
    split = Split.around(TokenSet.union(others.split.within(~theirs), own.split), (Exit(None, rest),) if rest else ())
    return Scanned(split, *map(max, own[1:], others[1:]))


def _leading_to(op: Operation, term: Term, target: Term) -> CharSet:
    """The characters by which the derivative of `term` is `target`."""
    classes, targets = edges(op, term)
    chosen = [members for members, end in zip(classes.members, targets, strict=True) if end is target]
    return CharSet.of_ranges([bounds for members in chosen for bounds in members.ranges()])


def _lead_bytes(characters: CharSet) -> set[int]:
    """The bytes that the characters open with in UTF-8."""
    found: set[int] = set()
    for low, high in characters.ranges():
        found.update(range(chr(low).encode()[0], chr(high).encode()[0] + 1))
    return found


def _scan_all(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> Scanned:
    result = scan(op, trie, text.term, text.pending, QUOTING.get(text.mode, 0), pruned, ends=False)
    exits = result.exits[:, 0].copy()  # out of scratch, before any other kernel runs
    split = split_at(op, text.mode, trie, result.tokens(op), exits)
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
    free = text.with_term(text.term)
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
    return 1 + min([length for members, length in pairs if length < NEVER and members & allowed], default=NEVER)
