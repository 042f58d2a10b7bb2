"""From a prompt, or many, to parsed values or to the probabilities of labels, in one call."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar, overload

import enforcer
from enforcer import generation
from enforcer.generation import Chances, Chat, Labels, Options
from enforcer.hosting import Answer
from enforcer_transformers._host import end_tokens, setting_of
from enforcer_transformers._host_loop import HostLoop
from enforcer_transformers._loading import adapt
from enforcer_transformers._model import TransformersModel

T = TypeVar("T")
Prompt = str | Chat

_IN_ORDER = ("guidance_scale", "watermarking_config")  # their processors must see each token once, in order
# Each may keep state from one step to the next, and so must see one output at a time.
_FOLLOWING = ("logits_processor", "stopping_criteria", "streamer", "guidance_scale")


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
    max_new_tokens: int | None = None,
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

        person = generate(model, tokenizer, [{"role": "user", "content": "Who wrote Emma?"}], Person)

    With a processor as `tokenizer`, a chat may have parts such as `{"type": "image", "image": "receipt.png"}`.
    `max_new_tokens` is the budget: by default that of the generation config, if it has one. `options` are those of
    `model.generate`. `enforcer.generation.Options` lists ours.

    Raises:
        enforcer.ConstraintError: The constraint is refused, or cannot be met within the budget.
        enforcer.CutShort: The budget overrode the model, and `details` is not set.
        RuntimeError: One of `options`, such as `stop_strings` or `max_time`, stopped the output unfinished.
        ValueError: A prompt is too long, or the model or one of `options` cannot be combined with `draft=True`.
    """
    adapter, host_loop, ours = _prepared(model, tokenizer, Options.named(locals(), "max_new_tokens") | options)
    if (draft or search) and host_loop.preferred_by:
        raise ValueError(f"{'draft' if draft else 'search'}=True cannot be combined with {host_loop.preferred_by}")
    # The host can batch models that we cannot, and need not read a whole sequence again for each token.
    is_slower = not adapter.cache_name or (adapter.max_rows == 1 and not generation.is_one(prompt) and not ours.draft)
    if host_loop.needed_by or ((host_loop.preferred_by or is_slower) and not _is_steered(constraint, search)):
        adapter.options.pop("streamer", None)
        is_padded = adapter.cannot_drop and not (model.config.is_encoder_decoder or generation.is_one(prompt))
        if is_padded and adapter.reads_padding():
            ours = dataclasses.replace(ours, batch_size=min(ours.batch_size, 1))
        return generation.generate(adapter, prompt, constraint, ours, host_loop)
    if any(options.get(name) for name in _FOLLOWING):
        adapter.max_rows = 1
    adapter.is_listing = not generation.is_one(prompt)
    return generation.generate(adapter, prompt, constraint, ours)


def _is_steered(constraint: object, search: bool | None) -> bool:
    """Whether a check may send an output back, which only our own loop can do."""
    sources = map(enforcer.as_constraint, constraint if isinstance(constraint, list | tuple) else [constraint])
    return search is not False and any(isinstance(one, enforcer.Checked) or one.has_validators for one in sources)


def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: object, **options: Any) -> Iterator[Answer[Any]]:
    """Generate as `generate` does, and yield the answer whenever its value grows. Only the last `is_complete`."""
    adapter, host_loop, ours = _prepared(model, tokenizer, options)
    if host_loop.needed_by:
        raise ValueError(f"stream cannot be combined with {host_loop.needed_by}")
    return generation.stream(adapter, prompt, constraint, ours)


def _prepared(model: Any, tokenizer: Any, arguments: dict[str, Any]) -> tuple[TransformersModel, HostLoop, Options]:
    ours, options = Options.split(arguments, "max_new_tokens")
    if (setting_of(model, options, "num_return_sequences") or 1) != 1:
        raise ValueError("generate returns one answer; for num_return_sequences > 1, use ConstraintProcessor")
    if ours.max_tokens is None:
        ours = dataclasses.replace(ours, max_tokens=setting_of(model, options, "max_new_tokens"))
    heals = bool(setting_of(model, options, "token_healing"))
    host_loop = HostLoop(
        model, TransformersModel.unwrap(tokenizer), options | {"token_healing": False} if heals else options
    )
    ends = end_tokens(setting_of(model, options, "eos_token_id")) or None
    adapter = adapt(model, tokenizer, ends, host_loop.sampling)
    adapter.heals_prompts = heals
    if ours.search is None and any(setting_of(model, options, name) not in (None, 1) for name in _IN_ORDER):
        ours = dataclasses.replace(ours, search=False)
    return adapter, host_loop, ours


@overload
def classify(model: Any, tokenizer: Any, text: Prompt, labels: Labels, *, question: str | None = ...) -> Chances: ...
@overload
def classify(
    model: Any,
    tokenizer: Any,
    text: Iterable[Prompt],
    labels: Labels,
    *,
    question: str | None = ...,
    balanced: bool = ...,
) -> list[Chances]: ...
def classify(
    model: Any,
    tokenizer: Any,
    text: Prompt | Iterable[Prompt],
    labels: Labels,
    *,
    question: str | None = None,
    balanced: bool = False,
) -> Chances | list[Chances]:
    """Give each label's probability for a text, the likeliest first. See `enforcer.generation.classify`.

    classify(model, tokenizer, "Never again.", ["positive", "negative"], question="What is the sentiment?")
    """
    if model.config.is_encoder_decoder or not model.can_generate():
        raise ValueError(f"classify needs a causal language model, which {type(model).__name__} is not")
    ends = end_tokens(model.generation_config.eos_token_id) or None
    return generation.classify(adapt(model, tokenizer, ends, {}), text, labels, question, balanced)
