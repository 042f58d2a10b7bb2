"""Refuses the calls in which transformers would drop a processor.

Continuous batching never touches `logits_processor`, so a processor cannot notice that it was left out.
"""

import functools
import inspect
from typing import Any

from transformers import GenerationMixin

_GENERATE = inspect.unwrap(GenerationMixin.generate).__code__
_DROPPED = ("logits_processor", "prefix_allowed_tokens_fn")


@functools.cache
def refuse_dropped_processors() -> None:
    """Wrap `generate_batch`, once. It refuses any processor, since one of the caller's own may hold ours."""
    generate_batch = GenerationMixin.generate_batch

    @functools.wraps(generate_batch)
    def checked(*arguments: Any, **options: Any) -> Any:
        given = _arguments_of_generate() | options
        for name in _DROPPED:
            if given.get(name):
                raise ValueError(
                    f'continuous batching (`generate_batch`, cache_implementation="paged") ignores `{name}`, so the '
                    "output would be unconstrained: leave it out, and use enforcer_transformers.constrained_batching"
                )
        return generate_batch(*arguments, **options)

    GenerationMixin.generate_batch = checked  # type: ignore[method-assign]


def _arguments_of_generate() -> dict[str, Any]:
    """Those that a `generate` on the stack did not hand on as it switched to continuous batching."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _GENERATE:
        frame = frame.f_back
    is_paged = frame is not None and frame.f_locals["kwargs"].get("cache_implementation") == "paged"
    return dict(frame.f_locals) if frame and is_paged else {}
