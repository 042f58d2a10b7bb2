"""From guessed text to the tokens that are worth a model's time."""

import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from enforcer.engine.matching.matcher import Matcher
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.vocabulary.vocabulary import BY_ID, Vocabulary
from enforcer.hosting.drafts.guessing import Piece, guessed
from enforcer.hosting.drafts.history import History
from enforcer.hosting.drafts.odds import Odds, Reason
from enforcer.hosting.drafts.spelling import spelled

_LEAST_CHANCE = 0.06  # of a token that is worth guessing
_BYTES_PER_TOKEN = 6


class Guess(NamedTuple):
    token: int
    chance: float  # that it is kept, with all before it


class Proposer:
    def __init__(self, vocabulary: Vocabulary, prompt: list[int]) -> None:
        self._index, self._store = vocabulary._index, ConstraintStore(Limits(memory=0), vocabulary._store)
        self._history, self._odds = History(BY_ID.sub(b"\n", self._text(prompt))), Odds()
        # Each with its least sure reason. Sent or not, so that it also learns when drafts become worth sending again.
        self._guesses: list[tuple[int, Reason]] = []

    def _text(self, tokens: list[int]) -> bytes:
        texts = self._index.texts
        return b"".join([texts[token] for token in tokens if 0 <= token < len(texts)])

    def follow(self, tokens: list[int]) -> None:
        self._history.add(self._text(tokens))
        for (guess, reason), token in zip(self._guesses, tokens, strict=False):
            self._odds.record(reason, guess == token)
            if guess != token:
                break
        self._guesses = []

    def take_back(self, tokens: list[int]) -> None:
        self._history.cut(len(self._history.text) - len(self._text(tokens)))
        self._guesses = []

    def propose(self, matcher: Matcher | None, most: int) -> list[Guess]:
        length = len(self._history.text)
        store, machine, state, past = matcher.position() if matcher else (self._store, None, None, iter)
        try:
            with Operation(store) as op:
                pieces = list(self._likely(guessed(op, machine, state, past, self._history), most))
                self._guesses = list(self._as_tokens(op, pieces, length == self._history.start))[:most]
        finally:
            self._history.cut(length)
        chances = itertools.accumulate((self._odds.of(reason) for _, reason in self._guesses), operator.mul)
        return [Guess(token, chance) for (token, _), chance in zip(self._guesses, chances, strict=True)]

    def _likely(self, pieces: Iterator[Piece], most: int) -> Iterator[Piece]:
        chance, size = 1.0, 0
        for piece in pieces:
            yield piece
            chance, size = chance * self._odds.of(piece.reason), size + len(piece.text)
            if chance < _LEAST_CHANCE or size > _BYTES_PER_TOKEN * most:
                break

    def _as_tokens(self, op: Operation, pieces: list[Piece], is_first: bool) -> Iterator[tuple[int, Reason]]:
        if pieces and is_first and self._index.dummy_prefix:
            pieces = [Piece(b" ", Reason.FORCED), *pieces]
        # Only the first byte of a piece is in doubt.
        reasons = [one for text, reason in pieces for one in (reason, *[Reason.FORCED] * (len(text) - 1))]
        start = 0
        for token in spelled(op, self._index, b"".join([piece.text for piece in pieces])):
            stop = start + len(self._index.texts[token])
            yield token, min(reasons[start:stop], key=self._odds.of)
            start = stop
