"""A request's constraint in the form that SGLang's scheduler drives."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject, GrammarStats
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

import enforcer
from enforcer.hosting import Follower, fill_masks

_LOG = logging.getLogger("sglang.enforcer")


@dataclasses.dataclass(frozen=True)
class Settings:
    limits: enforcer.Limits
    end_loops: bool
    filler: int  # what a failed request is left to sample: never an end token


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

    def __init__(self, compiled: enforcer.CompiledConstraint, settings: Settings, stats: GrammarStats) -> None:
        super().__init__()
        self._compiled, self._settings, self.grammar_stats = compiled, settings, stats
        self._errors = list[Exception]()
        self.rank_groups: Sequence[tuple[Any, int]] = ()  # of the ranks that have this request, each with its size
        self._is_failure_shared = False
        self.start()

    def start(self, stop_tokens: Iterable[int] = ()) -> None:
        """Begin the output. `stop_tokens` are allowed only where it is complete."""
        errors, settings = self._errors, self._settings

        def keep(error: Exception) -> None:  # a method would put the grammar in a cycle
            _LOG.error("A request's constraint has failed, so its output cannot be completed.", exc_info=error)
            errors.append(error)

        self._follower = Follower(
            self._compiled, stop_tokens=stop_tokens, end_loops=settings.end_loops, filler=settings.filler, on_error=keep
        )

    def accept_token(self, token: int) -> None:
        if not (self.is_terminated() or self.try_accept_tokens([token])):
            raise ValueError(printable(self._errors[0]) if self._errors else f"the constraint bans token {token}")

    def try_accept_tokens(self, tokens: Sequence[int]) -> bool:
        if self.is_terminated() or not (self._follower.accept(tokens) or self.unshared_failure()):
            return False
        if tokens:
            self.current_token = tokens[-1]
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
        self._follower.fill_mask(vocab_mask.numpy()[idx])

    @staticmethod
    def fill_vocab_mask_batched(entries: Sequence[tuple[int, Any]], vocab_mask: torch.Tensor) -> None:
        followers: list[Follower | None] = [None] * len(vocab_mask)
        for row, grammar in entries:
            if isinstance(grammar, RequestGrammar):
                followers[row] = grammar._follower
            else:  # SGLang's reasoning wrapper
                grammar.fill_vocab_mask(vocab_mask, row)
        fill_masks(followers, vocab_mask.numpy())

    def copy(self) -> "RequestGrammar":
        """Make a grammar at the start of the output, as the copies of SGLang's own back ends are."""
        stats = dataclasses.replace(self.grammar_stats, is_cache_hit=True, tree_traversal_time=[])
        return RequestGrammar(self._compiled, self._settings, stats)

    def memory_size_bytes(self) -> int:
        """What its tables may grow to. SGLang asks only once, and every rank's cache must get the same answer."""
        return self._settings.limits.memory


def inner_grammar(grammar: Any) -> RequestGrammar | None:
    """Our grammar, which may be inside SGLang's reasoning wrapper, if it is one."""
    inner = getattr(grammar, "grammar", grammar)
    return inner if isinstance(inner, RequestGrammar) else None


def adopt_stops(request: Any) -> None:
    """Keep a request's own stops from cutting its output, which SGLang would report as a success.

    A tag or a grammar of the whole turn keeps them: it may hold prose, and tool parsers end theirs with stops.
    """
    params, grammar = request.sampling_params, inner_grammar(request.grammar)
    if grammar is not None and params.structural_tag is None and not params.ebnf_full_assistant:
        params.stop_strs, params.stop_regex_strs = [], []
        if params.stop_token_ids:
            grammar.start(params.stop_token_ids)


def printable(error: Exception) -> str:
    """Escape any lone surrogate that a message quotes, which no response can carry."""
    return str(error).encode(errors="backslashreplace").decode()
