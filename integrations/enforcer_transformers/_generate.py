"""From a prompt, or many, to parsed values in one call."""

import contextlib
import functools
import operator
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeVar, overload

from tqdm.auto import tqdm

import enforcer
from _enforcer_shared.outcomes import caution
from _enforcer_shared.streams import streamed
from _enforcer_shared.tool_styles import restyled
from enforcer.hosting import Answer, described
from enforcer_transformers._answers import Job
from enforcer_transformers._call import setting_of
from enforcer_transformers._paged import paged_answers
from enforcer_transformers._prompts import Prompt, check, encode, is_one

T = TypeVar("T")
_USUAL_BUDGET = 512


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
    draft: bool = False,
    end_loops: bool = False,
    batch_size: int = 8,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Generate an output that satisfies `constraint`, and return it parsed. A list of prompts gives a list.

        person = generate(model, tokenizer, [{"role": "user", "content": "Who wrote Emma?"}], Person)

    Args:
        model: A transformers model that can generate.
        tokenizer: Its tokenizer.
        prompt: Text to continue, or chat messages for the tokenizer's chat template; or a list of either.
        constraint: A type gives an instance of it, a JSON Schema the JSON value, and other constraints the text.
            A `ToolCalls` that was given no style takes that of the chat template, if it shows one.
            A list of prompts may have a list of constraints, one for each.
        max_new_tokens: The budget, within which the output is complete and valid. By default that of the generation
            config, or else 512.
        limits: On the constraint's memory and work.
        details: Return an `Answer`, which says where the model was overridden and how sure it was. Otherwise a
            `RuntimeWarning` says the first.
        describe: Put `constraint.describe()` in the prompt, so that the model knows what is asked for.
        draft: Let the model check likely next tokens several at a time: the same output in fewer forward passes.
        end_loops: Close a string or an array that repeats itself.
        batch_size: How many prompts of a list run together.
        progress: Whether a list shows a progress bar. By default it does in a terminal or a notebook.
        **options: Passed on to `model.generate`.

    Raises:
        enforcer.ConstraintError: The constraint is refused, or cannot be met within the budget.
        RuntimeError: One of `options`, such as `stop_strings` or `max_time`, stopped the output unfinished. For a
            list with `details`, that answer's `error` says so instead.
        ValueError: The model or one of `options` cannot be combined with `draft`.
    """
    usual = setting_of(model, options, "max_new_tokens") or _USUAL_BUDGET
    budget = usual if max_new_tokens is None else max_new_tokens
    watch = options.pop("_watch", None)
    job = Job(model, tokenizer, budget, options, limits, draft, end_loops, probabilities=details, watch=watch)
    if watch and not (job.is_live and is_one(prompt)):
        raise ValueError("stream takes one prompt, and no beams, assistant, prompt lookup or paged cache")
    if (job.setting("num_return_sequences") or 1) != 1:
        raise ValueError("generate returns one answer; for num_return_sequences > 1, use ConstraintProcessor")
    if operator.index(batch_size) < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}")
    is_single = is_one(prompt)
    prompts: Sequence[Any] = [prompt] if is_single else prompt
    constraints = [constraint]
    if isinstance(constraint, list | tuple) and not is_single:
        constraints = list(constraint)
        if len(constraints) != len(prompts):
            raise ValueError(f"{len(prompts)} prompts need one constraint or one each, not {len(constraints)}")

    answers = _answers(
        job, *_read(job, prompts, constraints, describe, is_single), batch_size, not is_single and progress
    )
    for index, answer in enumerate(answers):
        if answer.error and (is_single or not details):
            with _at(index, is_single, " With details=True, each prompt gives an answer or its error."):
                raise answer.error
        if not details and (message := caution(answer, f"max_new_tokens={budget}")):
            warnings.warn(message if is_single else f"prompt {index}: {message}", RuntimeWarning, stacklevel=2)
    results = answers if details else [answer.value for answer in answers]
    return results[0] if is_single else results


def stream(model: Any, tokenizer: Any, prompt: Prompt, constraint: object, **options: Any) -> Iterator[Answer[Any]]:
    """As `generate`, but it yields the answer so far whenever its value grows. Only the last one `is_complete`."""
    run = functools.partial(generate, model, tokenizer, prompt, constraint)
    return streamed(lambda watch: run(**{**options, "details": True, "_watch": watch}))


def _read(
    job: Job, prompts: Sequence[Any], sources: list[object], describe: bool, is_single: bool
) -> tuple[list[list[int]], list[enforcer.Constraint]]:
    learn = functools.cache(lambda: enforcer.ToolStyle.from_tokenizer(job.tokenizer))
    constraints, ids = list[enforcer.Constraint](), list[list[int]]()
    for index, prompt in enumerate(prompts):  # every prompt is read before the model spends time on any
        with _at(index, is_single):
            check(prompt)
            is_new = index < len(sources)
            constraints.append(restyled(enforcer.as_constraint(sources[index]), learn) if is_new else constraints[0])
            shown = described(prompt, constraints[-1]) if describe else prompt
            ids.append(encode(job.tokenizer, shown, constraints[-1]))
            if not ids[-1]:  # in a batch it would be all padding, and get an answer
                raise ValueError("the prompt has no tokens, so the model has nothing to continue")
            if is_new and not is_single:
                job.follower(constraints[-1])
    return ids, constraints


def _answers(
    job: Job, ids: list[list[int]], constraints: list[enforcer.Constraint], size: int, progress: bool | None
) -> list[Answer[Any]]:
    found = paged_answers(job, ids, constraints) if job.is_paged and ids else _batched(job, ids, constraints, size)
    answers = dict(tqdm(found, total=len(ids), unit="prompt", disable=None if progress is None else not progress))
    return [answers[index] for index in range(len(ids))]


def _batched(
    job: Job, prompts: list[list[int]], constraints: list[enforcer.Constraint], size: int
) -> Iterator[tuple[int, Answer[Any]]]:
    if job.draft or job.is_assisted or job.options.get("streamer") is not None:
        size = 1
    # Like lengths need least padding. With the longest first, a batch that is too large fails at once.
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        answers = _run(job, [prompts[row] for row in rows], [constraints[row] for row in rows])
        yield from zip(rows, answers, strict=True)


def _run(job: Job, prompts: list[list[int]], constraints: list[enforcer.Constraint]) -> list[Answer[Any]]:
    """An output that goes past a limit stops its whole batch, so then each is run alone."""
    try:
        return job.run(prompts, constraints)[0]
    except enforcer.ConstraintError as error:
        if len(prompts) == 1:
            return [Answer(value=None, text="", was_cut_short=False, is_complete=False, error=error)]
    return [_run(job, [ids], [constraint])[0] for ids, constraint in zip(prompts, constraints, strict=True)]


@contextlib.contextmanager
def _at(index: int, is_single: bool, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_single:
            error.add_note(f"It is prompt {index} of the list.{advice}")
        raise
