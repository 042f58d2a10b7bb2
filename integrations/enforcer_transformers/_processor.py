"""The logits processor."""

import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import LogitsProcessor

import enforcer
from enforcer_torch import apply_masks
from enforcer_transformers._batch import Batch, Tokens
from enforcer_transformers._call import GenerateCall, current_call, end_tokens
from enforcer_transformers._diagnostics import diagnose

# Outside `generate`, prompts are told apart by this many of their last tokens, so that a long one costs no more.
_PROMPT_TAIL = 64


class ConstraintProcessor(LogitsProcessor):
    """Makes `model.generate` and `pipeline` write only text that satisfies a constraint.

        processor = ConstraintProcessor(Person, tokenizer, max_new_tokens=100)
        sequences = model.generate(**inputs, logits_processor=[processor], max_new_tokens=100)

    One processor serves any number of `generate` calls, in turn or from several threads.

    Args:
        constraint: An `enforcer.Constraint`, a JSON Schema or a type; or a list of them, one for each prompt.
        tokenizer: The model's tokenizer.
        max_new_tokens: A budget: each output is complete within this many tokens, its end token included, or
            within `generate`'s own limit if that is lower. Without it, `generate` cuts an output off at its limit.
        eos_token_ids: The tokens that may end an output. By default, those at which `generate` stops.
        dummy_prefix: As in `enforcer.Vocabulary.from_tokenizer`.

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
    ) -> None:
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
        self._dummy_prefix = dummy_prefix
        self._running: dict[int, Batch] = {}  # By the id of each `generate` call's identity.
        self._latest: Batch | None = None
        self._prompt_tail: Tokens | None = None  # Of `_latest`, if a hand-written loop began it.
        # Fail here, not after the model has read the prompt.
        for each in self._constraints:
            enforcer.compile(each, self._vocabulary).matcher(max_tokens=max_new_tokens)

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """Return masked scores. The input stays as it is: transformers keeps it as raw logits, and reuses it."""
        call = current_call()
        if call is not None and call.foreign_ids:
            return scores  # The main model checks this draft, under the constraint.
        batch = self._batch_of_loop(input_ids) if call is None else self._batch_of_call(call, input_ids)
        if input_ids.shape[1] < batch.start:
            return scores  # A forced opening token.
        batch.follow(_to_host(input_ids[:, batch.start :]))
        if call is not None and call.keeps_every_token:
            _check_nothing_refused(batch, call.config)
        masks = batch.masks()
        if scores.shape[-1] < len(batch.vocabulary):
            _check_within_logits(masks, scores.shape[-1])
        return apply_masks(scores, masks)

    def was_cut_short(self, sequences: torch.Tensor | Sequence[Sequence[int]]) -> list[bool]:
        """For each of the sequences that the latest `generate` call returned, whether the budget hurried it.

        It takes the sequences, prompts included, because a processor is never told which beams or drafts were kept.
        """
        batch = self._latest_batch()
        outputs = _to_host(torch.as_tensor(sequences))
        if outputs.ndim != 2 or outputs.shape[1] <= batch.start:
            raise ValueError(
                "was_cut_short takes whole sequences, prompts included, as the latest `generate` call returned them: "
                f"the shape (rows, more than {batch.start}), not {outputs.shape}"
            )
        return [matcher.was_cut_short for matcher in batch.replay(outputs[:, batch.start :])]

    def diagnostics(self, output: Any) -> list[dict[str, list[Any]]]:
        """For each sequence, the token chosen at each step and the one that the model wanted, with their scores.

        Args:
            output: What `generate` returned, with `return_dict_in_generate=True` and `output_logits=True`.

        Returns:
            The columns `generated_token`, `generated_token_idx` and `generated_score`, and the same for `leading`.
            A score is the model's own probability, before any processor or temperature.
        """
        return diagnose(output, self._latest_batch().vocabulary)

    def _latest_batch(self) -> Batch:
        if self._latest is None:
            raise RuntimeError("this processor has not been used yet; pass it to `generate` in `logits_processor`")
        return self._latest

    def _batch_of_call(self, call: GenerateCall, input_ids: torch.Tensor) -> Batch:
        key = id(call.identity)
        if key not in self._running:
            self._running[key] = self._latest = self._begin_call(call.config, *input_ids.shape)
            self._prompt_tail = None
            weakref.finalize(call.identity, self._running.pop, key)
        return self._running[key]

    def _begin_call(self, config: Any, rows: int, start: int) -> Batch:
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

        # BART's <s> and mBART's language code are forced after the decoder's start token, and are not text.
        forced, budget = config.forced_bos_token_id, self._max_new_tokens
        limit = config.max_length if budget is None else min(config.max_length, start + budget)
        if start == 1 and forced is not None and (forced >= len(vocabulary) or vocabulary.token_bytes(forced) is None):
            start = 2
        return self._new_batch(vocabulary, rows, start, None if budget is None else limit - start)

    def _batch_of_loop(self, input_ids: torch.Tensor) -> Batch:
        """With no `generate` on the stack, only the ids can say whether a new generation begins."""
        batch, tail = self._latest, self._prompt_tail
        if batch is not None and tail is not None:
            width = tail.shape[1]
            recent = _to_host(input_ids[:, batch.start - width :])
            if np.array_equal(recent[:, :width], tail) and batch.is_next_step(recent[:, width:]):
                return batch
        rows, start = input_ids.shape
        self._latest = batch = self._new_batch(self._vocabulary, rows, start, self._max_new_tokens)
        self._prompt_tail = _to_host(input_ids[:, -_PROMPT_TAIL:])
        return batch

    def _new_batch(self, vocabulary: enforcer.Vocabulary, rows: int, start: int, budget: int | None) -> Batch:
        compiled = [enforcer.compile(constraint, vocabulary) for constraint in self._constraints]
        return Batch(compiled, vocabulary, rows=rows, start=start, max_tokens=budget)


def _to_host(ids: torch.Tensor) -> Tokens:
    return ids.to("cpu", torch.int64, copy=True).numpy()


def _check_nothing_refused(batch: Batch, config: Any) -> None:
    for row, token in batch.refused():
        # A row that a stopping criterion has closed is padded, with an end token if there is no pad token.
        if token != config.pad_token_id and token not in end_tokens(config.eos_token_id):
            raise RuntimeError(
                f"row {row} was given token {token}, which the constraint had banned. Either a later logits "
                "processor lifted the ban (put ConstraintProcessor last), or the model's scores are NaN."
            )


def _check_within_logits(masks: NDArray[np.int32], width: int) -> None:
    whole, rest = divmod(width, 32)
    reachable = masks[:, :whole].any(axis=1) | (masks[:, whole] & ((1 << rest) - 1) != 0)
    if not reachable.all():
        raise enforcer.VocabularyError(
            f"row {reachable.argmin()} can go on only with tokens beyond the model's {width} logits; "
            "the tokenizer has tokens that the model lacks"
        )
