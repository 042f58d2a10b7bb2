"""From prompts to answers: what `generate` and `stream` do on every host."""

import contextlib
import dataclasses
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tqdm.auto import tqdm

from enforcer.constraints.json_schema import as_constraint
from enforcer.engine.errors import CutShort
from enforcer.generation.jobs import Job, Options
from enforcer.generation.loop import check_drafts, write
from enforcer.generation.model import Model, Read
from enforcer.generation.prompts import is_one
from enforcer.generation.searcher import check_search
from enforcer.hosting import Answer

# Gives each job's index with its answer, in any order.
Runner = Callable[[Model, Sequence[Job], Options], Iterator[tuple[int, Answer[Any]]]]

_MOST_NAMED = 8
_REPLAYED = 64  # tokens in a pass


def run_jobs(model: Model, jobs: Sequence[Job], options: Options) -> Iterator[tuple[int, Answer[Any]]]:
    """The `Runner` that uses our own loop."""
    size = min(options.batch_size, model.max_rows)
    # Like lengths need least padding, and with the longest first, a batch that is too large fails at once.
    order = sorted(range(len(jobs)), key=lambda index: -len(jobs[index].prompt.tokens) if size > 1 else index)
    for start in range(0, len(order), size):
        outputs = {index: jobs[index].output() for index in order[start : start + size]}
        for _ in write(model, [*outputs.values()], draft=options.draft, guesser=options.guesser):
            yield from [(index, outputs.pop(index).answer()) for index in [*outputs] if outputs[index].is_done]


def generate(model: Model, prompt: object, constraint: object, options: Options, run: Runner = run_jobs) -> Any:
    """The value of a prompt's output, or with `details` its `Answer`. A list of prompts gives a list."""
    if operator.index(options.batch_size) < 1:
        raise ValueError(f"batch_size must be at least 1, not {options.batch_size}")
    check_drafts(model, options.draft)
    check_search(model, options.search)
    is_single = is_one(prompt)
    prompts: Any = [prompt] if is_single else prompt
    has_each = isinstance(constraint, list | tuple) and not is_single
    sources: Any = constraint if has_each else [as_constraint(constraint)] * len(prompts)
    if len(sources) != len(prompts):
        raise ValueError(f"{len(prompts)} prompts need one constraint or one each, not {len(sources)}")
    jobs = []
    for index, (one, source) in enumerate(zip(prompts, sources, strict=True)):
        with _at(None if is_single else index):
            jobs.append(Job(model, one, as_constraint(source), options))
    is_quiet = True if is_single else None if options.progress is None else not options.progress
    found = dict(tqdm(run(model, jobs, options), total=len(jobs), unit="prompt", disable=is_quiet)) if jobs else {}
    answers = [job.without_reasoning(found[index]) for index, job in enumerate(jobs)]
    if is_single and answers[0].error:
        raise answers[0].error
    if not options.details:
        _refuse_what_is_not_the_models(answers, jobs, is_single)
    results = answers if options.details else [answer.value for answer in answers]
    return results[0] if is_single else results


def stream(model: Model, prompt: object, constraint: object, options: Options) -> Iterator[Answer[Any]]:
    """The answer so far, whenever its value grows. Only the last one `is_complete`."""
    if not is_one(prompt):
        raise ValueError("stream takes one prompt")
    job = Job(model, prompt, as_constraint(constraint), dataclasses.replace(options, details=True))
    output, shown, last = job.output(), job.follower.fork(), None
    for _ in write(model, [output], draft=options.draft, guesser=options.guesser):
        for token in output.tokens[shown.length : len(output.tokens) - output.held]:
            shown.follow([token])
            if (answer := shown.so_far()).value is not None and _has_grown(last, answer.value):
                last = answer.value
                yield job.without_reasoning(answer)
    answer = job.without_reasoning(output.answer())
    if answer.error:
        raise answer.error
    if not options.details:
        _refuse_what_is_not_the_models([answer], [job], is_single=True)
    yield answer


def _has_grown(old: Any, new: Any) -> bool:
    """Compare values that share their finished parts. Only the last leaf can be equal and yet new, as 1.0 is to 1."""
    if old != new:
        return True
    while new and isinstance(new, list | tuple | dict):
        last = next(reversed(new)) if isinstance(new, dict) else -1
        old, new = old[last], new[last]
    return not isinstance(new, str) and repr(old) != repr(new)


def reported(model: Model, job: Job, tokens: Sequence[int], options: Options) -> Answer[Any]:
    """The answer to tokens that a host's own loop wrote. The model reads them again if the report needs that."""
    follower = job.follower.fork()
    follower.follow(tokens)
    answer = follower.answer(raises=False)
    is_wanted = options.details or options.end_loops or follower.was_cut_short or job.is_checked
    if not (answer.is_complete and is_wanted):
        return answer
    output = job.output(may_change=False)
    for start in range(0, len(tokens), _REPLAYED):
        stop = min(start + _REPLAYED, len(tokens))
        (rows,) = model.read([Read(job.prompt, tokens[: stop - 1], stop - start)])
        for token, logits in zip(tokens[start:stop], rows, strict=True):
            if not output.is_done:
                output.forced = token
                output.take(logits)
    return output.answer()


def overridden(answer: Answer[Any], cause: str) -> str | None:
    """Say where an answer was overridden for a cause, as the end of a sentence. None if it was nowhere."""
    pointers = [repr(pointer) for pointer, one in (answer.overrides or {}).items() if one == cause]
    if pointers in ([], ["''"]):
        return "" if pointers else None
    more = f" and {len(pointers) - _MOST_NAMED} more" if len(pointers) > _MOST_NAMED else ""
    return f" at {', '.join(pointers[:_MOST_NAMED])}{more}"


def _refuse_what_is_not_the_models(answers: list[Answer[Any]], jobs: list[Job], is_single: bool) -> None:
    for index, (answer, job) in enumerate(zip(answers, jobs, strict=True)):
        with _at(None if is_single else index, " With details=True, each prompt gives an answer or its error."):
            if answer.error:
                raise answer.error
            if (place := overridden(answer, "budget")) is not None:
                message = f"the output was cut short{place} to fit {job.max_tokens} tokens"
                raise CutShort(f"{message}, so it is not the model's own: allow more", answer, answers)
        if (place := overridden(answer, "loop")) is not None:
            message = f"the output is valid, but was stopped from repeating itself{place}"
            warnings.warn(message if is_single else f"prompt {index}: {message}", RuntimeWarning, stacklevel=4)


@contextlib.contextmanager
def _at(index: int | None, advice: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if index is not None:
            error.add_note(f"It is prompt {index} of the list.{advice}")
        raise
