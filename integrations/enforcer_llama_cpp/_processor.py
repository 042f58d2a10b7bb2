"""The logits processor: tells one call from the next, and never lets an error free the model."""

import weakref
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

import enforcer
from enforcer.hosting import Answer, Follower
from enforcer_llama_cpp._host import HostCall, check_host, current_call, raise_at_next_eval
from enforcer_llama_cpp._keeping import KeptProcessor
from enforcer_llama_cpp._text import HostText, Scores, force, silent_token
from enforcer_llama_cpp._vocabulary import printable_vocabulary


class ConstraintProcessor(KeptProcessor):
    """Keeps a completion or a chat reply inside a constraint. One processor serves any number of calls on `llm`.

    Put it last in `logits_processor`. A `logit_bias` is applied before it. An error during generation, its own or
    another processor's, is raised from the host's call.

    Args:
        constraint: A `Constraint`, or a schema or type as `JsonSchema` takes it.
        llm: The model.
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
        llm: llama_cpp.Llama,
        *,
        max_tokens: int | None = None,
        limits: enforcer.Limits | None = None,
        end_loops: bool = False,
    ) -> None:
        self._llm, self._max_tokens, self._limits, self._end_loops = llm, max_tokens, limits, end_loops
        self._compiled = self._compile(constraint, printable_vocabulary(llm))
        Follower(self._compiled, max_tokens=max_tokens)  # fail here, not after the model has read the prompt
        check_host(llm)
        super().__init__()
        self._text: HostText | None = None
        self._sampler: weakref.ref[Any] | None = None  # of the call that `_text` belongs to
        self._ids: NDArray[np.intc] | None = None  # or the last ids of the hand-written loop that it belongs to

    def answer(self) -> Answer[Any]:
        """The latest output's `Answer`, whose `overrides` say where the budget or the guard overrode the model."""
        if self._text is None:
            raise RuntimeError("this processor has not been used yet; pass it in `logits_processor`")
        return self._text.follower.answer(raises=False)

    def __call__(self, input_ids: NDArray[np.intc], scores: Scores) -> Scores:
        """Mask `scores` in place, and return them."""
        try:
            self._step(np.asarray(input_ids), scores, current_call())
        except BaseException as error:  # the host would ignore even KeyboardInterrupt, and sample freely
            self._fail(scores, error)
        return scores

    def _fail(self, scores: Scores, error: BaseException) -> None:
        call = current_call()
        # A token is sampled all the same. llama.cpp aborts the process if it is one that its grammar forbids.
        if call is None or not call.has_grammar:
            force(scores, _filler(self._compiled.vocabulary))
        (raise_at_next_eval if call is None else call.raise_after_sampling)(error)

    def _compile(self, constraint: Any, vocabulary: enforcer.Vocabulary) -> enforcer.CompiledConstraint:
        return enforcer.compile(constraint, vocabulary, limits=self._limits)

    def _step(self, ids: NDArray[np.intc], scores: Scores, call: HostCall | None) -> None:
        previous, settled = self._text, ids if call is None else ids[: call.length]
        text = self._text_of_loop(ids) if call is None else self._text_of_call(call)
        self._see(settled, scores, is_first=text is not previous)
        text.read(settled)
        text.mask(scores, call)

    def _see(self, ids: NDArray[np.intc], scores: Scores, *, is_first: bool) -> None:
        """Show a subclass each step's scores before they are masked."""

    def _new_text(self, compiled: enforcer.CompiledConstraint, budget: int | None, start: int) -> HostText:
        return HostText(Follower(compiled, max_tokens=budget, end_loops=self._end_loops), start)

    def _text_of_call(self, call: HostCall) -> HostText:
        if self._text is None or self._sampler is None or self._sampler() is not call.sampler:
            if call.llm is not self._llm:
                raise ValueError("this processor was made for another Llama")
            if call.has_grammar:
                raise ValueError("a constraint cannot be combined with `grammar`, `response_format` or a forced tool")
            compiled, budget = self._compiled, self._max_tokens
            if call.drops_first_space:
                compiled = self._compile(compiled.constraint, printable_vocabulary(self._llm, dummy_prefix=True))
            if budget is not None:
                budget = min(budget, call.max_tokens or self._llm.n_ctx() - call.length)
            self._text = self._new_text(compiled, budget, call.length)
            self._sampler, self._ids = weakref.ref(call.sampler), None
        return self._text

    def _text_of_loop(self, ids: NDArray[np.intc]) -> HostText:
        """Go on with the last output or begin one, by the ids alone: no `Llama.generate` is on the stack."""
        last = self._ids
        goes_on = last is not None and len(ids) - len(last) in (0, 1) and np.array_equal(ids[: len(last)], last)
        if self._text is None or not goes_on:
            self._text = self._new_text(self._compiled, self._max_tokens, len(ids))
        self._sampler, self._ids = None, ids.copy()  # the host reuses its array
        return self._text


def _filler(vocabulary: enforcer.Vocabulary) -> int:
    """Pick a token that is no end token, at which the caller would stop before the error reached it."""
    others = (token for token in range(len(vocabulary)) if token not in vocabulary.eos_token_ids)
    return next(others) if (silent := silent_token(vocabulary)) is None else silent
