"""The logits processor."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import LogitsProcessor

import enforcer
from enforcer.hosting import Answer, Batch, Follower, Report
from enforcer_torch import TorchLogits, apply_masks
from enforcer_transformers._early_ids import outputs_on_host
from enforcer_transformers._host import (
    GenerateCall,
    current_call,
    diagnostics_of,
    end_tokens,
    refuse_dropped_processors,
)

# Outside `generate`, prompts are told apart by this many of their last tokens, so that a long one costs no more.
_PROMPT_TAIL = 64


class _Generation(NamedTuple):
    batch: Batch
    vocabulary: enforcer.Vocabulary
    start: int  # The column of the ids at which the outputs begin.
    budget: int | None
    prompt_tail: bytes | None  # Only in a hand-written loop.
    # The model's own pick where it was taken away, by the constraint's index and the tokens before.
    wanted: dict[tuple[int, ...], int]
    pad: int | None = None


class ConstraintProcessor(LogitsProcessor):
    """Makes `model.generate` and `pipeline` write only text that satisfies a constraint.

        processor = ConstraintProcessor(Person, tokenizer, max_new_tokens=100)
        sequences = model.generate(**inputs, logits_processor=[processor], max_new_tokens=100)

    One processor serves any number of `generate` calls, in turn or from several threads. Continuous batching would
    ignore it, and so raises `ValueError`: use `constrained_batching` there.

    Args:
        constraint: An `enforcer.Constraint`, a JSON Schema or a type; or a list of them, one for each prompt.
        tokenizer: The model's tokenizer.
        max_new_tokens: A budget: each output is complete within this many tokens, its end token included, or
            within `generate`'s own limit if that is lower. Without it, `generate` cuts an output off at its limit.
        eos_token_ids: The tokens that may end an output. By default, those at which `generate` stops.
        dummy_prefix: As in `enforcer.Vocabulary.from_tokenizer`.
        limits: On the memory and work of each constraint.
        end_loops: Close a string or an array that repeats itself.

    Raises:
        enforcer.ConstraintError: The constraint is refused, or cannot be met within the budget.
        enforcer.VocabularyError: The tokenizer cannot be read exactly.
    """

    # Continuous batching packs requests into rows that carry no history.
    supports_continuous_batching = False

    def __init__(
        self,
        constraint: Any,
        tokenizer: Any,
        *,
        max_new_tokens: int | None = None,
        eos_token_ids: int | Iterable[int] | None = None,
        dummy_prefix: bool | None = None,
        limits: enforcer.Limits | None = None,
        end_loops: bool = False,
    ) -> None:
        refuse_dropped_processors()
        self._per_prompt = isinstance(constraint, list | tuple)
        self._constraints = [enforcer.as_constraint(c) for c in (constraint if self._per_prompt else [constraint])]
        if not self._constraints:
            raise ValueError("the list of constraints is empty; it needs one for each prompt")
        self._tokenizer = tokenizer
        self._max_new_tokens = max_new_tokens
        self._adopts_end_tokens = eos_token_ids is None
        self._vocabulary = enforcer.Vocabulary.from_tokenizer(
            tokenizer, eos_token_ids=eos_token_ids, dummy_prefix=dummy_prefix
        )
        self._dummy_prefix, self._limits, self._end_loops = dummy_prefix, limits, end_loops
        self._running: dict[int, _Generation] = {}
        self._latest: _Generation | None = None
        self._new_batch(self._vocabulary, len(self._constraints), max_new_tokens)  # Fail before a prompt is read.

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return masked scores. The input stays as it is: transformers keeps it as raw logits, and reuses it."""
        call = current_call()
        if call is None:
            generation = self._follow_loop(input_ids)
        elif call.foreign_ids:
            return scores  # The main model checks this draft, under the constraint.
        else:
            generation = self._of_call(call, input_ids)
            if input_ids.shape[1] < generation.start:
                return scores  # A forced opening token.
            generation.batch.follow(outputs_on_host(call, input_ids, generation.start))
            call.check_nothing_refused(generation.batch.followers)
        batch = generation.batch
        if generation.budget is not None or self._end_loops:
            for row, follower in enumerate(batch.followers):
                if (wanted := follower.watch(functools.partial(_row, scores, row))) is not None:
                    generation.wanted[self._constraint_of(row, len(scores)), *follower.tokens()] = wanted
        masks = batch.masks()
        if scores.shape[-1] < len(generation.vocabulary):
            _check_within_logits(masks, scores.shape[-1])
        return apply_masks(scores, masks)

    def answers(self, sequences: torch.Tensor | Sequence[Sequence[int]]) -> list[Answer[Any]]:
        """The `Answer` in each of the sequences that the latest `generate` call returned, with its `overrides`.

        It takes the sequences, prompts included, because a processor is never told which beams or drafts were kept.
        """
        return [_answer_of(follower) for follower in self.followers(sequences)]

    def diagnostics(self, output: Any) -> list[Report]:
        """Report each sequence's token at each step and the one that the model wanted, with their scores.

        Args:
            output: What `generate` returned, with `return_dict_in_generate=True` and `output_logits=True`.

        Returns:
            The columns `generated_token`, `generated_token_idx` and `generated_score`, and the same for `leading`.
            A score is the model's own probability, before any processor or temperature.
        """
        return diagnostics_of(output, self._used().vocabulary)

    def followers(self, sequences: torch.Tensor | Sequence[Sequence[int]]) -> list[Follower]:
        """Give each sequence's `enforcer.hosting.Follower`, at its end. It takes what `answers` does."""
        _, vocabulary, start, budget, _, wanted, pad = self._used()
        ids = torch.as_tensor(sequences).cpu().numpy()
        if ids.ndim != 2 or ids.shape[1] <= start:
            raise ValueError(
                "this takes whole sequences, prompts included, as the latest `generate` call returned them: "
                f"the shape (rows, more than {start}), not {ids.shape}"
            )
        followers, lengths = self._new_batch(vocabulary, len(ids), budget).followers, {len(key) - 1 for key in wanted}
        for row, (follower, tokens) in enumerate(zip(followers, ids[:, start:].tolist(), strict=True)):
            for length, token in enumerate(tokens):
                key = (self._constraint_of(row, len(ids)), *tokens[:length]) if length in lengths else ()
                follower.want(wanted.get(key))
                follower.follow([token])
            while pad is not None and follower.refused == pad:  # a stopping criterion closed it, with no end token
                follower.rollback(1)
        return followers

    def _constraint_of(self, row: int, rows: int) -> int:
        return row * len(self._constraints) // rows

    def _used(self) -> _Generation:
        if self._latest is None:
            raise RuntimeError("this processor has not been used yet; pass it to `generate` in `logits_processor`")
        return self._latest

    def _of_call(self, call: GenerateCall, input_ids: torch.Tensor) -> _Generation:
        if known := self._running.get(id(call.identity)):
            return known
        config, (rows, length) = call.config, input_ids.shape
        prompts = rows // max(config.num_beams or 1, config.num_return_sequences or 1)
        if self._per_prompt and prompts != len(self._constraints):
            raise ValueError(
                f"the processor has a list of {len(self._constraints)} constraints, "
                f"one for each prompt, but `generate` was given {prompts}"
            )
        vocabulary, stops = self._vocabulary, end_tokens(config.eos_token_id)
        if self._adopts_end_tokens and stops and set(stops) != set(vocabulary.eos_token_ids):
            vocabulary = enforcer.Vocabulary.from_tokenizer(
                self._tokenizer, eos_token_ids=stops, dummy_prefix=self._dummy_prefix
            )
        start, budget = call.span(length, vocabulary, self._max_new_tokens)
        batch = self._new_batch(vocabulary, rows, budget)
        self._latest = new = _Generation(batch, vocabulary, start, budget, None, {}, config.pad_token_id)
        call.keep(self._running, new)
        return new

    def _follow_loop(self, input_ids: torch.Tensor) -> _Generation:
        """Go on with the last generation or begin one, by the ids alone: no `generate` is on the stack."""
        last = self._latest
        if last is not None and last.prompt_tail is not None:
            batch, width = last.batch, min(last.start, _PROMPT_TAIL)
            recent = outputs_on_host(None, input_ids, last.start - width)
            if recent[:, :width].tobytes() == last.prompt_tail:
                if batch.extend(outputs := recent[:, width:]):
                    return last
                if batch.is_next_step(outputs):
                    batch.follow(outputs)
                    return last
        (rows, start), vocabulary, budget = input_ids.shape, self._vocabulary, self._max_new_tokens
        tail = outputs_on_host(None, input_ids, max(start - _PROMPT_TAIL, 0)).tobytes()
        self._latest = new = _Generation(self._new_batch(vocabulary, rows, budget), vocabulary, start, budget, tail, {})
        return new

    def _new_batch(self, vocabulary: enforcer.Vocabulary, rows: int, budget: int | None) -> Batch:
        # `generate` repeats each prompt in place, once for each of its beams or returned sequences.
        copies, left_over = divmod(rows, len(self._constraints))
        if left_over:
            raise ValueError(f"{len(self._constraints)} constraints cannot be shared evenly among {rows} rows")
        compiled = [enforcer.compile(constraint, vocabulary, limits=self._limits) for constraint in self._constraints]
        return Batch([Follower(each, max_tokens=budget, end_loops=self._end_loops) for each in compiled], copies=copies)


def _row(scores: torch.Tensor, row: int) -> TorchLogits:
    return TorchLogits(scores[row])


def _answer_of(follower: Follower) -> Answer[Any]:
    answer, ends = follower.answer(raises=False), follower.vocabulary.eos_token_ids
    if answer.is_complete and not follower.is_finished and follower.allowed().sum() > len(ends):
        error = RuntimeError(f"the output is valid so far, but was cut off before the model ended it: {answer.text!r}")
        return dataclasses.replace(answer, value=None, is_complete=False, error=error)
    return answer


def _check_within_logits(masks: NDArray[np.int32], width: int) -> None:
    whole, rest = divmod(width, 32)
    reachable = masks[:, :whole].any(axis=1) | (masks[:, whole] & ((1 << rest) - 1) != 0)
    if not reachable.all():
        raise enforcer.VocabularyError(
            f"row {reachable.argmin()} can go on only with tokens beyond the model's {width} logits; "
            "the tokenizer has tokens that the model lacks"
        )
