"""The host cuts its text at a stop string, wherever that falls. This finds the tokens that would cut it badly."""

import functools
from collections.abc import Container, Iterator

import numpy as np
from numpy.typing import NDArray

import enforcer


def spoiling_tokens(
    vocabulary: enforcer.Vocabulary, stop: bytes, text: bytes | bytearray, valid_lengths: Container[int]
) -> Iterator[NDArray[np.intp]]:
    """The tokens that would complete `stop` after `text`, where what comes before it is not known to be valid."""
    inside, completing = _tokens_of(vocabulary, stop)
    yield inside
    for written, tokens in enumerate(completing):
        if text.endswith(stop[:written]) and len(text) - written not in valid_lengths:
            yield tokens


@functools.lru_cache(maxsize=32)
def _tokens_of(vocabulary: enforcer.Vocabulary, stop: bytes) -> tuple[NDArray[np.intp], list[NDArray[np.intp]]]:
    """The tokens that hold `stop` after other bytes; and for each n, those that open with all but its first n bytes."""
    if not stop:
        raise ValueError("an empty stop string would cut off the whole output")
    inside: list[int] = []
    completing: list[list[int]] = [[] for _ in stop]
    for token in range(len(vocabulary)):
        text = vocabulary.token_bytes(token) or b""
        if stop[-1] in text:
            if text.find(stop) > 0:
                inside.append(token)
            for size in range(1, min(len(stop), len(text)) + 1):
                if stop.endswith(text[:size]):
                    completing[len(stop) - size].append(token)
    return np.array(inside, np.intp), [np.array(tokens, np.intp) for tokens in completing]
