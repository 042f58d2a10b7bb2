"""Drafts under the host's own loop, which goes on one token at a time and never sees them.

A step whose token was drafted finds its logits ready. The host's `draft_model` would instead need `logits_all`, show
unchecked ids to the caller's processors, and draft nothing on the prompt's pass.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import llama_cpp

from _enforcer_shared.gguf_cache import GgufCache
from enforcer.hosting import Drafter
from enforcer_llama_cpp._host import Call, current_call
from enforcer_llama_cpp._processor import ConstraintProcessor


@contextlib.contextmanager
def drafting(llm: llama_cpp.Llama, processor: ConstraintProcessor) -> Iterator[None]:
    if llm.draft_model is not None:
        raise ValueError("draft=True cannot be combined with the Llama's own draft_model")
    steps = _Steps(llm, processor)
    hooks = {"eval": steps.eval, "sample": steps.sample}
    own = {name: vars(llm)[name] for name in hooks.keys() & vars(llm).keys()}
    vars(llm).update(hooks)
    try:
        yield
    finally:
        for name in hooks:
            delattr(llm, name)
        vars(llm).update(own)
        steps.drop_draft()


class _Steps:
    """Stands in for a `Llama`'s `eval` and `sample`."""

    def __init__(self, llm: llama_cpp.Llama, processor: ConstraintProcessor) -> None:
        self._llm, self._processor, self._cache = llm, processor, GgufCache(llm, drafts=True)
        self._plain_eval, self._plain_sample = llm.eval, llm.sample
        self._output: _Output | None = None
        self._ahead: list[int] = []  # drafted tokens that the model has read, past the host's `n_tokens`

    def eval(self, tokens: Sequence[int]) -> None:
        llm, call, output = self._llm, current_call(), self._output
        is_same_call = call is not None and output is not None and output.sampler is call.sampler
        if is_same_call and self._ahead and list(tokens) == self._ahead[:1]:
            del self._ahead[0]
            llm.n_tokens += 1
            return
        self.drop_draft()
        draft: list[int] = []
        # A chat handler may run the model itself, or make several calls.
        if call is not None and call.llm is llm and len(tokens):
            ids = [*llm.input_ids[: llm.n_tokens].tolist(), *tokens]
            if output is None or not is_same_call:
                self._output = output = _Output(call, ids, self._processor, self._cache.most_drafted)
            draft = output.draft(ids)
        if not draft:
            self._plain_eval(tokens)
            return
        self._cache.run([*tokens, *draft], len(draft) + 1)
        llm.n_tokens -= len(draft)
        self._ahead = draft

    def sample(self, *args: Any, idx: int | None = None, **options: Any) -> Any:
        """The host finds a position's logits by counting back from the last that the model read."""
        position = self._llm.n_tokens - 1 if idx is None else idx
        return self._plain_sample(*args, idx=position - len(self._ahead), **options)

    def drop_draft(self) -> None:
        if self._ahead:
            self._ahead = []
            self._cache.drop(0)  # the host never counted them


class _Output:
    """The drafts for one call of `Llama.generate`."""

    def __init__(self, call: Call, prompt: list[int], processor: ConstraintProcessor, most: int) -> None:
        follower = processor._text_of_call(call).follower
        self.sampler, self._start = call.sampler, len(prompt)
        # The host leaves the ids of an image unset.
        text = [token for token in prompt if 0 <= token < len(follower.vocabulary)]
        self._drafter = Drafter(follower.vocabulary, text, follower, most=most)
        # llama.cpp rounds the context up, but the host's arrays keep the size that was asked for.
        self._end: int = min(call.llm.n_ctx(), len(call.llm.input_ids))
        if call.max_tokens is not None:
            self._end = min(self._end, len(prompt) + call.max_tokens - 1)  # the last token is never read

    def draft(self, ids: list[int]) -> list[int]:
        return self._drafter.propose(ids[self._start :])[: max(self._end - len(ids), 0)]
