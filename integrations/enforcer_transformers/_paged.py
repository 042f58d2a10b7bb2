"""The one-call helper under `cache_implementation="paged"`."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import enforcer
from enforcer.hosting import Answer, Follower
from enforcer_transformers._answers import Job
from enforcer_transformers._continuous import constrained_batching


def paged_answers(
    job: Job, prompts: Sequence[list[int]], constraints: Sequence[enforcer.Constraint]
) -> Iterator[tuple[int, Answer[Any]]]:
    """Each with its prompt's index, as it ends."""
    options = {name: value for name, value in job.options.items() if name != "cache_implementation"}
    config = copy.deepcopy(options.pop("generation_config", None) or job.model.generation_config)
    batching = options.pop("continuous_batching_config", None)
    refused = [name for name, value in config.update(**options).items() if value is not None]
    refused += ["draft"] * job.draft + ["num_beams"] * ((job.setting("num_beams") or 1) > 1)
    refused += [name for name in ("stop_strings", "max_time", "prompt_lookup_num_tokens") if job.setting(name)]
    if refused:
        raise ValueError(f'cache_implementation="paged" cannot be combined with {refused[0]}')
    follower = functools.cache(job.follower)
    config.eos_token_id = list(follower(constraints[0]).vocabulary.eos_token_ids)
    with (
        constrained_batching(job.model, job.tokenizer, limits=job.limits, end_loops=job.end_loops),
        job.model.continuous_batching_context_manager(config, continuous_batching_config=batching) as manager,
    ):
        for index, (ids, constraint) in enumerate(zip(prompts, constraints, strict=True)):
            manager.add_request(ids, str(index), max_new_tokens=job.budget, constraint=constraint)
        for _ in prompts:
            while (result := manager.get_result(timeout=0.1)) is None:
                if not manager.is_running():
                    raise RuntimeError("continuous batching stopped before every prompt had its answer")
            index = int(result.request_id)
            yield index, _answer(follower(constraints[index]).fork(), result)


def _answer(follower: Follower, result: Any) -> Answer[Any]:
    follower.follow(result.generated_tokens)
    if result.error is None:
        return follower.answer(raises=False)
    text, error = follower.answer(raises=False).text, RuntimeError(result.error)
    return Answer(value=None, text=text, was_cut_short=follower.was_cut_short, is_complete=False, error=error)
