"""Keeps a processor running where llama-cpp-python would drop it in silence.

A processor that is never called can neither mask nor raise, so three methods of `Llama` are wrapped.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from enforcer_llama_cpp._host import current_call
from enforcer_llama_cpp._sampler import read_bias
from enforcer_llama_cpp._text import Scores

Processor = Callable[[NDArray[np.intc], Scores], Scores]


class KeptProcessor(ABC):
    """A processor that the host must not skip."""

    def __init__(self) -> None:
        _wrap_host()

    @abstractmethod
    def _fail(self, scores: Scores, error: BaseException) -> None:
        """Stop the generation from inside the callback, and have the host raise `error`."""


@functools.cache
def _wrap_host() -> None:
    for name, wrapper in {"_create_completion": _complete, "_init_sampler": _new_sampler, "sample": _sample}.items():
        setattr(llama_cpp.Llama, name, _wrapped(getattr(llama_cpp.Llama, name), wrapper))


def _wrapped(method: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(llm: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("logits_processor") is None:
            return method(llm, *arguments, **options)
        return wrapper(functools.partial(method, llm, *arguments), llm, options)

    return call


def _complete(complete: Callable[..., Any], llm: Any, options: dict[str, Any]) -> Any:
    """Given `logit_bias` and processors, the host drops both. So the bias becomes the first processor."""
    if (bias := options.pop("logit_bias", None)) is not None:
        options["logits_processor"] = [_biasing(bias, llm.n_vocab()), *options["logits_processor"]]
    return complete(**options)


def _biasing(bias: Mapping[Any, float], size: int) -> Processor:
    amounts = read_bias(bias, size)

    def add_bias(ids: NDArray[np.intc], scores: Scores) -> Scores:
        for token, amount in amounts.items():
            scores[token] += amount
        return scores

    return add_bias


def _new_sampler(new_sampler: Callable[..., Any], llm: Any, options: dict[str, Any]) -> Any:
    """Make a sampler that stops at a processor's exception, after which the host would skip the rest and sample on."""
    processors = options["logits_processor"]
    if (kept := _kept_among(processors)) is None:
        return new_sampler(**options)

    def run_all(ids: NDArray[np.intc], scores: Scores) -> Scores:
        try:
            for processor in processors:
                scores[:] = processor(ids, scores)
        except BaseException as error:
            kept._fail(scores, error)
        return scores

    return new_sampler(**options | {"logits_processor": [run_all]})


def _sample(sample: Callable[..., Any], llm: Any, options: dict[str, Any]) -> Any:
    """Sample in a hand-written loop, where the host ignores its arguments if a completion has left a sampler."""
    if _kept_among(options["logits_processor"]) is None or current_call() is not None:
        return sample(**options)
    left_behind, llm._sampler = llm._sampler, None
    try:
        return sample(**options)
    finally:
        llm._sampler = left_behind


def _kept_among(processors: Sequence[Any]) -> KeptProcessor | None:
    for processor in processors:
        found = _kept_among(processor) if isinstance(processor, list) else processor
        if isinstance(found, KeptProcessor):
            return found
    return None
