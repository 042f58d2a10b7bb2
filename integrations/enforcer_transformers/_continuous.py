"""Constraints in continuous batching, which drops ordinary logits processors and has a kind of its own."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import enforcer

_START = "init_continuous_batching"  # which every way into it calls
# Each would pick a token without running Python, or before the one before it is known.
_MUST_BE_OFF = ("use_async_batching", "use_cuda_graph", "varlen_compile_config", "decode_compile_config")


@contextlib.contextmanager
def constrained_batching(
    model: Any,
    tokenizer: Any,
    constraint: object = None,
    *,
    limits: enforcer.Limits | None = None,
    end_loops: bool = False,
) -> Iterator[None]:
    """Constrain the continuous batching that `model` starts in this block.

        with constrained_batching(model, tokenizer, Person):
            results = model.generate_batch(inputs, max_new_tokens=100)

    Each request's `max_new_tokens` is its budget. A manager's `add_request` also takes a `constraint` of its own.

    Args:
        constraint: For the requests that have none. With None they are free.
        limits: On each constraint's memory and work.
        end_loops: Close a string or an array that repeats itself.

    Raises:
        enforcer.ConstraintError: From `add_request`, if a constraint is refused or cannot be met within the budget.
            An error in the middle of an output is that result's `error`, and is raised as the block ends.
        ValueError: The model has a manager already, or the batching is asynchronous, captured or compiled.
    """
    try:
        from enforcer_transformers._continuous_processor import RequestsProcessor
    except ImportError as error:
        raise ValueError("continuous batching cannot be constrained in this transformers; upgrade it") from error
    if _START in vars(model) or hasattr(model, "_cached_continuous_batching_manager"):
        raise ValueError("the model is in such a block already, or has a persistent manager; destroy that first")
    processor = RequestsProcessor(tokenizer, constraint, limits, end_loops)
    setattr(model, _START, functools.partial(_start, getattr(model, _START), processor))
    try:
        yield
    finally:
        delattr(model, _START)
        model.destroy_cached_continuous_batching_manager()  # or the constraint would outlive the block
    if processor.first_error is not None:
        raise processor.first_error


def _start(
    start: Any, processor: Any, generation_config: Any = None, continuous_batching_config: Any = None, **options: Any
) -> Any:
    from transformers import ContinuousBatchingConfig

    config = continuous_batching_config or getattr(generation_config, "continuous_batching_config", None)
    config = config or ContinuousBatchingConfig()
    config = dataclasses.replace(config, **{name: False for name in _MUST_BE_OFF[:2] if getattr(config, name) is None})
    manager = start(generation_config=generation_config, continuous_batching_config=config, **options)
    for name in _MUST_BE_OFF:
        if getattr(manager.continuous_batching_config, name) not in (None, False, (False, False)):
            manager.destroy()
            raise ValueError(f"a constraint cannot be combined with {name} in continuous batching")
    processor.join(manager)
    return manager
