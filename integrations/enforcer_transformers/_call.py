"""Find the `generate` call that is running the processor.

transformers gives a logits processor only ids and scores, and ids cannot say where a call begins: a
new prompt made of the last prompt and some of its output looks exactly like a next step, or like
assisted decoding taking back a draft. A wrong guess would give invalid output in silence. So we read
the answer from `generate`'s own stack frame, along with the settings that bear on the constraint.

This file holds all that we know of `generate`'s insides. If they change, no call is found, and the
processor goes by the ids, as it does in a hand-written loop.
"""

import inspect
from dataclasses import dataclass
from typing import Any

from transformers import GenerationMixin

_GENERATE = inspect.unwrap(GenerationMixin.generate).__code__
_LOCALS = {
    "prepared_logits_processor",
    "generation_config",
    "generation_mode",
    "generation_mode_kwargs",
    "custom_generate",
}


@dataclass(frozen=True, slots=True)
class GenerateCall:
    identity: object
    """An object that is made for this call and dies with it."""
    config: Any
    """The call's `GenerationConfig`, with the model's defaults and the caller's arguments merged in."""
    keeps_every_token: bool
    """False if the call also tries tokens that it will throw away: dead beams, unchecked drafts."""
    foreign_ids: bool
    """Whether this step is a draft by an assistant model that has another tokenizer."""


def current_call() -> GenerateCall | None:
    """The innermost `generate` on the stack, passing over those that an assistant model drafts with."""
    drafting = False
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code is _GENERATE and (names := frame.f_locals).keys() >= _LOCALS:
            if getattr(names["generation_config"], "is_assistant", False):
                drafting = True
            else:
                plain = names["generation_mode"] in ("greedy_search", "sample")
                return GenerateCall(
                    identity=names["prepared_logits_processor"],
                    config=names["generation_config"],
                    keeps_every_token=plain and names["custom_generate"] is None,
                    foreign_ids=drafting and "assistant_tokenizer" in names["generation_mode_kwargs"],
                )
        frame = frame.f_back
    return None


def end_tokens(tokens: Any) -> tuple[int, ...]:
    """Read a `GenerationConfig`'s `eos_token_id`, which may be None, an int, a list or a tensor."""
    if hasattr(tokens, "tolist"):
        tokens = tokens.tolist()
    if tokens is None:
        return ()
    return (tokens,) if isinstance(tokens, int) else tuple(tokens)
