"""The logits processor."""

import weakref
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer.hosting import Answer, Batch, Follower
from enforcer_mlx._host import HostCall, current_call, dummy_prefix
from enforcer_mlx._logits import MlxLogits

# The least score of an allowed token, so that a row is never all -inf. It is finite in float16.
_LAST_RESORT = -10_000.0


class _Output(NamedTuple):
    start: int  # among the ids, which may or may not hold the whole prompt
    batch: Batch  # of one row


class ConstraintProcessor:
    """Keeps mlx-lm's outputs inside a constraint. One processor serves any number of calls, and all rows of a batch.

    Put it last in `logits_processors`.

    Args:
        constraint: A `Constraint`, or a schema or type as `JsonSchema` takes it.
        tokenizer: As `mlx_lm.load` gives it, or a transformers tokenizer.
        max_tokens: The output will be complete within this many tokens, its end token included, or within the
            call's own limit if that is lower. Without it, the host cuts the output off at its limit, valid or not.
        limits: On the constraint's memory and work.
        end_loops: Close a string or an array that repeats itself.

    Raises:
        ConstraintError: The constraint is refused, or no valid output fits in `max_tokens`.
    """

    def __init__(
        self,
        constraint: Any,
        tokenizer: Any,
        *,
        max_tokens: int | None = None,
        limits: enforcer.Limits | None = None,
        end_loops: bool = False,
    ) -> None:
        self._constraint, self._tokenizer = enforcer.as_constraint(constraint), tokenizer
        self._max_tokens, self._limits, self._end_loops = max_tokens, limits, end_loops
        # Fail here, not after the model has read the prompt.
        self._follower(getattr(tokenizer, "detokenizer", None), max_tokens)
        self._running = weakref.WeakKeyDictionary[object, _Output]()
        self._latest: _Output | None = None
        self._loop_ids: NDArray[Any] | None = None  # of the last step, if a hand-written loop took it

    def answer(self) -> Answer[Any]:
        """The latest output's `Answer`, whose `overrides` say where the budget or the guard overrode the model."""
        if self._latest is None:
            raise RuntimeError("this processor has not been used yet; pass it in `logits_processors`")
        return self._latest.batch.followers[0].answer(raises=False)

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        """Return `logits`, of shape (1, vocabulary), with -inf for each token that may not follow `tokens`."""
        if tokens.ndim != 1 or logits.ndim != 2 or len(logits) != 1:
            raise ValueError(f"expected tokens (length,) and logits (1, size), not {tokens.shape} and {logits.shape}")
        # In this order, we wait only for the last token, and the model runs while the mask is made.
        mx.async_eval(tokens)
        mx.async_eval(logits)
        ids, call, size = np.array(tokens), current_call(), logits.shape[1]
        start, batch = self._latest = self._output_of_loop(ids) if call is None else self._output_of_call(call, ids)
        self._loop_ids = ids if call is None else None
        batch.follow(ids[None, start:])
        if (token := batch.followers[0].refused) is not None:
            raise RuntimeError(
                f"the output was given token {token}, which the constraint had banned. Either a later logits processor "
                "or the sampler lifted the ban (put ConstraintProcessor last), or the model's scores are NaN."
            )
        batch.followers[0].watch(lambda: MlxLogits(logits[0]))
        packed = batch.masks(words=(size + 31) // 32).view(np.uint8)
        allowed = np.unpackbits(packed, axis=1, count=size, bitorder="little").view(np.bool_)
        return mx.where(mx.array(allowed), mx.maximum(logits, _LAST_RESORT), -mx.inf)

    def _follower(self, detokenizer: Any, budget: int | None) -> Follower:
        ends = self._tokenizer.eos_token_ids  # read for each output, since `add_eos_token` changes them
        vocabulary = enforcer.Vocabulary.from_tokenizer(
            self._tokenizer,
            eos_token_ids=sorted(ends) if isinstance(ends, set) else ends,
            dummy_prefix=dummy_prefix(detokenizer),
        )
        compiled = enforcer.compile(self._constraint, vocabulary, limits=self._limits)
        return Follower(compiled, max_tokens=budget, end_loops=self._end_loops)

    def _output_of_call(self, call: HostCall, ids: NDArray[Any]) -> _Output:
        if call.identity not in self._running:
            budget = self._max_tokens and min(self._max_tokens, call.max_tokens or self._max_tokens)
            self._running[call.identity] = _Output(len(ids), Batch([self._follower(call.detokenizer, budget)]))
        return self._running[call.identity]

    def _output_of_loop(self, ids: NDArray[Any]) -> _Output:
        """Go on with the last output or begin one, by the ids alone."""
        if self._latest is not None and self._loop_ids is not None and np.array_equal(ids[:-1], self._loop_ids):
            return self._latest
        return _Output(len(ids), Batch([self._follower(None, self._max_tokens)]))
