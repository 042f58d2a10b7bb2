"""The rules for strings, numbers and words in a notation, made from a node's lexemes for JSON."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from enforcer.engine.budget.endings import Finishable
from enforcer.engine.kinds import BARE, BOOLEAN, NULL, NUMBER
from enforcer.engine.lexemes.distinct import Distinct
from enforcer.engine.lexemes.literals import Literals
from enforcer.engine.lexemes.text import Mode, Text
from enforcer.engine.regular import terms
from enforcer.engine.regular.search import distance, shortest
from enforcer.engine.regular.terms import NEVER, Term
from enforcer.engine.regular.translate import full_match
from enforcer.engine.runtime.operation import Operation
from enforcer.languages.parts.combinators import OneLexeme, one_of_texts
from enforcer.languages.parts.markers import some_text
from enforcer.languages.schema.algebra.scalar_shapes import StringShape
from enforcer.languages.schema.nodes.node import Node
from enforcer.languages.schema.notation.python_strings import escaped, spellings

_UNPADDED = r"(?s)(?:[^ \t\r\n](?:.*[^ \t\r\n])?)?"
_WORD_KINDS = {b"true": BOOLEAN, b"false": BOOLEAN, b"null": NULL}


def is_any_string(op: Operation, node: Node, lexemes: list[Any]) -> bool:
    return lexemes == [node.nodes.string_lexeme(op, StringShape())]


def term_of(op: Operation, lexeme: Text | Distinct) -> tuple[Term, int]:
    """The term for a lexeme's strings, and the most characters in one."""
    text, rivals = (lexeme.text, lexeme.rivals) if isinstance(lexeme, Distinct) else (lexeme, ())
    term = terms.both(op, [text.term, terms.repeat(op, terms.ANY_CHARACTER, text.least)])
    return terms.without(op, term, [terms.literal(op, rival) for rival in rivals]), text.most


def _listed(lexeme: Literals) -> Iterable[str]:
    return {json.loads(b'"' + text) for text in lexeme.texts()}


def raw_strings(
    op: Operation, lexemes: list[Any], mode: Mode, stops: tuple[str, ...], *, is_padded: bool
) -> Iterator[Finishable]:
    for lexeme in lexemes:
        if isinstance(lexeme, Literals):
            texts = [text.encode() for text in _listed(lexeme) if not any(stop in text for stop in stops)]
            yield from [one_of_texts(texts)] if texts else ()
            continue
        term, most = term_of(op, lexeme)
        if stops:
            term = terms.both(op, [term, terms.lacking(op, stops)])
            if distance(op, term) == NEVER or 0 <= most < distance(op, term):
                continue
        if is_padded:  # a reader strips the padding, and must not strip the string with it
            narrower = terms.both(op, [term, full_match(op, _UNPADDED)])
            if distance(op, narrower) != NEVER and shortest(op, narrower) == shortest(op, term):
                term = narrower
        yield some_text(term, mode, most)


def python_strings(op: Operation, node: Node, lexemes: list[Any], mode: Mode, quote: str) -> Iterator[Finishable]:
    """The rules for what stands between two of these quotes."""
    alphabet = node.nodes.alphabet
    for lexeme in lexemes:
        if isinstance(lexeme, Literals):
            forms = [form for text in _listed(lexeme) for form in spellings(text, quote) if not alphabet.missing(form)]
            yield from [one_of_texts([form.encode() for form in forms])] if forms else ()
        elif distance(op, term := escaped(op, *term_of(op, lexeme), quote, alphabet)) != NEVER:
            yield some_text(term, mode)


def bare_values(op: Operation, node: Node, kinds: int, words: Iterable[tuple[str, str]]) -> Iterator[Finishable]:
    for lexeme in node.openings(op).ways.get(BARE, ()):
        if isinstance(lexeme, Literals):
            texts = [text for text in lexeme.texts() if _WORD_KINDS.get(text, NUMBER) & kinds]
            if texts:
                yield one_of_texts(texts + [other.encode() for word, other in words if word.encode() in texts])
        elif kinds & NUMBER:
            yield OneLexeme(lexeme)
