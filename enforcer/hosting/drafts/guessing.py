"""Guesses the text that comes next, piece by piece. Each piece is the first idea that the constraint allows."""

# mypyc: hosting

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from enforcer.engine.lexemes.lexeme import Lexeme
from enforcer.engine.lexemes.literals import Literals, Strings
from enforcer.engine.lexemes.punctuation import Punctuation
from enforcer.engine.lexemes.text import QUOTING
from enforcer.engine.matching.machine import Machine, Past, State
from enforcer.engine.matching.masks import fold
from enforcer.engine.matching.rules import Frame
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.vocabulary.trie import SINGLE_BYTES
from enforcer.engine.vocabulary.vocabulary import SPECIAL
from enforcer.hosting.drafts.history import History, Match
from enforcer.hosting.drafts.layout import Layout
from enforcer.hosting.drafts.odds import Reason
from enforcer.languages.schema.rules.object_rule import ObjectRule
from enforcer.languages.schema.unique.items import UniqueItems

_MOST_CHOICES = 200  # that are looked for in the prompt
_BYTES = [bytes([byte]) for byte in range(256)]
_OPENERS, _CLOSERS, _IN_NUMBER = {b'"', b"[", b"{"}, {b"]", b"}"}, b"-.0123456789"
_OPEN_STRING = re.compile(rb'"((?:[^"\\]|\\.)*)\Z')
_OPEN_NUMBER = re.compile(rb"[-\d.]+\Z")


class Piece(NamedTuple):
    text: bytes
    reason: Reason


def next_piece(
    op: Operation, machine: Machine | None, state: State | None, past: Past, history: History
) -> tuple[Piece, State | None] | None:
    """Guess the next piece of text, and give the state after it. With no machine, any text is allowed."""
    if machine is None or state is None:
        return (copy, None) if (copy := _copy(history)) else None
    for piece in _ideas(op, machine, state, history):
        if (after := machine.advance(op, state, piece.text, past)) is not None:
            return piece, after
    return None


def _ideas(op: Operation, machine: Machine, state: State, history: History) -> Iterator[Piece]:
    threads, listed, punctuations = _opened(state), [], []
    for lexeme, frame in threads:
        if isinstance(lexeme, Punctuation):
            punctuations.append(lexeme)
        elif isinstance(lexeme, Literals):
            listed.append((lexeme, frame))
    if len(listed) == len(threads):
        firsts_and_lasts = [text for lexeme, _ in listed for text in lexeme.first_and_last()]
        if shared := os.path.commonprefix(firsts_and_lasts):  # noqa: RUF071 (these are not paths)
            yield Piece(shared, Reason.FORCED)
    elif not punctuations and not state.is_free_text:
        options = bytes(fold(op, machine, state, SINGLE_BYTES).listed())
        if len(options) == 1 and options != SPECIAL and not machine.can_end(state):
            yield Piece(options, Reason.FORCED)
    if (copy := _copy(history)) and copy.reason is Reason.LONG_COPY:
        yield copy
    if punctuations:
        if history.text[-1:] in _IN_NUMBER and (number := _OPEN_NUMBER.search(history.recent(40))):
            yield from _more_digits(number[0], history)
        marks = {_BYTES[byte] for punctuation in punctuations for byte in punctuation.marks}
        if b"}" in marks and b"," in marks and _is_past_last_key(op, threads):
            marks.discard(b",")
        is_bare = any(punctuation.is_bare for punctuation in punctuations)
        yield from _between_values(marks, Layout(history.skeleton()), is_bare=is_bare)
        if copy and copy.reason is Reason.SHORT_COPY:
            return
    elif listed:
        yield from _choices(listed, history)
    elif any(getattr(getattr(one, "text", one), "mode", None) in QUOTING for one, _ in threads):
        yield from _more_of_string(history.recent(), history, copy)
        if history.recent(1) == b'"':
            return
    if copy:
        yield copy


def _opened(state: State) -> list[tuple[Lexeme, Frame]]:
    threads: list[tuple[Lexeme, Frame]] = []
    for lexeme, frame in state.threads:
        threads += _opened(lexeme.state) if isinstance(lexeme, UniqueItems) else [(lexeme, frame)]
    return threads


