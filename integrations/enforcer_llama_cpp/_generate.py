"""One call from a prompt to a parsed value, clear of the host's traps."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

import llama_cpp

import enforcer
from _enforcer_shared.outcomes import caution
from _enforcer_shared.streams import streamed
from _enforcer_shared.tool_styles import restyled
from enforcer.hosting import Answer, described
from enforcer_llama_cpp._chats import own_style, with_calls_shown
from enforcer_llama_cpp._drafts import drafting
from enforcer_llama_cpp._helpers_processor import HelpersProcessor

T = TypeVar("T")
Prompt = str | Sequence[Mapping[str, Any]]


# These name only the arguments that decide the result's type.
@overload
def generate(
    llm: llama_cpp.Llama, prompt: Prompt, constraint: type[T], *, details: Literal[False] = ..., **options: Any
) -> T: ...
@overload
def generate(
    llm: llama_cpp.Llama, prompt: Prompt, constraint: type[T], *, details: Literal[True], **options: Any
) -> Answer[T]: ...
@overload
def generate(
    llm: llama_cpp.Llama, prompt: Prompt, constraint: object, *, details: bool = ..., **options: Any
) -> Any: ...
def generate(
    llm: llama_cpp.Llama,
    prompt: Prompt,
    constraint: object,
    *,
    max_tokens: int = 512,
    limits: enforcer.Limits | None = None,
    details: bool = False,
    describe: bool = False,
    draft: bool = False,
    end_loops: bool = False,
    **options: Any,
) -> Any:
    """Generate one valid output: an instance for a type, the JSON value for a schema, and otherwise the text.

    Args:
        llm: The model.
        prompt: Chat messages, or a string to continue.
        constraint: A `Constraint`, or a schema or type as `JsonSchema` takes it. A `ToolCalls` that was given no style
            takes that of the chat template, if it shows one.
        max_tokens: The output is complete within this many tokens, or within what is left of the context.
        limits: On the constraint's memory and work.
        details: Return an `Answer`. Otherwise a `RuntimeWarning` says where the model was overridden.
        describe: Put `constraint.describe()` in the prompt, so that the model knows what is asked for.
        draft: Guess the next tokens and have the model check them in one pass. The output is the same, rounding aside.
        end_loops: Close a string or an array that repeats itself.
        options: For `create_completion` or `create_chat_completion`. `logit_bias` and `logits_processor` are
            applied before the constraint, and their exceptions are raised.

    Raises:
        ConstraintError: The constraint is refused, does not fit in the budget, or needs one of the stop strings.
        ValueError: `draft` is set, and the model has a `draft_model` or cannot take tokens back.
        RuntimeError: The host stopped before the output was complete.
    """
    if not isinstance(prompt, str) and not (prompt and all(isinstance(message, Mapping) for message in prompt)):
        raise TypeError("prompt must be a string or a list of chat messages")
    for name in ("stream", "echo"):
        if options.get(name):
            raise ValueError(f"generate returns one parsed value: for `{name}`, use ConstraintProcessor")
    bias, others = options.pop("logit_bias", None) or {}, options.pop("logits_processor", None) or ()
    constraint = restyled(enforcer.as_constraint(constraint), lambda: own_style(llm))
    if describe:
        prompt = described(prompt, constraint)
    processor = HelpersProcessor(
        constraint, llm, bias, others, details, max_tokens=max_tokens, limits=limits, end_loops=end_loops
    )
    processor.watch = options.pop("_watch", None)
    options.update(max_tokens=max_tokens, logits_processor=llama_cpp.LogitsProcessorList([processor]))

    response: Any
    with drafting(llm, processor) if draft else contextlib.nullcontext():
        if isinstance(prompt, str):
            response = llm.create_completion(prompt, **options)
            text = response["choices"][0]["text"]
        else:
            messages: Any = with_calls_shown(llm, prompt, constraint, options.get("tools"))
            response = llm.create_chat_completion(messages, **options)
            text = response["choices"][0]["message"]["content"]
    # A stopping criterion may end the output early, and a chat handler may ignore processors or rewrite the text.
    follower = None if text is None or processor._text is None else processor._text.complete_at(text)
    if follower is None:
        raise RuntimeError(f"the host's text is not a complete output of the constraint: {text!r}")
    answer = processor.reported(follower)
    if not details and (message := caution(answer, f"max_tokens={max_tokens} or the context")):
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return answer if details else answer.value


def stream(llm: llama_cpp.Llama, prompt: Prompt, constraint: object, **options: Any) -> Iterator[Answer[Any]]:
    """As `generate`, but it yields the answer so far whenever its value grows. Only the last one `is_complete`."""
    return streamed(lambda watch: generate(llm, prompt, constraint, **{**options, "details": True, "_watch": watch}))
