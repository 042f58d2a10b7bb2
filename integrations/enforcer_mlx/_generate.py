"""One call from a prompt to a parsed value, at once or as it grows."""

import warnings
from collections.abc import Iterator
from typing import Any, Literal, TypeVar, overload

import enforcer
from _enforcer_shared.outcomes import caution
from enforcer.hosting import Answer
from enforcer_mlx._writing import USUAL_BUDGET, Prompt, Writing

T = TypeVar("T")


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
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: object, **options: Any) -> Any: ...
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    max_tokens: int = USUAL_BUDGET,
    limits: enforcer.Limits | None = None,
    describe: bool = False,
    details: bool = False,
    end_loops: bool = False,
    **options: Any,
) -> Any:
    """Generate one valid output: an instance for a type, the JSON value for a schema, and otherwise the text.

    Args:
        model: As `mlx_lm.load` gives it, with `tokenizer`.
        prompt: Chat messages, or a string to continue.
        constraint: A `Constraint`, or a schema or type as `JsonSchema` takes it. A `ToolCalls` that was given no style
            takes that of the chat template, if it shows one.
        max_tokens: The output is complete within this many tokens.
        limits: On the constraint's memory and work.
        describe: Put `constraint.describe()` in the prompt, so that the model knows what is asked for.
        details: Return an `Answer`. Otherwise a `RuntimeWarning` says where the model was overridden.
        end_loops: Close a string or an array that repeats itself.
        options: For `mlx_lm.stream_generate`, such as `sampler` and `draft_model`. `logits_processors` are applied
            before the constraint.

    Raises:
        ConstraintError: The constraint is refused, or does not fit in the budget.
        RuntimeError: The sampler picked a token that the constraint had banned.
    """
    options.update(max_tokens=max_tokens, limits=limits, describe=describe, details=details, end_loops=end_loops)
    answer = Writing(model, tokenizer, prompt, constraint, **options).answer()
    if not details and (message := caution(answer, f"max_tokens={max_tokens}")):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return answer if details else answer.value


def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: object, **options: Any) -> Iterator[Answer[Any]]:
    """As `generate`, but it yields the answer so far whenever its value grows. Only the last one `is_complete`."""
    writing, last = Writing(model, tokenizer, prompt, constraint, **{**options, "details": True}), None
    for follower in writing:
        if (answer := follower.so_far()).value is not None and repr(answer.value) != last:
            last = repr(answer.value)
            yield answer
    yield writing.answer()
