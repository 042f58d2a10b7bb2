"""How likely the model found each token, before the constraint and the sampling fields had their say."""

import codecs
from typing import NamedTuple

import enforcer
from enforcer.hosting import Step

_LOWEST = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks


class Candidate(NamedTuple):
    data: bytes
    logprob: float

    @property
    def text(self) -> str:
        return self.data.decode(errors="backslashreplace")


class Score(NamedTuple):
    chosen: Candidate
    alternatives: list[Candidate]
    offset: int  # of the character in which the token starts, in the text of the whole reply


class Scorer:
    """Collects the scores of one output's tokens."""

    def __init__(self, vocabulary: enforcer.Vocabulary, alternatives: int) -> None:
        self._vocabulary, self._count = vocabulary, min(alternatives, len(vocabulary))
        self._names = {token: name.encode() for name, token in vocabulary.special_tokens.items()}
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._offset, self._drops_space = 0, vocabulary.dummy_prefix
        self.scores: list[Score] = []

    def record(self, step: Step) -> None:
        """Add the score of the output's next token."""
        token, listed = step.token, [(step.token, step.logprob), *step.likeliest[: self._count]]
        chosen, *others = (Candidate(self._bytes(each), max(logprob, _LOWEST)) for each, logprob in listed)
        offset = self._offset
        if self._vocabulary.token_bytes(token):
            self._drops_space = False
            if chosen.data:
                offset = self._read(chosen.data)
        self.scores.append(Score(chosen, others, offset))

    def _read(self, data: bytes) -> int:
        """Count a token's characters, and give the offset of the one in which it starts."""
        # Its first byte may show that the bytes before it were no character, which then read as U+FFFD.
        self._offset += len(self._decoder.decode(data[:1]))
        start = self._offset if self._decoder.getstate()[0] else self._offset - 1
        self._offset += len(self._decoder.decode(data[1:]))
        return start

    def _bytes(self, token: int) -> bytes:
        data = self._vocabulary.token_bytes(token) or self._names.get(token, b"")
        return data.removeprefix(b" ") if self._drops_space else data
