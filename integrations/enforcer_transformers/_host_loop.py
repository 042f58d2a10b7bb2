"""Runs prompts through transformers' own loop and our processor, for the options that need it."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

import enforcer
from enforcer.generation import Job, Options, reported
from enforcer.hosting import Answer
from enforcer_transformers._continuous import constrained_batching
from enforcer_transformers._host import setting_of
from enforcer_transformers._processor import ConstraintProcessor

Answers = Iterator[tuple[int, Answer[Any]]]

_ASSISTED = ("assistant_model", "assistant_early_exit", "prompt_lookup_num_tokens", "use_mtp", "custom_generate")
_OTHER_LOOPS = (*_ASSISTED, "penalty_alpha", "dola_layers", "force_words_ids", "constraints", "synced_gpus")
# Each changes only how a pass is run, or what else it returns.
_OTHER_PASSES = ("cache", "past_key_values", "prefill_chunk_size", "output_attentions", "output_hidden_states")
_FOR_SAMPLING = ("generation_config", "logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "streamer")
_FOR_SAMPLING += ("tokenizer", "negative_prompt_ids", "negative_prompt_attention_mask")  # type: ignore[assignment]
_SETTINGS = vars(GenerationConfig())  # type: ignore[no-untyped-call]


class HostLoop:
    """A `Runner` for `model.generate` with these options.

    `needed_by` names one for which our own loop will not do, and `preferred_by` one that ours would pass over.
    """

    def __init__(self, model: Any, tokenizer: Any, options: dict[str, Any]) -> None:
        self._model, self._tokenizer, self._options = model, tokenizer, options
        self._is_paged = options.get("cache_implementation") == "paged"
        needs = [name for name in _OTHER_LOOPS if self._is_set(name)]
        needs += ["num_beams > 1"] if (setting_of(model, options, "num_beams") or 1) > 1 else []
        needs += ['cache_implementation="paged"'] if self._is_paged else []
        others = options.keys() - {*_SETTINGS, *_FOR_SAMPLING, *_OTHER_LOOPS, *_OTHER_PASSES}
        needs += sorted(name for name in others if options[name] is not None)
        wishes = [name for name in _OTHER_PASSES if self._is_set(name)]
        wishes += ["cache_implementation"] if options.get("cache_implementation") else []  # a model's own is a default
        wishes += ["use_cache=False"] if options.get("use_cache") is False else []
        self.needed_by, self.preferred_by = next(iter(needs), None), next(iter(needs + wishes), None)
        kept = {name: value for name, value in options.items() if name in _SETTINGS or name in _FOR_SAMPLING}
        self.sampling = kept | {name: None for name in _OTHER_LOOPS if name in _SETTINGS and self._is_set(name)}
        self.sampling.pop("continuous_batching_config", None)

    def _is_set(self, name: str) -> bool:
        value = setting_of(self._model, self._options, name)
        return value is not None and value is not False

    def __call__(self, adapter: Any, jobs: Sequence[Job], options: Options) -> Answers:
        has_images = any(job.prompt.images for job in jobs)
        if self._is_paged and has_images:
            raise ValueError('cache_implementation="paged" cannot be combined with images')
        if self._is_paged:
            outputs = self._paged(jobs, options)
        else:
            is_alone = has_images or any(map(self._is_set, (*_ASSISTED, "streamer")))
            outputs = self._batched(adapter, jobs, options, 1 if is_alone else options.batch_size)
        for index, tokens in outputs:
            if isinstance(tokens, Exception):
                yield index, Answer(value=None, text="", is_complete=False, error=tokens)
            else:
                yield index, reported(adapter, jobs[index], tokens, options)

    def _batched(
        self, adapter: Any, jobs: Sequence[Job], options: Options, size: int
    ) -> Iterator[tuple[int, list[int] | Exception]]:
        # Like lengths need least padding. A batch has one limit, so a budget that the context has cut goes alone.
        order = sorted(range(len(jobs)), key=lambda index: -len(jobs[index].prompt.tokens))
        batches = [order[start : start + size] for start in range(0, len(order), size)]
        while batches:
            rows = batches.pop(0)
            try:
                if len({jobs[row].max_tokens for row in rows}) == 1:
                    yield from zip(rows, self._run(adapter, [jobs[row] for row in rows], options), strict=True)
                    continue
            except enforcer.ConstraintError as error:  # an output that goes past a limit stops its whole batch
                if len(rows) == 1:
                    yield rows[0], error
                    continue
            batches[:0] = [[row] for row in rows]

    def _run(self, adapter: Any, jobs: list[Job], options: Options) -> list[list[int]]:
        model, given, budget = self._model, dict(self._options), jobs[0].max_tokens
        ends = jobs[0].follower.vocabulary.eos_token_ids
        processor = ConstraintProcessor(
            [job.follower.compiled.constraint for job in jobs],
            self._tokenizer,
            max_new_tokens=budget,
            eos_token_ids=ends,
            limits=options.limits,
            end_loops=options.end_loops,
        )
        if self._is_set("stop_strings") or "assistant_tokenizer" in given:
            given.setdefault("tokenizer", self._tokenizer)
        given["logits_processor"] = [*(given.get("logits_processor") or ()), processor]
        # A decoder goes on from the right, whichever side its tokenizer is set to pad.
        side = "right" if model.config.is_encoder_decoder else "left"
        rows = [torch.tensor(job.prompt.tokens) for job in jobs]
        ids = pad_sequence(rows, True, self._tokenizer.pad_token_id or ends[0], side).to(model.device)
        mask = pad_sequence([torch.ones_like(row) for row in rows], True, 0, side).to(model.device)
        inputs = {"input_ids": ids, "attention_mask": mask} | adapter.image_inputs(
            jobs[0].prompt, jobs[0].prompt.tokens
        )
        output = model.generate(**inputs, max_new_tokens=budget, **given)
        return [follower.tokens() for follower in processor.followers(getattr(output, "sequences", output))]

    def _paged(self, jobs: Sequence[Job], options: Options) -> Iterator[tuple[int, list[int] | Exception]]:
        model, given = self._model, {name: one for name, one in self._options.items() if name != "cache_implementation"}
        config = copy.deepcopy(given.pop("generation_config", None) or model.generation_config)
        batching = given.pop("continuous_batching_config", None)
        refused = [name for name, value in config.update(**given).items() if value is not None]
        refused += ["num_beams"] if (config.num_beams or 1) > 1 else []
        refused += filter(self._is_set, ("stop_strings", "max_time", "prompt_lookup_num_tokens"))
        if refused:
            raise ValueError(f'cache_implementation="paged" cannot be combined with {refused[0]}')
        config.eos_token_id, results = list(jobs[0].follower.vocabulary.eos_token_ids), list[Any]()
        with (
            constrained_batching(model, self._tokenizer, limits=options.limits, end_loops=options.end_loops),
            model.continuous_batching_context_manager(config, continuous_batching_config=batching) as manager,
        ):
            for index, job in enumerate(jobs):
                constraint = job.follower.compiled.constraint
                manager.add_request(job.prompt.tokens, str(index), max_new_tokens=job.max_tokens, constraint=constraint)
            while len(results) < len(jobs):
                if (result := manager.get_result(timeout=0.1)) is not None:
                    results.append(result)
                elif not manager.is_running():
                    raise RuntimeError("continuous batching stopped before every prompt had its answer")
        # Only now does the model have its own attention back, with which it may read an output again.
        for result in results:
            yield int(result.request_id), RuntimeError(result.error) if result.error else result.generated_tokens
