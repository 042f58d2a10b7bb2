"""Find the follower for a sequence of ids, when the host shows one sequence at a time and in any order."""

import hashlib
import threading
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from enforcer.hosting import Follower

Tokens = NDArray[np.int64]

_MOST_SEQUENCES = 1 << 16


def digest(ids: Tokens) -> bytes:
    """A key whose size does not grow with the prompt."""
    return hashlib.blake2b(ids.tobytes(), digest_size=16).digest()


class Sequences:
    """The sequences seen lately, each with its follower.

    Outputs begin at column `start`. If that is unknown, a sequence that does not extend a known one by a
    single allowed token is a prompt.
    """

    def __init__(self, first: Follower, *, start: int | None = None) -> None:
        self._first, self.start = first, start
        self._known: OrderedDict[bytes, Follower] = OrderedDict()
        self._lock = threading.Lock()

    def follower(self, ids: Tokens) -> Follower:
        """The caller's own, since threads may meet at one sequence."""
        with self._lock:
            ids = ids[self.start :]
            length, parent = self._nearest(ids)
            follower = parent.fork()
            follower.follow(ids[length:].tolist())
            if follower.refused is not None and self.start is None:
                follower = self._first
            self._known[digest(ids)] = follower
            if len(self._known) > _MOST_SEQUENCES:
                self._known.popitem(last=False)
            return follower.fork()

    def _nearest(self, ids: Tokens) -> tuple[int, Follower]:
        for length in (len(ids), len(ids) - 1):
            if (key := digest(ids[:length])) in self._known:
                self._known.move_to_end(key)
                return length, self._known[key]
        return (len(ids) if self.start is None else 0), self._first
