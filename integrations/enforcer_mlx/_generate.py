"""One call from a prompt to a parsed value."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

import mlx.core as mx
import numpy as np
from mlx_lm import stream_generate
from numpy.typing import NDArray

import enforcer
from _enforcer_shared.outcomes import caution
from _enforcer_shared.tool_styles import restyled
from enforcer.hosting import Answer, Follower, Witness, described, show_calls
from enforcer_mlx._processor import ConstraintProcessor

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
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: object, **options: Any) -> Any: ...
def generate(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: object,
    *,
    max_tokens: int = 512,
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
    if not isinstance(prompt, str) and not (prompt and all(isinstance(message, Mapping) for message in prompt)):
        raise TypeError("prompt must be a string or a list of chat messages")
    constraint = restyled(enforcer.as_constraint(constraint), lambda: enforcer.ToolStyle.from_tokenizer(tokenizer))
    processor = _HelpersProcessor(constraint, tokenizer, max_tokens=max_tokens, limits=limits, end_loops=end_loops)
    options["logits_processors"] = [*(options.get("logits_processors") or ()), processor]
    if describe:
        prompt = described(prompt, constraint)

    follower = processor._follower(None, max_tokens)
    witness = Witness(follower, probabilities=details)
    for step in stream_generate(model, tokenizer, _encoded(tokenizer, prompt, constraint), max_tokens, **options):
        witness.see(step.token, functools.partial(_on_host, processor.unmasked.pop(follower.length)))
        follower.follow([step.token])
    answer = witness.report(follower.answer())
    if not details and (message := caution(answer, f"max_tokens={max_tokens}")):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return answer if details else answer.value


class _HelpersProcessor(ConstraintProcessor):
    """For one call, whose text is read from the tokens and not by the host."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # By place in the output. The host runs ahead of what it yields, and the model's logits replace a draft's.
        self.unmasked: dict[int, mx.array] = {}

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        masked = super().__call__(tokens, logits)
        assert self._latest is not None
        self.unmasked[len(tokens) - self._latest.start] = logits
        return masked

    def _follower(self, detokenizer: Any, budget: int | None) -> Follower:
        return super()._follower(None, budget)


def _encoded(tokenizer: Any, prompt: Prompt, constraint: enforcer.Constraint) -> str | list[int]:
    if isinstance(prompt, str):
        return prompt
    apply = functools.partial(tokenizer.apply_chat_template, add_generation_prompt=True)
    messages = show_calls(prompt, functools.partial(apply, tokenize=False), style=constraint)
    return list(tokenizer.encode(apply(messages, tokenize=False), add_special_tokens=False))


def _on_host(logits: mx.array) -> NDArray[np.float32]:
    return np.array(logits[0].astype(mx.float32))  # NumPy has no bfloat16
