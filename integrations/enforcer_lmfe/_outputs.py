"""Find the matcher for a sequence of ids, when the host shows one sequence at a time and in any order."""

import hashlib
import threading
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer_lmfe._rules import Matcher

Tokens = NDArray[np.int64]

_MOST_SEQUENCES = 1 << 16


def digest(ids: Tokens) -> bytes:
    """A key whose size does not grow with the prompt."""
    return hashlib.blake2b(ids.tobytes(), digest_size=16).digest()


class Outputs:
    """The sequences seen lately, each with its matcher, or None if it broke the constraint.

    Outputs begin at column `start`. If that is unknown, a sequence that does not extend a known one by a
    single allowed token is a prompt.
    """

    def __init__(self, first: Matcher, vocabulary: enforcer.Vocabulary, *, start: int | None = None) -> None:
        self.vocabulary, self._first, self.start = vocabulary, first, start
        self._known: OrderedDict[bytes, Matcher | None] = OrderedDict()
        self._lock = threading.Lock()

    def matcher(self, ids: Tokens) -> Matcher | None:
        with self._lock:
            if self.start is not None:
                ids = ids[self.start :]
            length, matcher = self._nearest(ids)
            for token in ids[length:].tolist():
                # Whatever follows an end token is padding.
                if matcher is not None and not matcher.is_finished:
                    matcher = matcher.fork()
                    if not matcher.advance(token):
                        matcher = self._first if self.start is None else None
            self._known[digest(ids)] = matcher
            if len(self._known) > _MOST_SEQUENCES:
                self._known.popitem(last=False)
            return matcher

    def mask(self, matcher: Matcher | None) -> NDArray[np.int32]:
        """The packed mask. A dead beam's token is thrown away, but an empty mask would be an error."""
        row = np.zeros(self.vocabulary.mask_words, np.int32)
        if matcher is None:
            for token in self.vocabulary.eos_token_ids:
                row.view(np.uint32)[token // 32] |= 1 << token % 32
        else:
            matcher.fork().fill_mask(row)  # Threads may meet at one sequence.
        return row

    def _nearest(self, ids: Tokens) -> tuple[int, Matcher | None]:
        for length in (len(ids), len(ids) - 1):
            if (key := digest(ids[:length])) in self._known:
                self._known.move_to_end(key)
                return length, self._known[key]
        return (len(ids) if self.start is None else 0), self._first


def allowed_flags(mask: NDArray[np.int32]) -> NDArray[np.bool_]:
    return np.unpackbits(mask.astype("<i4", copy=False).view(np.uint8), bitorder="little").view(np.bool_)
