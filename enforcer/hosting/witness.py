"""Sets an output beside the model's logits, to say where the model was overridden and how sure it was."""

import bisect
import dataclasses
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from enforcer.hosting.answer import Answer, Cause
from enforcer.hosting.follower import Follower
from enforcer.hosting.punctuation import punctuation_of

_AFTER_NUMBER = b",]} \t\r\n"


class _Chance(NamedTuple):
    text: bytes
    of_token: float  # an end token counts with all the others
    # Of the tokens that would end a value in the same place, whatever they put after it.
    of_closing: dict[int, float]  # by the length of the text up to each of its quotes and closing brackets
    of_ending_number: float


class _Override(NamedTuple):
    offset: int  # of the first byte that is not the model's
    cause: Cause
    would_go_on: bool  # if a number ends there


class _Place(NamedTuple):
    start: int  # in bytes
    end: int
    pointer: str
    is_bare: bool  # it has no quote or bracket, so what follows ends it


class Witness:
    """Is shown each token of one output with the logits that it was picked from, at the time or afterwards.

    Args:
        follower: At the start of the output, with its budget and its guard. It is not changed.
        probabilities: Whether to find them, which reads the logits at every step.
    """

    def __init__(self, follower: Follower, *, probabilities: bool = True) -> None:
        if follower.length:
            raise ValueError("the follower must be at the start of its output")
        self._held, self._vocabulary = follower.fork(), follower.vocabulary
        self._free = Follower(follower._compiled, stop_tokens=follower._stops)
        self._offsets = [0]  # of each token, and of the next
        self._overrides: list[_Override] = []
        self._chances: list[_Chance] | None = [] if probabilities else None

    def see(self, token: int, logits: Callable[[], ArrayLike]) -> None:
        """`logits` is called only if they are needed, so that they may stay on a device."""
        if self._held.is_finished or self._held.refused is not None:
            return
        is_narrowed = self._held._may_narrow() and not np.array_equal(self._held.allowed(), self._free.allowed())
        if is_narrowed or self._chances is not None:
            if not self._held.count_allowed([token]):  # such as the padding after a stop string: no pick at all
                return self._held.follow([token])
            row, allowed = np.asarray(logits()), self._free.allowed()
            tokens = np.flatnonzero(allowed[: len(row)])
            scores = np.maximum(row[tokens].astype(np.float32), -1e30)  # another processor may have banned them all
            if is_narrowed and not self._held.allowed()[pick := int(tokens[scores.argmax()])]:
                self._overrides.append(self._override(token, pick))
            if self._chances is not None:
                weights = np.zeros(len(allowed), np.float32)
                weights[tokens] = np.exp(scores - scores.max())
                self._chances.append(self._chance(token, weights))
        self._offsets.append(self._offsets[-1] + len(self._text(token)))
        self._held.follow([token])
        self._free.follow([token])

    def report(self, answer: Answer[Any]) -> Answer[Any]:
        """The answer to this output, with its `overrides` and `probabilities`."""
        if not answer.is_complete:
            return answer
        places = list(self._places(answer.text))
        overrides: dict[str, Cause] = {}
        for offset, cause, would_go_on in self._overrides:
            around = (one for one in reversed(places) if one.start <= offset < one.end + (would_go_on and one.is_bare))
            overrides.setdefault(next((one.pointer for one in around), ""), cause)
        parents = {one.pointer.rpartition("/")[0] for one in places if one.pointer}
        leaves = [one for one in places if one.pointer not in parents]
        chances = self._chances and {one.pointer: self._probability(one, self._chances) for one in leaves}
        return dataclasses.replace(answer, overrides=overrides, probabilities=chances or None)

    def _text(self, token: int) -> bytes:
        text = self._vocabulary.token_bytes(token) or self._vocabulary.decode([token], keep_special=True).encode()
        return text.removeprefix(b" ") if self._vocabulary.dummy_prefix and not self._held.length else text

    def _override(self, token: int, pick: int) -> _Override:
        if self._held._matcher.fork().advance(pick) and (loop := self._held._loop()):
            return _Override(self._offsets[-1] + loop.ahead, "loop", False)
        wanted = self._text(pick)
        same = len(os.path.commonprefix([wanted, self._text(token)]))  # noqa: RUF071 (these are not paths)
        return _Override(self._offsets[-1] + same, "budget", wanted[same : same + 1] not in _AFTER_NUMBER)

    def _chance(self, token: int, weights: NDArray[np.float32]) -> _Chance:
        own, total, ends = self._text(token), weights.sum(), self._held._ends
        punctuation = punctuation_of(self._vocabulary).items()

        def share(alike: Iterable[int]) -> float:
            group = [one for one in {token, *alike} if 0 <= one < len(weights)]
            return min(float(weights[group].sum() / total), 1.0)

        heads = [own[:size] for size, byte in enumerate(own, 1) if byte in b'"]}']
        closing = {len(head): share(one for one, text in punctuation if text.startswith(head)) for head in heads}
        ending = [one for one, text in punctuation if text[0] in _AFTER_NUMBER] if own[:1] in _AFTER_NUMBER else []
        return _Chance(own, share(ends if token in ends else ()), closing, share(ending))

    def _places(self, text: str) -> Iterator[_Place]:
        offsets = [0, *itertools.accumulate(len(character.encode()) for character in text)]
        for pointer, (start, end) in self._held._compiled.constraint._places(text).items():
            yield _Place(offsets[start], offsets[end], pointer, not text.endswith(('"', "]", "}"), start, end))

    def _probability(self, place: _Place, chances: list[_Chance]) -> float:
        first = bisect.bisect_right(self._offsets, place.start, hi=len(chances)) - 1
        if first and self._offsets[first] == place.start and chances[first - 1].text in (b" ", b""):
            first -= 1  # many tokenizers keep a space apart from a digit alone, so it decides against " null"
        if place.end == self._offsets[-1] and (place.is_bare or not place.pointer):  # only an end token ends it
            return math.prod(chance.of_token for chance in chances[first:])
        last = bisect.bisect_right(self._offsets, place.end - (not place.is_bare), hi=len(chances)) - 1
        own, size = chances[last], place.end - self._offsets[last]
        ending = own.of_ending_number if place.is_bare else own.of_closing.get(size, own.of_token)
        return math.prod(chance.of_token for chance in chances[first:last]) * ending
