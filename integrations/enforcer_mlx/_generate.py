"""From a prompt, or many, to parsed values or to the probabilities of labels, in one call."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar, overload

from mlx_lm.generate import generation_stream, wired_limit

import enforcer
from enforcer import generation
from enforcer.generation import Assistant, Chances, Chat, Labels, Options
from enforcer.hosting import Answer
from enforcer_mlx._model import MlxModel

T = TypeVar("T")
Prompt = str | Chat


# These name only the arguments that decide the result's type.
@overload
def generate(
    model: Any, tokenizer: Any, prompt: Prompt, constraint: type[T], *, details: Literal[False] = ..., **options: Any
) -> T: ...
@overload
def generate(
    model: Any, tokenizer: Any, prompt: Prompt, constraint: type[T], *, details: Literal[True], **options: Any
) -> Answer[T]: ...
@overload
def generate(
    model: Any, tokenizer: Any, prompt: Prompt | Sequence[Prompt], constraint: object, **options: Any
) -> Any: ...
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt | Sequence[Prompt],
    constraint: object,
    *,
    max_tokens: int | None = None,
    limits: enforcer.Limits | None = None,
    details: bool = False,
    describe: bool = False,
    draft: bool | None = None,
    search: bool | None = None,
    end_loops: bool = False,
    reasoning: generation.ReasoningStyle = None,
    batch_size: int = 8,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Generate an output that satisfies `constraint`, and return it parsed. A list of prompts gives a list.

    `options` are those of `mlx_lm.stream_generate`, such as `sampler`, `prompt_cache` and `draft_model`.
    `enforcer.generation.Options` lists ours.

    Raises:
        enforcer.ConstraintError: The constraint is refused, or cannot be met within the budget.
        enforcer.CutShort: The budget overrode the model, and `details` is not set.
        RuntimeError: The sampler picked a token that the constraint had banned.
    """
    with _running(model, tokenizer, Options.named(locals()) | options) as (adapter, ours):
        return generation.generate(adapter, prompt, constraint, ours)


def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: object, **options: Any) -> Iterator[Answer[Any]]:
    """Generate as `generate` does, and yield the answer whenever its value grows. Only the last `is_complete`."""
    with _running(model, tokenizer, options) as (adapter, ours):
        yield from generation.stream(adapter, prompt, constraint, ours)


@contextlib.contextmanager
def _running(model: Any, tokenizer: Any, arguments: dict[str, Any]) -> Iterator[tuple[MlxModel, Options]]:
    ours, options = Options.split(arguments)
    small, count = options.pop("draft_model", None), options.pop("num_draft_tokens", 2)
    cache = options.get("prompt_cache")
    if small is not None:  # the host keeps its cache behind the model's
        layers = len(model.layers)
        assistant = MlxModel(small, tokenizer, prompt_cache=cache and cache[layers:])
        ours = dataclasses.replace(ours, draft=True, guesser=functools.partial(Assistant, assistant, count))
        options["prompt_cache"] = cache and cache[:layers]
    adapter = MlxModel(model, tokenizer, **options)
    with wired_limit(model, [generation_stream]):
        yield adapter, ours
        if cache is not None and adapter.written:  # the caller's cache ends with the output, as in the host
            for each in [adapter] if small is None else [adapter, assistant]:
                each.go_to(adapter.written, 1)


@overload
def classify(model: Any, tokenizer: Any, text: str, labels: Labels, *, question: str | None = ...) -> Chances: ...
@overload
def classify(
    model: Any, tokenizer: Any, text: Iterable[str], labels: Labels, *, question: str | None = ..., balanced: bool = ...
) -> list[Chances]: ...
def classify(
    model: Any,
    tokenizer: Any,
    text: str | Iterable[str],
    labels: Labels,
    *,
    question: str | None = None,
    balanced: bool = False,
) -> Chances | list[Chances]:
    """Give each label's probability for a text, the likeliest first. See `enforcer.generation.classify`."""
    return generation.classify(MlxModel(model, tokenizer), text, labels, question, balanced)
