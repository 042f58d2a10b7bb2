"""A request's constraint in the form that SGLang's scheduler drives."""

import dataclasses
import logging
import time
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, cast

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject, GrammarStats
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

import enforcer
from enforcer.hosting import Follower, Metrics, fill_masks

_LOG = logging.getLogger("sglang.enforcer")


@dataclasses.dataclass
class Counts:
    """The metrics, on the one rank that keeps them, and the masks of this step so far."""

    metrics: Metrics | None
    seconds: float = 0.0
    masks: int = 0

    def end_step(self) -> None:
        if self.metrics and self.masks:
            self.metrics.masked(self.seconds, self.masks)
        self.seconds, self.masks = 0.0, 0


@dataclasses.dataclass(frozen=True)
class Settings:
    limits: enforcer.Limits
    end_loops: bool
    filler: int  # what a failed request is left to sample: never an end token
    has_budget: bool  # for a request that does not say
    counts: Counts


class HostsMasks:
    """Has SGLang's own code for each device hold, move and apply our masks, which are packed as XGrammar's are."""

    allocate_vocab_mask = staticmethod(XGrammarGrammarBackend.allocate_vocab_mask)
    move_vocab_mask = staticmethod(XGrammarGrammarBackend.move_vocab_mask)
    apply_vocab_mask = staticmethod(XGrammarGrammarBackend.apply_vocab_mask)


class RequestGrammar(HostsMasks, BaseGrammarObject):  # type: ignore[misc]
    """One request's grammar. Only `accept_token` raises: a ValueError, which SGLang makes that request's 500.

    Any other exception would end the scheduler. So an error waits there for the request's next token. On a parallel
    server it first waits for the next mask, at which the ranks share their failures.
    """

    def __init__(
        self, compiled: enforcer.CompiledConstraint, settings: Settings, stats: GrammarStats, seconds: float = 0.0
    ) -> None:
        super().__init__()
        self.compiled, self.settings, self.grammar_stats = compiled, settings, stats
        self.seconds = seconds  # that this request waited for the compiler
        self._errors, self._stops, self._is_counted = list[Exception](), frozenset[int](), False
        self._room: int | None = None
        self._reasoning: weakref.ref[Any] | None = None  # SGLang's wrapper, if it keeps tokens from us that count
        self.rank_groups: Sequence[tuple[Any, int]] = ()  # of the ranks that have this request, each with its size
        self._is_failure_shared = False
        self._start(None)

    @property
    def end_tokens(self) -> frozenset[int]:
        return self._follower.end_tokens

    def adopt_stops(self, tokens: Iterable[int]) -> None:
        """Allow these tokens only where the output is complete."""
        self._stops = frozenset(tokens)
        self._start(None)

    def keep_budget(self, room: int, *, reasoning: Any = None) -> None:
        """Complete the output within `room` tokens, less those that the `reasoning` wrapper takes first."""
        self._start(room)
        self._room, self._reasoning = room, None if reasoning is None else weakref.ref(reasoning)

    def _start(self, max_tokens: int | None) -> None:
        errors, settings = self._errors, self.settings

        def keep(error: Exception) -> None:  # a method would put the grammar in a cycle
            _LOG.error("A request's constraint has failed, so its output cannot be completed.", exc_info=error)
            errors.append(error)

        self._follower = Follower(
            self.compiled,
            max_tokens=max_tokens,
            stop_tokens=self._stops,
            end_loops=settings.end_loops,
            filler=settings.filler,
            on_error=keep,
        )

    def _begin_answer(self, coming: int = 0) -> None:
        """Give an answer that has no token yet what the reasoning has left. The wrapper has counted those `coming`."""
        if self._reasoning is None or self._room is None or self._follower.length or self._follower.has_failed:
            return
        try:
            self._start(self._room - cast(Any, self._reasoning())._num_accepted + coming)
        except Exception as error:
            self._follower.fail(error)

    def accept_token(self, token: int) -> None:
        if self.is_terminated() or self.try_accept_tokens([token]):
            return
        if self._room is not None and not (self._follower.length or self._errors):
            # A server that only prefills picks the first token, and knows no budget.
            self._room = None
            self._start(None)
            return self.accept_token(token)
        raise ValueError(printable(self._errors[0]) if self._errors else f"the constraint bans token {token}")

    def try_accept_tokens(self, tokens: Sequence[int]) -> bool:
        self._begin_answer(len(tokens))
        if self.is_terminated() or not (self._follower.accept(tokens) or self.unshared_failure()):
            return False
        if tokens:
            self.current_token = tokens[-1]
        metrics = self.settings.counts.metrics
        if metrics and not self._is_counted and (cause := Metrics.closer(self._follower)):
            metrics.closed(cause)
            self._is_counted = True
        return True

    def unshared_failure(self) -> str | None:
        """The message of a failure that other ranks do not know of yet."""
        if self._errors and self.rank_groups and not self._is_failure_shared:
            return printable(self._errors[0]) or type(self._errors[0]).__name__
        return None

    def fail_with_all_ranks(self, message: str) -> None:
        self._follower.fail(RuntimeError(message))
        self._is_failure_shared = True

    def rollback(self, k: int) -> None:
        self._follower.rollback(k)

    def is_terminated(self) -> bool:
        return self._follower.is_finished and not self._follower.has_failed

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        counts, started = self.settings.counts, time.perf_counter()
        self._begin_answer()
        self._follower.fill_mask(vocab_mask.numpy()[idx])
        counts.seconds += time.perf_counter() - started
        counts.masks += 1

    def fill_vocab_mask_batched(self, entries: Sequence[tuple[int, Any]], vocab_mask: torch.Tensor) -> None:
        followers: list[Follower | None] = [None] * len(vocab_mask)
        for row, grammar in entries:
            if isinstance(grammar, RequestGrammar):
                followers[row] = grammar._follower
            else:  # SGLang's reasoning wrapper
                grammar.fill_vocab_mask(vocab_mask, row)
        counts, started = self.settings.counts, time.perf_counter()
        fill_masks(followers, vocab_mask.numpy())
        counts.seconds += time.perf_counter() - started
        counts.masks += len(followers) - followers.count(None)

    def apply_vocab_mask(self, logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        self.settings.counts.end_step()
        HostsMasks.apply_vocab_mask(logits, vocab_mask)

    def copy(self) -> "RequestGrammar":
        """Make a grammar at the start of the output, as the copies of SGLang's own back ends are."""
        stats = dataclasses.replace(self.grammar_stats, is_cache_hit=True, tree_traversal_time=[])
        return RequestGrammar(self.compiled, self.settings, stats)

    def memory_size_bytes(self) -> int:
        """What its tables may grow to. SGLang asks only once, and every rank's cache must get the same answer."""
        return self.settings.limits.memory


def inner_grammar(grammar: Any) -> RequestGrammar | None:
    """Our grammar, which may be inside SGLang's reasoning wrapper, if it is one."""
    inner = getattr(grammar, "grammar", grammar)
    return inner if isinstance(inner, RequestGrammar) else None


def printable(error: Exception) -> str:
    """Escape any lone surrogate that a message quotes, which no response can carry."""
    return str(error).encode(errors="backslashreplace").decode()
