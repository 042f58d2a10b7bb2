"""From a prompt to a parsed value in one call."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, overload

import enforcer
from enforcer_transformers._call import end_tokens
from enforcer_transformers._processor import ConstraintProcessor

T = TypeVar("T")
Prompt = str | Sequence[Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Answer(Generic[T]):
    """What `generate(..., details=True)` returns."""

    value: T
    """The parsed output."""
    text: str
    """The exact text that the model wrote."""
    was_cut_short: bool
    """Whether the token budget removed a choice. The output is valid either way."""


@overload
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: type[T],
    *,
    max_new_tokens: int = ...,
    details: Literal[False] = ...,
    **options: Any,
) -> T: ...
@overload
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: type[T],
    *,
    max_new_tokens: int = ...,
    details: Literal[True],
    **options: Any,
) -> Answer[T]: ...
@overload
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    max_new_tokens: int = ...,
    details: bool = ...,
    **options: Any,
) -> Any: ...
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    max_new_tokens: int = 512,
    details: bool = False,
    **options: Any,
) -> Any:
    """Generate one output that satisfies `constraint`, and return it parsed.

        person = generate(model, tokenizer, [{"role": "user", "content": "Who wrote Emma?"}], Person)

    Args:
        model: A transformers model that can generate.
        tokenizer: Its tokenizer.
        prompt: Text to continue, or chat messages for the tokenizer's chat template.
        constraint: A type gives an instance of it, a JSON Schema the JSON value, and other constraints the text.
        max_new_tokens: The budget, within which the output is complete and valid.
        details: Return an `Answer`, which says whether the budget hurried the output. Otherwise a
            `RuntimeWarning` says so.
        **options: Passed on to `model.generate`.

    Raises:
        enforcer.ConstraintError: The constraint is refused, or cannot be met within the budget.
        RuntimeError: One of `options`, such as `stop_strings` or `max_time`, stopped the output unfinished.
    """
    config = options.get("generation_config") or model.generation_config
    if (options.get("num_return_sequences", config.num_return_sequences) or 1) != 1:
        raise ValueError("generate returns one answer; for num_return_sequences > 1, use ConstraintProcessor")
    constraint = enforcer.as_constraint(constraint)
    # Naming the model's end tokens up front spares building a vocabulary with the tokenizer's as well.
    stops = end_tokens(options.get("eos_token_id", config.eos_token_id))
    processor = ConstraintProcessor(constraint, tokenizer, max_new_tokens=max_new_tokens, eos_token_ids=stops or None)

    options["logits_processor"] = [*(options.get("logits_processor") or ()), processor]
    options.setdefault("tokenizer", tokenizer)  # `stop_strings` and an assistant's own tokenizer need it.
    result = model.generate(**_encode(tokenizer, prompt).to(model.device), max_new_tokens=max_new_tokens, **options)

    batch = processor._latest_batch()
    outputs = getattr(result, "sequences", result)[:, batch.start :].cpu().numpy()
    (matcher,) = batch.replay(outputs)
    written = itertools.takewhile(lambda token: token not in batch.vocabulary.eos_token_ids, outputs[0].tolist())
    text = batch.vocabulary.decode(written, keep_special=True)  # Markers of reasoning or tool calls may be special.
    if not (matcher.is_finished or matcher.can_end):
        raise RuntimeError(f"a stopping criterion ended the output before it satisfied the constraint: {text!r}")
    value = constraint.parse(text)
    if details:
        return Answer(value=value, text=text, was_cut_short=matcher.was_cut_short)
    if matcher.was_cut_short:
        warnings.warn(
            f"The output is valid, but was cut short to fit max_new_tokens={max_new_tokens}.",
            RuntimeWarning,
            stacklevel=2,
        )
    return value


def _encode(tokenizer: Any, prompt: Prompt) -> Any:
    if isinstance(prompt, str):
        return tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
    if not isinstance(prompt, Sequence) or not prompt or not all(isinstance(item, Mapping) for item in prompt):
        raise TypeError("prompt must be a string or a list of chat messages; for a batch, use ConstraintProcessor")
    return tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_dict=True, return_tensors="pt")
