"""Decides how long a draft is worth sending, from the time that a model's passes take."""

import bisect
import itertools
import math
from collections import deque
from collections.abc import Sequence

from enforcer.hosting.drafter import usual_cost, worthwhile

_RECENT = 8  # passes of each size
_MARGIN = 0.1  # of a plain pass, so that noise does not pass for a gain


class PassTimes:
    """The seconds of recent passes, by how many tokens they read."""

    def __init__(self) -> None:
        self._recent: dict[int, deque[tuple[float, int]]] = {}  # by half octave

    def record(self, tokens: int, seconds: float) -> None:
        """Note one pass."""
        self._recent.setdefault(int(2 * math.log2(tokens)), deque(maxlen=_RECENT)).append((seconds, tokens))

    def width(self, chances: Sequence[float], rows: int) -> int:
        """How many tokens of each row's draft to send, given the mean chance that each is kept."""
        # Other work only ever adds time, so the quickest of each size stands for it.
        quickest = [min(recent.copy()) for _, recent in sorted(self._recent.copy().items())]
        sizes = [tokens for _, tokens in quickest]
        if not sizes or sizes[0] > 2 * rows:
            return 0  # a plain pass is timed first
        times = [*itertools.accumulate((seconds for seconds, _ in reversed(quickest)), min)][::-1]

        def seconds(tokens: int) -> float:
            if len(sizes) == 1:
                return times[0] * (1 + usual_cost(max(tokens // sizes[0] - 1, 0)))
            above = min(max(bisect.bisect_left(sizes, tokens), 1), len(sizes) - 1)
            slope = (times[above] - times[above - 1]) / (sizes[above] - sizes[above - 1])
            return times[above - 1] + slope * max(tokens - sizes[above - 1], 0)

        plain = max(seconds(rows), 1e-9)
        return worthwhile(chances, lambda width: seconds(rows * (1 + width)) / plain - 1 + _MARGIN)
