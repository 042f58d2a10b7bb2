"""From a prompt, or many, to parsed values or to the probabilities of labels, in one call."""

import dataclasses
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar, overload

import llama_cpp

import enforcer
from enforcer import generation
from enforcer.generation import Chances, Chat, Labels, Model, Options
from enforcer.hosting import Answer
from enforcer_llama_cpp._model import LlamaModel

T = TypeVar("T")
Prompt = str | Chat

_OF_RESPONSES = ("model", "logprobs", "top_logprobs")  # they change only the host's response, which nobody sees here
_REFUSED = ("stream", "echo", "suffix", "grammar", "response_format", "tool_choice", "functions", "function_call")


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
def generate(llm: llama_cpp.Llama, prompt: Prompt | Sequence[Prompt], constraint: object, **options: Any) -> Any: ...
def generate(
    llm: llama_cpp.Llama,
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

    `options` are the sampling options of `create_chat_completion` or `create_completion`, with their defaults, and
    `tools` for the chat template. `enforcer.generation.Options` lists ours.

    Raises:
        enforcer.ConstraintError: The constraint is refused, or cannot be met within the budget.
        enforcer.CutShort: The budget overrode the model, and `details` is not set.
        RuntimeError: A stopping criterion ended the output unfinished.
        ValueError: A prompt is too long, or the model cannot be combined with `draft=True`.
    """
    model, ours = _prepared(llm, prompt, Options.named(locals()) | options)
    return generation.generate(model, prompt, constraint, ours)


def stream(llm: llama_cpp.Llama, prompt: Prompt, constraint: object, **options: Any) -> Iterator[Answer[Any]]:
    """Generate as `generate` does, and yield the answer whenever its value grows. Only the last `is_complete`."""
    model, ours = _prepared(llm, prompt, options)
    return generation.stream(model, prompt, constraint, ours)


def _prepared(llm: llama_cpp.Llama, prompt: Any, arguments: dict[str, Any]) -> tuple[Model, Options]:
    ours, options = Options.split(arguments)
    for name in _REFUSED:
        if options.pop(name, None) not in (None, False, "auto", "none"):
            raise ValueError(f"generate returns one value under its own constraint, so it takes no `{name}`")
    first = prompt if generation.is_one(prompt) else next(iter(prompt), "")
    options.setdefault("temperature", 0.8 if isinstance(first, str) else 0.2)  # the host's, for a text and for a chat
    variables = {"tools": options.pop("tools", None), **ours.template_variables}
    ours = dataclasses.replace(ours, template_variables=variables)
    return LlamaModel(llm, {name: value for name, value in options.items() if name not in _OF_RESPONSES}), ours


@overload
def classify(llm: llama_cpp.Llama, text: str, labels: Labels, *, question: str | None = ...) -> Chances: ...
@overload
def classify(
    llm: llama_cpp.Llama, text: Iterable[str], labels: Labels, *, question: str | None = ..., balanced: bool = ...
) -> list[Chances]: ...
def classify(
    llm: llama_cpp.Llama,
    text: str | Iterable[str],
    labels: Labels,
    *,
    question: str | None = None,
    balanced: bool = False,
) -> Chances | list[Chances]:
    """Give each label's probability for a text, the likeliest first. See `enforcer.generation.classify`."""
    return generation.classify(LlamaModel(llm, {}), text, labels, question, balanced)


def load(name: str, *, device: str | None, max_context: int, temperature: float = 0, seed: int | None = None) -> Model:
    """Load a GGUF, as the command line and the server run it."""
    layers = 0 if device in (None, "cpu") else -1
    if layers and not llama_cpp.llama_supports_gpu_offload():
        raise ValueError(f"cannot use the device {device!r}: this build of llama.cpp has no GPU support")
    # The variable that torch reads, so that one setting serves both hosts. It may list a count for each level.
    threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0) or None
    settings = {"n_ctx": max_context, "n_gpu_layers": layers, "n_threads": threads, "n_threads_batch": threads}
    llm = llama_cpp.Llama(name, seed=secrets.randbits(31), verbose=False, **settings)  # the host's default is fixed
    model = LlamaModel(llm, {"temperature": temperature, "seed": seed})
    # The host would fall back on Llama 2's format, and only warns of a context past the model's training.
    model.has_chat_template = model.vocabulary.chat_template is not None
    model.context = min(max_context, llama_cpp.llama_model_n_ctx_train(llm.model))
    return model
