"""Finds the output that mlx-lm is writing as it runs a processor.

A processor is given only ids and logits, and ids cannot say whose they are: the rows of a batch share a processor,
speculation takes tokens back, and a new prompt may be the last one with some of its output. So the answer is read from
the host's stack frames. This file holds all that we know of their insides.
"""

import inspect
from types import FrameType
from typing import Any, NamedTuple

from mlx_lm.generate import GenerationBatch, generate_step, speculative_generate_step, stream_generate
from mlx_lm.tokenizer_utils import BPEStreamingDetokenizer

_LOOPS = (generate_step.__code__, speculative_generate_step.__code__)


class HostCall(NamedTuple):
    identity: object  # made for this output, and gone with it
    max_tokens: int | None
    detokenizer: Any  # that makes the text, if the host streams it


def current_call() -> HostCall | None:
    """Find the host's call on the stack. None in a loop that is not mlx-lm's."""
    frame = inspect.currentframe()
    while frame is not None:
        try:
            if frame.f_code in _LOOPS:
                return _call_of_loop(frame)
            if frame.f_code is GenerationBatch._step.__code__:
                batch, row = frame.f_locals["self"], frame.f_locals["e"]
                return HostCall(batch._token_context[row], batch.max_tokens[row], None)
        except (KeyError, AttributeError) as error:
            raise RuntimeError(f"byte-enforcer is tested with mlx-lm 0.32, and this version lacks {error}") from error
        frame = frame.f_back
    return None


def _call_of_loop(frame: FrameType) -> HostCall:
    names = frame.f_locals
    if names.get("num_draft_tokens") == 0:
        raise ValueError("with num_draft_tokens=0, mlx-lm hides the output from processors: leave out draft_model")
    if names.get("input_embeddings") is not None and len(names["prompt"]) == 0:
        raise ValueError(
            "with input_embeddings alone, mlx-lm runs no processor on the first token: give the prompt too"
        )
    caller = frame.f_back
    if caller is not None and caller.f_code.co_name == "<genexpr>":
        caller = caller.f_back
    detokenizer = caller.f_locals["detokenizer"] if caller and caller.f_code is stream_generate.__code__ else None
    return HostCall(names["quantize_cache_fn"], None if names["max_tokens"] < 0 else names["max_tokens"], detokenizer)


def dummy_prefix(detokenizer: Any) -> bool | None:
    """The host's streams drop a first space that a byte-level tokenizer keeps. Otherwise the tokenizer decides."""
    return True if isinstance(detokenizer, BPEStreamingDetokenizer) else None