def _copy(history: History) -> Piece | None:
    if (match := history.longest_match()) and (word := history.word_at(match.end)):
        is_long = match.length >= (24 if match.end > history.start else 48)  # an output tends to repeat itself
        return Piece(word, Reason.LONG_COPY if is_long else Reason.SHORT_COPY if match.length < 12 else Reason.COPY)
    return None


def _is_past_last_key(op: Operation, threads: list[tuple[Lexeme, Frame]]) -> bool:
    """Whether an object is complete, and the only keys left are those that the output has skipped."""
    places = [(frame.rule, frame.position) for lexeme, frame in threads if isinstance(lexeme, Punctuation)]
    return all(
        isinstance(rule, ObjectRule) and rule.can_close(place) and not rule.keys_ahead(place) and not rule.classes(op)
        for rule, place in places
    )


def _between_values(marks: set[bytes], layout: Layout, *, is_bare: bool) -> Iterator[Piece]:
    openers, closers = sorted(marks & _OPENERS), sorted(marks & _CLOSERS)
    if b":" in marks or b" " in marks:
        yield Piece(b":" if b":" in marks else b" ", Reason.FORCED)
    if b"," in marks and not layout.written:
        yield Piece(b",", Reason.MORE_ITEMS if closers == [b"]"] else Reason.MORE if closers else Reason.FORCED)
    if (openers or is_bare) and layout.last:
        gap = layout.after(layout.last) if layout.last in b",:[{" else b""
        reason = Reason.FIRST_LAYOUT if layout.is_first_bracket() else Reason.LAYOUT
        if gap.startswith(layout.written) and gap != layout.written:
            yield Piece(gap[len(layout.written) :], reason)
    if openers and not is_bare:
        yield Piece(
            openers[0], Reason.FORCED if len(marks) == 1 else Reason.LAYOUT if len(openers) == 1 else Reason.MORE
        )
    if closers and not (openers or is_bare):
        gap, reason = layout.before_closing(), Reason.CLOSE if b"," in marks else Reason.LAYOUT
        yield Piece(gap[len(layout.written) :] * gap.startswith(layout.written) + closers[0], reason)
        yield Piece(closers[0], reason)
    if b"," in marks:
        yield Piece(b",", Reason.FORCED)


def _choices(listed: list[tuple[Literals, Frame]], history: History) -> Iterator[Piece]:
    for lexeme, frame in listed:
        if isinstance(frame.rule, ObjectRule) and isinstance(lexeme, Strings) and lexeme.read is not None:
            rule, place = frame.rule, frame.position
            texts = rule.texts_of(lexeme, rule.keys_ahead(place)) or rule.texts_of(lexeme, place.open)
            yield Piece(texts[0], Reason.NEXT_KEY if len(texts) > 1 else Reason.LAST_KEY)
    texts = [text for lexeme, _ in listed for text in lexeme.texts()[:_MOST_CHOICES]]
    # A marker that a special token can spell is spelled so.
    places = [(text[:1] == SPECIAL, history.mention(text.rstrip(b'"')) or Match(0, 0), text) for text in texts]
    yield Piece(max(places)[2], Reason.MENTIONED)


def _more_digits(number: bytes, history: History) -> Iterator[Piece]:
    if match := history.mention(number):
        if digits := re.match(rb"\d*\.\d+|\d+", history.text[match.end : match.end + 40]):
            yield Piece(bytes(digits[0]), Reason.QUOTED)


def _more_of_string(recent: bytes, history: History, copy: Piece | None) -> Iterator[Piece]:
    found = _OPEN_STRING.search(recent, max(recent.rfind(b'"'), 0))
    value = found[1] if found else b""
    if not value:
        return
    if match := history.mention(value):
        word = history.word_at(match.end)
        first, is_new = word.lstrip()[:1], word[:1].isspace()
        is_word = first.isalnum() or first >= b"\x80"
        if (is_word and not (is_new and value[:1].isupper() and first.islower())) or (
            not is_new and history.word_at(match.end + 1)[:1].isalnum()
        ):
            yield Piece(word, Reason.QUOTED)
        yield Piece(b'"', Reason.ENDED)
    if copy and copy.reason is Reason.COPY:
        yield copy
    yield Piece(b'"', Reason.UNSOURCED)
