"""Compiles what requests ask for."""

import functools
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend, GrammarStats, InvalidGrammarObject
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_observability, get_parallel, get_serving

import enforcer
from enforcer.hosting import (
    Background,
    Follower,
    Metrics,
    fill_shared_tables,
    is_switched_on,
    limits_in_environment,
    read_constraint,
)
from enforcer_sglang._fields import Whitespace, json_constraint, tag_constraint
from enforcer_sglang._grammar import Counts, HostsMasks, RequestGrammar, Settings, printable


def create_backend(tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    """Make our back end, in the reasoning wrapper that SGLang puts around its own and leaves to a plugin."""
    serving = get_serving()
    whitespace: Whitespace = "compact" if serving.constrained_json_disable_any_whitespace else "flexible"
    backend = Backend(tokenizer, vocab_size, eos_token_ids, whitespace)
    if serving.reasoning_parser:
        parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
        if parser.detector.get_think_end_token_ids(tokenizer):
            backend = ReasonerGrammarBackend(backend, parser, tokenizer, serving.enable_strict_thinking)
    backend.executor = Background()
    return backend


def _ranks_metrics() -> Metrics | None:
    """Give the metrics to one of the ranks that follow the same requests. SGLang gathers them from its processes."""
    if not get_observability().enable_metrics:
        return None
    parallel = get_parallel()
    return None if parallel.attn_tp_rank or parallel.attn_cp_rank or parallel.pp_rank else _metrics()


_metrics = functools.cache(Metrics)


class _Refusal(InvalidGrammarObject):  # type: ignore[misc]
    def __init__(self, message: str, metrics: Metrics | None) -> None:
        super().__init__(message)
        self._metrics = metrics

    def copy(self) -> "_Refusal":
        """Count a refused request: SGLang copies once for each, into its cache or out of it."""
        if self._metrics:
            self._metrics.refused(ValueError(self.error_message))
        return self


class Backend(HostsMasks, BaseGrammarBackend):  # type: ignore[misc]
    # For the reasoning wrapper, which edits the masks under strict thinking.
    is_support_token_filter = True
    set_token_filter = staticmethod(XGrammarGrammarBackend.set_token_filter)

    def __init__(
        self,
        tokenizer: Any,
        vocab_size: int,
        eos_token_ids: set[int] | None,
        whitespace: Whitespace,
    ) -> None:
        super().__init__()
        limits, end_loops = limits_in_environment(), is_switched_on("ENFORCER_SGLANG_END_LOOPS")
        self._vocabulary = _vocabulary_of(tokenizer, eos_token_ids)
        fillers = itertools.chain(self._vocabulary.special_tokens.values(), range(vocab_size))
        filler = next(one for one in fillers if one < vocab_size and one not in self._vocabulary.eos_token_ids)
        self._settings = Settings(
            limits, end_loops, filler, is_switched_on("ENFORCER_SGLANG_BUDGET"), Counts(_ranks_metrics())
        )
        self._words, self._whitespace = (vocab_size + 31) // 32, whitespace
        fill_shared_tables(self._vocabulary, tokenizer, enforcer.Limits(memory=limits.memory))

    def dispatch_json(self, key_string: str) -> Any:
        return self._compile("json", lambda: json_constraint(key_string, self._whitespace))

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile("regex", lambda: read_constraint({"regex": key_string}))

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile("ebnf", lambda: read_constraint({"grammar": key_string}))

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile("structural_tag", lambda: tag_constraint(key_string))

    def _compile(self, kind: str, read: Callable[[], enforcer.Constraint]) -> Any:
        """A refusal becomes the request's 400."""
        metrics, started = self._settings.counts.metrics, time.perf_counter()
        try:
            compiled = enforcer.compile(read(), self._vocabulary, limits=self._settings.limits)
            seconds = time.perf_counter() - started
            # The first mask of a new constraint is often its dearest, and here no batch waits for it.
            Follower(compiled).fill_mask(np.empty(self._words, np.int32))
        except ValueError as error:
            return _Refusal(printable(error), metrics)
        except RecursionError:
            return _Refusal("the constraint is nested too deeply", metrics)
        return RequestGrammar(compiled, self._settings, GrammarStats(dispatch_type=kind), seconds)


def _vocabulary_of(tokenizer: Any, eos_token_ids: set[int] | None) -> enforcer.Vocabulary:
    """Read a vocabulary with each token at which SGLang stops. A first space is real, as SGLang decodes it."""
    ends = {*(eos_token_ids or ()), tokenizer.eos_token_id, *(tokenizer.additional_stop_token_ids or ())} - {None}
    return enforcer.Vocabulary.from_tokenizer(tokenizer, eos_token_ids=sorted(ends), dummy_prefix=False)
