"""Guesses the text that comes next, piece by piece. Each piece is the first idea that the constraint allows."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from enforcer.engine.lexemes.lexeme import Lexeme
from enforcer.engine.lexemes.literals import Literals, Strings
from enforcer.engine.lexemes.punctuation import Punctuation
from enforcer.engine.lexemes.text import QUOTING
from enforcer.engine.matching.machine import Machine, Past, State, extended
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

_RECENT = 600  # bytes of the output that layout and values are read from
_MOST_CHOICES = 200  # that are looked for in the prompt
_OPEN_STRING = re.compile(rb'"((?:[^"\\]|\\.)*)\Z')
_OPEN_NUMBER = re.compile(rb"[-\d.]+\Z")


class Piece(NamedTuple):
    text: bytes
    reason: Reason


def guessed(
    op: Operation, machine: Machine | None, state: State | None, past: Past, history: History
) -> Iterator[Piece]:
    """Guess the next pieces of text, and add them to the history. With no machine, any text is allowed."""
    while True:
        for piece in _ideas(op, machine, state, history) if machine and state else _copies(history):
            if not (machine and state) or (after := machine.advance(op, state, piece.text, past)):
                break
        else:
            return
        if machine and state:
            state, past = after, extended(past, piece.text)
        history.add(piece.text)
        yield piece


def _ideas(op: Operation, machine: Machine, state: State, history: History) -> Iterator[Piece]:
    threads = list(_opened(state))
    lexemes = [lexeme for lexeme, _ in threads]
    listed = [(lexeme, frame) for lexeme, frame in threads if isinstance(lexeme, Literals)]
    punctuations = [lexeme for lexeme in lexemes if isinstance(lexeme, Punctuation)]
    if len(listed) == len(threads):
        firsts_and_lasts = [text for lexeme, _ in listed for text in lexeme.first_and_last()]
        if shared := os.path.commonprefix(firsts_and_lasts):  # noqa: RUF071 (these are not paths)
            yield Piece(shared, Reason.FORCED)
    elif not punctuations and not state.is_free_text:
        options = bytes(fold(op, machine, state, SINGLE_BYTES).listed())
        if len(options) == 1 and options != SPECIAL and not machine.can_end(state):
            yield Piece(options, Reason.FORCED)
    copies = list(_copies(history))
    yield from (piece for piece in copies if piece.reason is Reason.LONG_COPY)
    recent = history.recent(_RECENT)
    if punctuations:
        if number := _OPEN_NUMBER.search(recent[-40:]):
            yield from _more_digits(number[0], history)
        yield from _between_values(punctuations, Layout(recent), is_done=_is_past_last_key(op, threads))
        copies = [piece for piece in copies if piece.reason is not Reason.SHORT_COPY]
    elif listed:
        yield from _choices(listed, history)
    elif any(getattr(getattr(one, "text", one), "mode", None) in QUOTING for one in lexemes):
        yield from _more_of_string(recent, history, copies)
        if recent.endswith(b'"'):
            return
    yield from copies


def _opened(state: State) -> Iterator[tuple[Lexeme, Frame]]:
    for lexeme, frame in state.threads:
        yield from _opened(lexeme.state) if isinstance(lexeme, UniqueItems) else [(lexeme, frame)]


def _copies(history: History) -> Iterator[Piece]:
    if (match := history.longest_match()) and (word := history.word_at(match.end)):
        is_long = match.length >= (24 if match.end > history.start else 48)  # an output tends to repeat itself
        yield Piece(word, Reason.LONG_COPY if is_long else Reason.SHORT_COPY if match.length < 12 else Reason.COPY)


def _is_past_last_key(op: Operation, threads: list[tuple[Lexeme, Frame]]) -> bool:
    """Whether an object is complete, and the only keys left are those that the output has skipped."""
    places = [(frame.rule, frame.position) for lexeme, frame in threads if isinstance(lexeme, Punctuation)]
    return all(
        isinstance(rule, ObjectRule) and rule.can_close(place) and not rule.keys_ahead(place) and not rule.classes(op)
        for rule, place in places
    )


def _between_values(punctuations: list[Punctuation], layout: Layout, *, is_done: bool) -> Iterator[Piece]:
    marks = {bytes([byte]) for punctuation in punctuations for byte in punctuation.marks}
    if is_done and b"}" in marks:
        marks.discard(b",")
    is_bare = any(punctuation.is_bare for punctuation in punctuations)
    openers, closers = sorted(marks & {b'"', b"[", b"{"}), sorted(marks & {b"]", b"}"})
    if b":" in marks or b" " in marks:
        yield Piece(b":" if b":" in marks else b" ", Reason.FORCED)
    if b"," in marks and not layout.written:
        yield Piece(b",", Reason.MORE_ITEMS if closers == [b"]"] else Reason.MORE if closers else Reason.FORCED)
    if (openers or is_bare) and layout.last:
        gap = layout.after(layout.last) if layout.last in b",:[{" else b""
        reason = Reason.FIRST_LAYOUT if layout.is_first_bracket else Reason.LAYOUT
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


def _more_of_string(recent: bytes, history: History, copies: list[Piece]) -> Iterator[Piece]:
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
    yield from (piece for piece in copies if piece.reason is Reason.COPY)
    yield Piece(b'"', Reason.UNSOURCED)
