"""The tokens that stay inside a lexeme, grouped by the endings that they leave it with."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from enforcer.engine.budget.endings import (
    Ending,
    Endings,
    Group,
    SelfFinishing,
    endings_of,
    literal_endings,
    punctuation_endings,
)
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.lexeme import LONGEST_ENDING, Lexeme
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.lexemes.named_text import NamedText
from enforcer.engine.lexemes.one_token import OneToken
from enforcer.engine.lexemes.punctuation import Punctuation
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import ANY_PLAIN_STRING, ANY_STRING, QUOTING, Text
from enforcer.engine.regular.heap import FAR
from enforcer.engine.regular.scan import scan
from enforcer.engine.regular.terms import EVERYTHING, UNBOUNDED
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.tokens.sets import TokenSet
from enforcer.engine.vocabulary.trie import Trie

_WIDEST_CHARACTER = 12  # an escaped surrogate pair
_MOST_QUOTED = 1 << 20  # characters, in all the endings of one span's groups


def groups_of(op: Operation, lexeme: Lexeme, trie: Trie) -> Sequence[Group]:
    match lexeme:
        case Literals():
            return _literal_groups(lexeme, trie)
        case Punctuation():
            return _punctuation_groups(op, lexeme, trie)
        case Text():
            return _text_groups(op, lexeme, trie, ())
        case Distinct():
            groups, detours = _text_groups(op, lexeme.text, trie, lexeme.pruned(op, trie)), _detours(op, lexeme, trie)
            if detours:
                others = ~TokenSet.union(*[tokens for _, tokens in detours]).as_row(trie.words)
                groups = [Group(endings, tokens.within(others)) for endings, tokens in groups]
            return groups + detours
        case Span():
            return _span_groups(op, lexeme, trie)
        case NamedText():
            return [group for part in lexeme.parts(trie) for group in groups_of(op, *part)]
        case OneToken():
            return [Group((Ending(b""),), lexeme.split(op, trie))]
        case SelfFinishing():
            return lexeme.groups(op, trie)
    return ()  # no text stays inside the others


def reach_of(op: Operation, lexeme: Lexeme, trie: Trie) -> int:
    """An upper bound on the bytes in the endings of a lexeme's groups."""
    match lexeme:
        case Literals():
            return len(lexeme.blob) if len(lexeme.blob) < 64 else max(map(len, lexeme.texts()))
        case Punctuation():
            return len(b', "')
        case Text():
            rest = lexeme.least if lexeme.term is EVERYTHING else 6 * lexeme.scanned(op, trie, ()).farthest
            return rest + _WIDEST_CHARACTER
        case Distinct():
            plain = reach_of(op, lexeme.text, trie)
            if lexeme.text.term is EVERYTHING and lexeme.text.most == UNBOUNDED:
                return 2 * plain  # one or two characters more get clear of every rival
            return max([plain, *(len(text) for endings, _ in _detours(op, lexeme, trie) for text, _ in endings)])
        case Span():
            return lexeme.most_characters() * lexeme.spans.widest + _WIDEST_CHARACTER
        case NamedText():
            return max(reach_of(op, *part) for part in lexeme.parts(trie))
        case SelfFinishing():
            return lexeme.reach(op, trie)
    return 0


def _literal_groups(lexeme: Literals, trie: Trie) -> list[Group]:
    texts, found = lexeme.texts(), []
    for entry in lexeme.entries(trie):
        prefix = trie.text(entry)
        matching = texts[bisect_left(texts, prefix) : bisect_left(texts, prefix + b"\xff\xff")]
        found.append(Group(literal_endings(lexeme, matching, len(prefix)), TokenSet(trie.ids[entry].tobytes())))
    return found


@shared()
def _punctuation_groups(op: Operation, punctuation: Punctuation, trie: Trie) -> list[Group]:
    packed: dict[Endings, bytes] = {}
    for ids, move, _ in punctuation.walk(op, trie):
        endings = punctuation_endings(move) if isinstance(move, Punctuation) else (Ending(b"", move),)
        packed[endings] = packed.get(endings, b"") + ids
    return [Group(endings, TokenSet(ids)) for endings, ids in packed.items() if ids]


def _span_groups(op: Operation, span: Span, trie: Trie) -> list[Group]:
    """A span's groups. If a pattern is met only far off, each token has a long ending, so the nearest are kept."""
    outcomes, room = span.outcomes(op, trie), _MOST_QUOTED
    found: dict[Endings, list[int]] = {(Ending(b""),): outcomes.pop(None)} if None in outcomes else {}
    for after in sorted(filter(None, outcomes), key=Span.fewest_characters):
        if (room := room - after.fewest_characters()) < 0:
            break
        found.setdefault(endings_of(op, after), []).extend(outcomes[after])
    return [Group(endings, TokenSet.of(np.array(ids, np.int32), trie.words)) for endings, ids in found.items()]


def _text_groups(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> list[Group]:
    term, mode, least, most, pending = text.term, text.mode, text.least, text.most, text.pending
    if most != UNBOUNDED and most >= text.scanned(op, trie, pruned).ceiling:
        most = UNBOUNDED
    owed = max(least - trie.longest - 1, 0)  # whatever the token, this much is left to write
    if owed > LONGEST_ENDING:
        return []
    found = _scanned_groups(op, Text(term, mode, least - owed, most, pending), trie, pruned)
    if owed:
        found = [Group((Ending(endings[0].text[:-1] + b"a" * owed + b'"'),), tokens) for endings, tokens in found]
    return found


@shared(lambda _, found: 200 + sum([150 + group.tokens.__sizeof__() for group in found]))
def _scanned_groups(op: Operation, text: Text, trie: Trie, pruned: tuple[int, ...]) -> list[Group]:
    term, mode, least, most, pending = text.term, text.mode, text.least, text.most, text.pending
    result = scan(op, trie, term, pending, QUOTING.get(mode, 0), pruned, ends=True)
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
        after = Text(result.terms[state], mode, least - count, UNBOUNDED, partial) if state else None
        group_of_key.append(numbers.setdefault(_text_endings(op, after) if after else (Ending(b""),), len(numbers)))
    group_of_entry = np.array(group_of_key, np.int32)[inverse]
    order = np.argsort(group_of_entry, kind="stable")
    parts = np.split(result.ids[fits][order], np.cumsum(np.bincount(group_of_entry))[:-1])
    return [Group(endings, TokenSet.of(part, trie.words)) for endings, part in zip(numbers, parts, strict=False)]


_text_endings = shared(lambda _, found: 300 + sum([len(ending.text) for ending in found]))(endings_of)


def _detours(op: Operation, lexeme: Distinct, trie: Trie) -> list[Group]:
    """The tokens after which the plain string's ending would make a rival."""
    return [
        Group(endings_of(op, state), TokenSet.of(trie.ids[trie.entries(node)], trie.words))
        for node, state in lexeme.near_rivals(op, trie)
        if state and trie.entries(node) and (state.text not in (ANY_STRING, ANY_PLAIN_STRING) or "" in state.rivals)
    ]
