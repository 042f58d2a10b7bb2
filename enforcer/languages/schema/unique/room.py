"""Lower bounds on how many values an atom can still become. One with more than are taken can always be new."""

import numpy as np

from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.lexeme import Lexeme
from enforcer.engine.lexemes.literals import Literals, Strings
from enforcer.engine.lexemes.span import Span
from enforcer.engine.lexemes.text import QUOTING, Text
from enforcer.engine.regular.decoding import candidates
from enforcer.engine.regular.scan import scan
from enforcer.engine.regular.search import distance, edges
from enforcer.engine.regular.terms import EVERYTHING, NEVER, UNBOUNDED, Term
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.tables import shared
from enforcer.engine.vocabulary.trie import Trie
from enforcer.languages.schema.algebra.numbers import least_count

ENDLESS = 1 << 40
_FARTHEST = 48  # characters that are looked ahead
_MOST_COUNTED = 64  # spans, which have to be found one by one


def room_in(op: Operation, lexeme: Lexeme) -> int:
    match lexeme:
        case Text():
            return _text_room(op, lexeme)
        case Distinct():
            return _text_room(op, lexeme.text) - len(lexeme.rivals)
        case Span():
            return lexeme.room(op, _MOST_COUNTED) - len(lexeme.rivals)
        case Strings():  # without their second spellings
            return sum([b"\\u" not in text for text in lexeme.texts()])
        case Literals():
            return sum([b"." not in text and b"e" not in text for text in lexeme.texts()])
    return 0


@shared(0)
def _text_room(op: Operation, text: Text) -> int:
    """A lower bound on a text's values. For a string it follows one path, the widest at each character."""
    term, mode, most, pending = text.term, text.mode, text.most, text.pending
    if mode not in QUOTING:
        return least_count(term)
    count, left = 1, NEVER if most == UNBOUNDED else most
    for _ in range(_FARTHEST):
        classes, targets = edges(op, term)
        widths: dict[Term, int] = {}
        for members, target in zip(classes.members, targets, strict=True):
            if distance(op, target) < left:
                widths[target] = widths.get(target, 0) + len(members & candidates(pending) if pending else members)
        if count >= ENDLESS or not any(widths.values()):
            break
        term = max(widths, key=widths.__getitem__)
        count, left, pending = count * widths[term], left - (most != UNBOUNDED), 0
    return count


@shared()
def narrowing(op: Operation, text: Text, trie: Trie, plenty: int) -> bytes:
    """The ids of the tokens that close a text, or leave it with less room than `plenty`. There may be others."""
    term, mode, most, pending = text.term, text.mode, text.most, text.pending
    is_free = term is EVERYTHING and most == UNBOUNDED
    if is_free:
        trie = trie.through(trie.nodes_of(ord('"')))
    result = scan(op, trie, term, pending, QUOTING.get(mode, 0), (), ends=True)
    states, partials, counts, needs = result.ends.astype(np.int64).T
    is_narrow = (states == 0) | (partials != 0) & (not is_free)  # few tokens stop inside a character
    keys, inverse = np.unique(states << 20 | (0 if most == UNBOUNDED else counts), return_inverse=True)
    afters = [divmod(key, 1 << 20) for key in keys.tolist()]
    texts = [Text(result.terms[state], mode, 0, max(most - count, min(most, 0))) for state, count in afters if state]
    flags = [True] * (len(afters) - len(texts)) + [_text_room(op, after) < plenty for after in texts]
    is_narrow |= np.array(flags, bool)[inverse]
    return bytes(result.ids[is_narrow & ((needs <= most) | (most == UNBOUNDED))].tobytes())
