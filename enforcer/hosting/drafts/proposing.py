"""From guessed text to the tokens that are worth a model's time."""

# mypyc: hosting

from typing import NamedTuple

from enforcer.engine.matching.machine import Machine, Past, State, extended
from enforcer.engine.matching.matcher import Matcher
from enforcer.engine.runtime.limits import Limits
from enforcer.engine.runtime.operation import Operation
from enforcer.engine.runtime.stores import ConstraintStore
from enforcer.engine.vocabulary.vocabulary import BY_ID, Vocabulary
from enforcer.hosting.drafts.guessing import Piece, next_piece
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
        # The last text that was guessed past the output, and what was guessed at places in it. A guess depends only
        # on the text before it, so while the output goes that way, none is made again.
        self._ahead = b""
        self._known: dict[int, tuple[Piece, State | None] | None] = {}

    def _text(self, tokens: list[int]) -> bytes:
        texts = self._index.texts
        return b"".join([texts[token] for token in tokens if 0 <= token < len(texts)])

    def follow(self, tokens: list[int]) -> None:
        text, is_first = self._text(tokens), len(self._history.text) == self._history.start
        self._history.add(text)
        if self._ahead.startswith(text) and not is_first:  # the first token may have a dummy prefix
            self._ahead = self._ahead[len(text) :]
        else:
            self._ahead, self._known = b"", {}
        for (guess, reason), token in zip(self._guesses, tokens, strict=False):
            self._odds.record(reason, guess == token)
            if guess != token:
                break
        self._guesses = []

    def take_back(self, tokens: list[int]) -> None:
        self._history.cut(len(self._history.text) - len(self._text(tokens)))
        self._guesses, self._ahead, self._known = [], b"", {}

    def propose(self, matcher: Matcher | None, most: int) -> tuple[list[int], list[float]]:
        """Guess tokens, and give the chance that each is kept with all before it."""
        length = len(self._history.text)
        store, machine, state, past = matcher.position() if matcher else (self._store, None, None, iter)
        try:
            with Operation(store) as op:
                pieces = self._likely(op, machine, state, past, most)
                self._guesses = self._as_tokens(op, pieces, length == self._history.start)[:most]
        except BaseException:
            self._ahead, self._known = b"", {}
            raise
        finally:
            self._history.cut(length)
        tokens, kept, chance, chances = [], [], 1.0, self._odds.chances
        for token, reason in self._guesses:
            chance *= chances[reason]
            tokens.append(token)
            kept.append(chance)
        return tokens, kept

    def _likely(
        self, op: Operation, machine: Machine | None, state: State | None, past: Past, most: int
    ) -> list[Piece]:
        """Guess pieces until the next is unlikely to be reached."""
        history, chances, start = self._history, self._odds.chances, len(self._history.text)
        earlier, self._known = self._known, {}
        pieces, text, chance = list[Piece](), b"", 1.0
        while chance >= _LEAST_CHANCE and len(text) <= _BYTES_PER_TOKEN * most:
            place = start + len(text)
            if place in earlier and self._ahead.startswith(text):
                found = earlier[place]
            else:
                history.add(text[len(history.text) - start :])
                found = next_piece(op, machine, state, extended(past, text), history)
            self._known[place] = found
            if found is None:
                break
            piece, state = found
            pieces.append(piece)
            text, chance = text + piece.text, chance * chances[piece.reason]
        self._ahead = text
        return pieces

    def _as_tokens(self, op: Operation, pieces: list[Piece], is_first: bool) -> list[tuple[int, Reason]]:
        """Spell the pieces, and give each token its least sure reason. Only the first byte of a piece is in doubt."""
        if pieces and is_first and self._index.dummy_prefix:
            pieces = [Piece(b" ", Reason.FORCED), *pieces]
        texts, chances, forced = self._index.texts, self._odds.chances, Reason.FORCED
        guesses, stop, number, piece_start = [], 0, 0, 0
        for token in spelled(op, self._index, b"".join([piece.text for piece in pieces])):
            size, first, least = len(texts[token]), number, forced
            stop += size
            while piece_start < stop:
                text, reason = pieces[number]
                if number == first or chances[reason] < chances[least]:
                    least = reason
                number, piece_start = number + 1, piece_start + len(text)
            guesses.append((token, forced if number - first < size and chances[forced] < chances[least] else least))
        return guesses
