"""One output in progress: its matcher, and what the host's handling of text adds to the mask."""

import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer_llama_cpp._host import Call
from enforcer_llama_cpp._stops import spoiling_tokens

Scores = NDArray[np.single]

_MOST_PAUSES = 3  # the host expects at most three more tokens for one character


def silent_token(vocabulary: enforcer.Vocabulary) -> int | None:
    """A token that neither writes text nor ends the output."""
    return next((token for token in vocabulary.special_tokens.values() if token not in vocabulary.eos_token_ids), None)


def force(scores: Scores, token: int) -> None:
    scores[:] = -np.inf
    scores[token] = 0


class Output:
    def __init__(self, compiled: enforcer.CompiledConstraint, start: int, max_tokens: int | None) -> None:
        self.matcher = compiled.matcher(max_tokens=max_tokens)
        self.length = start  # of the ids that have been followed, the prompt included
        self._vocabulary = compiled.vocabulary
        self._row = np.empty(self._vocabulary.mask_words, "<i4")
        self._text = bytearray()
        self._markers: list[tuple[int, int]] = []  # special tokens, by their offset in the text
        self._valid_lengths = {0} if self.matcher.can_end else set()
        self._pause: int | None = None  # the silent token, while it stands in for the end tokens
        self._pauses = 0

    def follow(self, ids: NDArray[np.intc]) -> None:
        for token in ids[self.length :].tolist():
            if token == self._pause:
                self._pauses += 1
            elif self.matcher.advance(token):
                data = self._vocabulary.token_bytes(token)
                if data is None:
                    self._markers.append((len(self._text), token))
                self._text += data or b""
                if self.matcher.can_end:
                    self._valid_lengths.add(len(self._text))
            else:
                raise RuntimeError(
                    f"token {token} was sampled though the constraint had banned it: "
                    "another logits processor lifted the ban (put ConstraintProcessor last), or raised an exception"
                )
            self.length += 1

    def is_valid(self, text: str) -> bool:
        """Whether `text` is what was written up to some point at which the output was complete."""
        data = text.encode()
        if self._vocabulary.dummy_prefix and self._text.startswith(b" "):
            data = b" " + data
        return len(data) in self._valid_lengths and self._text.startswith(data)

    def with_markers(self, text: str) -> str:
        """`text`, which `is_valid`, with the names of the special tokens that the host leaves out."""
        data = bytearray(text.encode())
        dropped = self._vocabulary.dummy_prefix and self._text.startswith(b" ")
        for offset, token in reversed(self._markers):
            if (place := max(offset - dropped, 0)) <= len(data):
                data[place:place] = self._vocabulary.decode([token], keep_special=True).encode()
        return data.decode()

    def mask(self, scores: Scores, call: Call | None) -> None:
        if scores.shape != (len(self._vocabulary),):
            raise ValueError(f"expected {len(self._vocabulary)} scores, one for each token, not {scores.shape}")
        stops = call.stops if call else ()
        self.matcher.fill_mask(self._row)
        banned = np.unpackbits(~self._row.view(np.uint8), count=len(scores), bitorder="little").view(np.bool_)
        for stop in stops:
            for tokens in spoiling_tokens(self._vocabulary, stop, self._text, self._valid_lengths):
                banned[tokens] = True
        if banned.all():
            raise enforcer.ConstraintError(f"the output cannot go on without one of the stop strings {list(stops)}")
        np.copyto(scores, -np.inf, where=banned)
        # llama.cpp would sample a banned token from such scores.
        if not np.isfinite(best := scores.max()):
            raise RuntimeError(f"no token can be sampled: the best score that the constraint allows is {best}")
        if call is not None:
            self._keep_characters_whole(scores, call)

    def _keep_characters_whole(self, scores: Scores, call: Call) -> None:
        """A stream that ends sends the tokens it holds one by one, and drops any that is not whole characters.

        It holds a split character for a few steps too many, so a silent token takes the end's place until it is sent.
        """
        if call.streams_single_tokens and not _is_utf8(self._text[-64:].lstrip(bytes(range(0x80, 0xC0)))):
            raise RuntimeError("with `logprobs`, the host's stream drops a character that is split between tokens")
        ends = list(self._vocabulary.eos_token_ids)
        if self._pauses:
            force(scores, ends[0])
        self._pause = None
        if self.matcher.can_end and not all(_is_utf8(self._vocabulary.token_bytes(t) or b"") for t in call.unsent):
            self._pause = silent_token(self._vocabulary)
            if self._pause is None or self._pauses >= _MOST_PAUSES:
                raise RuntimeError("the host's stream would drop a character that is split between tokens")
            scores[self._pause] = scores[ends].max()
            scores[ends] = -np.inf


def _is_utf8(data: bytes | bytearray) -> bool:
    return data.decode(errors="ignore").encode() == data
