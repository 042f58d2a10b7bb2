"""Draft in vLLM's scheduler, where the constraints are. Its V1 runner verifies whatever the scheduler sends."""

import functools
import logging
import weakref
from typing import Any

from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.outputs import DraftTokenIds

from enforcer.hosting import Drafter, Follower
from enforcer_vllm._grammar import RequestGrammar
from enforcer_vllm._proposer import NAME
from enforcer_vllm._vocabulary import vocabulary_for

_LOG = logging.getLogger("vllm.enforcer")


def draft_if_asked(manager: Any) -> None:
    """Have the scheduler that will own this manager draft, if the configuration names our proposer."""
    speculation = manager.vllm_config.speculative_config
    if speculation is None or speculation.model != NAME:
        return
    if getattr(manager, "tokenizer", None) is None:
        raise ValueError(f"{NAME} needs the model's tokenizer: do not skip it")
    manager._enforcer_drafts = Drafts(manager.tokenizer, speculation.num_speculative_tokens)
    _wrap_scheduler()


@functools.cache
def _wrap_scheduler() -> None:
    update = Scheduler.update_draft_token_ids

    @functools.wraps(update)
    def update_with_ours(self: Any, draft_token_ids: Any) -> None:
        if drafts := getattr(self.structured_output_manager, "_enforcer_drafts", None):
            names = draft_token_ids.req_ids
            draft_token_ids = DraftTokenIds(names, [drafts.propose(self.requests.get(name)) for name in names])
        update(self, draft_token_ids)  # which cuts each where the request's grammar refuses it, whoever made that

    Scheduler.update_draft_token_ids = update_with_ours


class Drafts:
    """A drafter for each running request."""

    def __init__(self, tokenizer: Any, most: int) -> None:
        self._tokenizer, self._most = tokenizer, most
        self._outputs: weakref.WeakKeyDictionary[Any, _Output | None] = weakref.WeakKeyDictionary()  # None: it failed

    def propose(self, request: Any) -> list[int]:
        if request is None or request.is_finished() or request.is_prefill_chunk:
            return []
        try:
            follower = _answer_begun(request)
            if request not in self._outputs or ((known := self._outputs[request]) and known.follower is not follower):
                self._outputs[request] = _Output(request, follower, self._tokenizer, self._most)
            output = self._outputs[request]
            return output.draft(request) if output else []
        except Exception as error:  # this runs in vLLM's shared loop, where it would stop the engine
            _LOG.warning("A request goes on without drafts: %s", error)
            self._outputs[request] = None
            return []


class _Output:
    """A request's answer under its follower; or with none, all that it writes, which is drafted by copying."""

    def __init__(self, request: Any, follower: Follower | None, tokenizer: Any, most: int) -> None:
        self.follower = follower
        if follower is None:
            self._start, at_start = request.num_prompt_tokens, None
            vocabulary = vocabulary_for(tokenizer, request.prompt_token_ids, skip_special_tokens=False)
        else:
            # Any reasoning came before the follower's first token, and is copied from as the prompt is.
            self._start, at_start = request.num_tokens - follower.length, follower.fork()
            at_start.rollback(follower.length)
            vocabulary = follower.vocabulary
        self._drafter = Drafter(vocabulary, request.all_token_ids[: self._start], at_start, most=most)

    def draft(self, request: Any) -> list[int]:
        room = request.max_tokens - request.num_output_tokens - 1
        return self._drafter.propose(request.all_token_ids[self._start :])[:room]


def _answer_begun(request: Any) -> Follower | None:
    """Find the follower of a request's answer. None if it is free, handed on, or still reasoning."""
    grammar = request.structured_output_request and request.structured_output_request.grammar
    follower = grammar.answer if isinstance(grammar, RequestGrammar) else None
    return follower if follower is not None and follower.length else None
