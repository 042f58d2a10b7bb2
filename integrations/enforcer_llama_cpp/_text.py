"""What the host's handling of one output's text adds to its follower's mask."""

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer.hosting import Follower, Logits
from enforcer_llama_cpp._host import HostCall
from enforcer_llama_cpp._stops import spoiling_tokens

Scores = NDArray[np.single]

_MOST_PAUSES = 3  # the host expects at most three more tokens for one character


def silent_token(vocabulary: enforcer.Vocabulary) -> int | None:
    """A token that neither writes text nor ends the output."""
    return next((token for token in vocabulary.special_tokens.values() if token not in vocabulary.eos_token_ids), None)


def force(scores: Scores, token: int) -> None:
    scores[:] = -np.inf
    scores[token] = 0


class HostText:
    def __init__(self, follower: Follower, start: int) -> None:
        self.follower, self._vocabulary = follower, follower.vocabulary
        self._length = start  # of the ids that have been read, the prompt included
        self._text = bytearray()
        self._complete: set[int] = set()  # each length at which the text was complete
        self._pause: int | None = None  # the silent token, while it stands in for the end tokens
        self._pauses = 0

    def read(self, ids: NDArray[np.intc]) -> None:
        for token in ids[self._length :].tolist():
            if token == self._pause:
                self._pauses += 1
            elif self.follower.accept([token]):
                self._text += self._vocabulary.token_bytes(token) or b""
            else:
                raise RuntimeError(
                    f"token {token} was sampled though the constraint had banned it: "
                    "another logits processor lifted the ban (put ConstraintProcessor last)"
                )
            self._length += 1

    def mask(self, scores: Scores, call: HostCall | None) -> None:
        if scores.shape != (len(self._vocabulary),):
            raise ValueError(f"expected {len(self._vocabulary)} scores, one for each token, not {scores.shape}")
        self.follower.watch(lambda: Logits(scores))
        stops, banned = call.stops if call else (), ~self.follower.allowed()
        if self.follower.can_end:
            self._complete.add(len(self._text))
        for stop in stops:
            for tokens in spoiling_tokens(self._vocabulary, stop, self._text, self._complete):
                banned[tokens] = True
        if banned.all():
            raise enforcer.ConstraintError(f"the output cannot go on without one of the stop strings {list(stops)}")
        np.copyto(scores, -np.inf, where=banned)
        # llama.cpp would sample a banned token from such scores.
        if not np.isfinite(best := scores.max()):
            raise RuntimeError(f"no token can be sampled: the best score that the constraint allows is {best}")
        if call is not None:
            self._keep_characters_whole(scores, call)

    def _keep_characters_whole(self, scores: Scores, call: HostCall) -> None:
        """A stream that ends sends the tokens it holds one by one, and drops any that is not whole characters.

        It holds a split character for a few steps too many, so a silent token takes the end's place until it is sent.
        """
        if call.streams_single_tokens and not _is_utf8(self._text[-64:].lstrip(bytes(range(0x80, 0xC0)))):
            raise RuntimeError("with `logprobs`, the host's stream drops a character that is split between tokens")
        ends = list(self._vocabulary.eos_token_ids)
        if self._pauses:
            force(scores, ends[0])
        self._pause = None
        if self.follower.can_end and not all(_is_utf8(self._vocabulary.token_bytes(t) or b"") for t in call.unsent):
            self._pause = silent_token(self._vocabulary)
            if self._pause is None or self._pauses >= _MOST_PAUSES:
                raise RuntimeError("the host's stream would drop a character that is split between tokens")
            scores[self._pause] = scores[ends].max()
            scores[ends] = -np.inf


def _is_utf8(data: bytes | bytearray) -> bool:
    return data.decode(errors="ignore").encode() == data
