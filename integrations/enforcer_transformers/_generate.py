"""From a prompt to a parsed value in one call."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

import enforcer
from _enforcer_shared.tool_styles import restyled
from enforcer.hosting import Answer, show_calls
from enforcer_transformers._call import end_tokens
from enforcer_transformers._drafts import with_drafts
from enforcer_transformers._processor import ConstraintProcessor

T = TypeVar("T")
Prompt = str | Sequence[Mapping[str, Any]]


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
    model: Any, tokenizer: Any, prompt: Prompt, constraint: object, *, details: bool = ..., **options: Any
) -> Any: ...
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    max_new_tokens: int = 512,
    limits: enforcer.Limits | None = None,
    details: bool = False,
    draft: bool = False,
    **options: Any,
) -> Any:
    """Generate one output that satisfies `constraint`, and return it parsed.

        person = generate(model, tokenizer, [{"role": "user", "content": "Who wrote Emma?"}], Person)

    Args:
        model: A transformers model that can generate.
        tokenizer: Its tokenizer.
        prompt: Text to continue, or chat messages for the tokenizer's chat template.
        constraint: A type gives an instance of it, a JSON Schema the JSON value, and other constraints the text.
            A `ToolCalls` that was given no style takes that of the chat template, if it shows one.
        max_new_tokens: The budget, within which the output is complete and valid.
        limits: On the constraint's memory and work.
        details: Return an `Answer`, which says whether the budget hurried the output. Otherwise a
            `RuntimeWarning` says so.
        draft: Let the model check likely next tokens several at a time: the same output in fewer forward passes.
        **options: Passed on to `model.generate`.

    Raises:
        enforcer.ConstraintError: The constraint is refused, or cannot be met within the budget.
        RuntimeError: One of `options`, such as `stop_strings` or `max_time`, stopped the output unfinished.
        ValueError: The model or one of `options` cannot be combined with `draft`.
    """
    options["draft"] = draft
    answer, _ = answer_and_output(model, tokenizer, prompt, constraint, max_new_tokens, limits, options)
    if answer.was_cut_short and not details:
        message = f"The output is valid, but was cut short to fit max_new_tokens={max_new_tokens}."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return answer if details else answer.value


def answer_and_output(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    budget: int,
    limits: enforcer.Limits | None,
    options: dict[str, Any],
) -> tuple[Answer[Any], Any]:
    """With what `model.generate` returned."""
    config = options.get("generation_config") or model.generation_config
    if (options.get("num_return_sequences", config.num_return_sequences) or 1) != 1:
        raise ValueError("generate returns one answer; for num_return_sequences > 1, use ConstraintProcessor")
    # Naming the model's end tokens up front spares building a vocabulary with the tokenizer's as well.
    stops = end_tokens(options.get("eos_token_id", config.eos_token_id))
    constraint = enforcer.as_constraint(constraint)  # The processor would take a list as one for each prompt.
    constraint = restyled(constraint, lambda: enforcer.ToolStyle.from_tokenizer(tokenizer))
    processor = ConstraintProcessor(
        constraint, tokenizer, max_new_tokens=budget, eos_token_ids=stops or None, limits=limits
    )

    options["logits_processor"] = [*(options.get("logits_processor") or ()), processor]
    options.setdefault("tokenizer", tokenizer)  # `stop_strings` and an assistant's own tokenizer need it.
    if options.pop("draft", False):
        (follower,) = processor._new_batch(processor._vocabulary, 1, budget).followers
        options = with_drafts(model, follower, options)
    inputs = encode(tokenizer, prompt, constraint).to(model.device)
    output = model.generate(**inputs, max_new_tokens=budget, **options)
    (follower,) = processor._replay(getattr(output, "sequences", output))
    return follower.answer(), output


def encode(tokenizer: Any, prompt: Prompt, constraint: enforcer.Constraint) -> Any:
    if isinstance(prompt, str):
        return tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
    if not isinstance(prompt, Sequence) or not prompt or not all(isinstance(item, Mapping) for item in prompt):
        raise TypeError("prompt must be a string or a list of chat messages; for a batch, use ConstraintProcessor")
    apply = functools.partial(tokenizer.apply_chat_template, add_generation_prompt=True)
    chat: Any = prompt
    messages = show_calls(chat, functools.partial(apply, tokenize=False), style=constraint)
    return apply(messages, return_dict=True, return_tensors="pt")
