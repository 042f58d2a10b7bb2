"""A point in an output at which the model has been asked, and what could be written there."""

import functools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from enforcer.engine.errors import VocabularyError
from enforcer.generation.values import Cursor, Ending, Phase
from enforcer.hosting import Follower, Logits
from enforcer.hosting.logits import Mask, allows, mask_of
from enforcer.hosting.punctuation import after_a_word, opening_with
from enforcer.hosting.transcript import NUMBER_ENDS, written

_LEAST_OPEN = 300  # tokens
_RESPELLED = 3  # of the model's likeliest tokens
_GAPS = (b" ", b"_", b"-")


class Move(NamedTuple):
    """One token from a point."""

    token: int
    written: tuple[int, ...]  # the same, unless the constraint wants it spelled otherwise
    logprob: float  # before the mask. One that ends a value counts with all that would end it there.
    cursor: Cursor
    ending: Ending | None


class Point:
    """The model's logits after some tokens, with the follower and the cursor there. Nothing is worked out unasked."""

    def __init__(self, follower: Follower, cursor: Cursor, raw: Logits, logits: Logits) -> None:
        self.follower, self.cursor, self.raw, self.logits = follower, cursor, raw, logits

    @functools.cached_property
    def allowed(self) -> Mask:
        """The constraint's own mask."""
        return self.follower.mask(self.logits.words, unhurried=True)

    @functools.cached_property
    def is_open(self) -> bool:
        """Whether so many tokens are allowed that this is prose, whose likeliest form is merely its shortest."""
        count = np.count_nonzero(np.unpackbits(self.allowed.view(np.uint8)))
        return bool(count > max(len(self.follower.vocabulary) // 16, _LEAST_OPEN))

    def text_of(self, token: int) -> bytes:
        """What a token would add to the output."""
        return written(self.follower.vocabulary, token, self.follower.length)

    def move(self, token: int, logprob: float | None = None) -> Move:
        """Weigh one token."""
        follower, logits, text = self.follower, self.logits, self.text_of(token)
        cursor, ending = self.cursor.after(text)
        alike: Mask | None = None
        if token in follower.end_tokens:
            alike, ending = self._endings(), Ending(0, self.cursor.text, is_by_next=True)
        elif ending and not ending.is_by_next:
            alike = opening_with(follower.vocabulary, (text[: ending.size],), logits.words)
        elif ending and not ending.size:
            alike = opening_with(follower.vocabulary, NUMBER_ENDS, logits.words) & self.allowed
        if alike is not None:
            logprob = logits.mass(alike | mask_of([token], logits.words))
        return Move(token, (token,), logits.logprobs([token])[0] if logprob is None else logprob, cursor, ending)

    def _endings(self) -> Mask:
        """The end tokens. After a whole text, also the banned ones that would only go on to talk about it."""
        follower, words = self.follower, self.logits.words
        ends = mask_of(follower.end_tokens, words)
        if self.cursor.phase is not Phase.TEXT:
            return ends
        return ends | (after_a_word(follower.vocabulary, words) & ~self.allowed)

    def moves(self, count: int, floor: float = -math.inf) -> list[Move]:
        """Weigh the likeliest tokens that the follower allows, as far as they reach a floor."""
        found = self.logits.likeliest(count, self.follower.mask(self.logits.words))
        # A token that ends a value may gain much from those that it counts with.
        kept = [one for one in found if one.logprob > floor or self._may_end(one.token)]
        wanted = [one for one in self.logits.likeliest(_RESPELLED) if one.logprob > floor and one not in found]
        return [*(self.move(*one) for one in kept), *filter(None, (self._respelled(*one) for one in wanted))]

    def _may_end(self, token: int) -> bool:
        return token in self.follower.end_tokens or self.cursor.after(self.text_of(token))[1] is not None

    def _respelled(self, token: int, logprob: float) -> Move | None:
        """Weigh a banned token that the constraint allows in another letter case, or with other separators or none.

        A model that wants "returned" means "RETURNED", however unlikely it finds those capitals. And one that is kept
        from copying "(555) 475" would rather write a stock number than "555475".
        """
        vocabulary, text, tokens = self.follower.vocabulary, b"", list[int]()
        if allows(self.allowed, token) or not (self.cursor.is_at_value and vocabulary.token_bytes(token)):
            return None
        for byte in re.findall(b".", self.text_of(token), re.DOTALL):
            for option in self._spellings_of(byte, text):
                if (longer := self._spelled(text + option)) is not None:
                    text, tokens = text + option, longer
                    break
            else:
                return None
        return Move(token, tuple(tokens), logprob, *self.cursor.after(text))

    def _spellings_of(self, byte: bytes, before: bytes) -> Iterator[bytes]:
        """What may stand for a byte of a banned token, the closest first."""
        cursor = self.cursor.after(before)[0]
        yield byte
        if byte.isalpha() and cursor.is_in_value:
            yield byte.swapcase()
        elif byte == b'"' and cursor.phase in (Phase.DUE, Phase.BARE):  # around a number
            yield b""
        elif cursor.phase in (Phase.STRING, Phase.TEXT):
            yield from _GAPS if byte in _GAPS and cursor.text[-1:].isalnum() else ()
            # Without its point, 12.50 would be another number.
            is_whole = self._spelled(before + b'"') if cursor.phase is Phase.STRING else self.follower.can_end
            if byte in b" ()-_+,#$" or (byte in b"./:" and not is_whole):
                yield b""

    def _spelled(self, text: bytes) -> list[int] | None:
        """Tokens for a text, if it may come here."""
        try:
            tokens = self.follower.vocabulary.spell(text)
        except VocabularyError:
            return None
        return tokens if self.follower.fork().accept(tokens) else None

    def overruled(self, token: int) -> bytes | None:
        """What the model wanted, if the mask took most of its probability and `token` is more than a respelling."""
        if allows(self.allowed, wanted := self.logits.best()) and self.logits.logprobs([wanted])[0] > math.log(0.5):
            return None
        meant = self.allowed | self._endings() if self.follower.can_end else self.allowed
        if self.logits.mass(meant) > math.log(0.5):
            return None
        wanted = self.logits.best(~meant)
        own, other = self.text_of(token), self.text_of(wanted)
        (after, ending), (would_be, would_end) = self.cursor.after(own), self.cursor.after(other)
        if ending and would_end and not ending.is_by_next and own[: ending.size] == other[: would_end.size]:
            return None  # they part only after the value
        is_layout = not self.cursor.is_in_value and not would_end and after.text.startswith(would_be.text)
        goes_on_with_number = self.cursor.phase is Phase.BETWEEN and other[:1].isdigit()
        return None if is_layout and not goes_on_with_number and wanted not in self.follower.end_tokens else other
