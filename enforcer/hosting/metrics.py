"""The Prometheus metrics that the server, vLLM and SGLang show. No label holds a user's text."""

import re
import weakref
from typing import TYPE_CHECKING, Literal

from enforcer.constraints.compiler import CompiledConstraint
from enforcer.constraints.composite import Reasoning
from enforcer.engine.errors import VocabularyError
from enforcer.hosting.follower import Follower

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

# By the name of a constraint's class or of a base, since some are imported only on first use.
_KINDS = {
    "JsonSchema": "json",
    "Regex": "regex",
    "Choice": "choice",
    "Grammar": "grammar",
    "ToolCalls": "tool_calls",
    "StructuralTag": "structural_tag",
}
# The first whose words are in the message.
_REASONS = {
    "unsatisfiable": re.compile("unsatisfiable"),
    "tokenizer": re.compile("cannot spell"),
    "budget": re.compile("max_tokens|enforcer_budget"),
    "limit": re.compile(r"too (?:deep|large|long|many|much|complex)|\blimit|Limits"),
    "unsupported": re.compile("not supported|cannot be used"),
}
_COMPILE_BUCKETS = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)
_MASK_BUCKETS = (0.00001, 0.00003, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1)


class Metrics:
    """Registers the metrics, which a registry takes only once. Threads may share it.

    Args:
        registry: By default that of `prometheus_client`, which hosts serve.
    """

    def __init__(self, registry: "CollectorRegistry | None" = None) -> None:
        # Only now: the core does not need it, and a host must name its multiprocess folder before this import.
        from prometheus_client import REGISTRY, Counter, Histogram

        registry = REGISTRY if registry is None else registry

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"enforcer_{name}_total", meaning, labels, registry=registry)

        def seconds(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"enforcer_{name}_seconds", meaning, buckets=buckets, registry=registry)

        self._constraints = counter("constraints", "Constraints served.", "kind")
        self._refused = counter("refused", "Constraints refused.", "reason")
        self._handed_on = counter("handed_on", "Constraints left to the host's own back ends.", "reason")
        self._compile_seconds = seconds("compile", "Time to compile a constraint, or to find it.", _COMPILE_BUCKETS)
        self._cache_hits = counter("cache_hits", "Constraints that were found already compiled.")
        self._mask_seconds = seconds("mask", "Time to fill the masks of one step.", _MASK_BUCKETS)
        self._masks = counter("masks", "Masks filled.")
        self._closed = counter("closed", "Outputs that the token budget or the loop guard closed.", "cause")
        self._drafted = counter("draft_tokens", "Draft tokens sent to the model.")
        self._kept = counter("draft_tokens_kept", "Draft tokens that the model kept.")
        self._searches = counter("searches", "Searches for the likeliest valid value.")
        self._seen = weakref.WeakSet[CompiledConstraint]()

    def served(self, compiled: CompiledConstraint, seconds: float) -> None:
        """Count a request's constraint and the time to compile it. One that was counted before is a cache hit."""
        answer = compiled.constraint._then if isinstance(compiled.constraint, Reasoning) else compiled.constraint
        bases = (base.__name__ for base in type(answer).__mro__)
        self._constraints.labels(next((_KINDS[name] for name in bases if name in _KINDS), "composite")).inc()
        self._compile_seconds.observe(seconds)
        if compiled in self._seen:
            self._cache_hits.inc()
        self._seen.add(compiled)

    def refused(self, error: BaseException) -> None:
        self._refused.labels(_reason(error)).inc()

    def handed_on(self, error: BaseException) -> None:
        self._handed_on.labels(_reason(error)).inc()

    def masked(self, seconds: float, masks: int = 1) -> None:
        """Count one step's masks. A call costs about as much as a cached mask, so make one for a whole batch."""
        self._mask_seconds.observe(seconds)
        self._masks.inc(masks)

    def closed(self, cause: Literal["budget", "loop"]) -> None:
        self._closed.labels(cause).inc()

    @staticmethod
    def closer(follower: Follower) -> Literal["budget", "loop"] | None:
        """Say what closes an output in a host that shows no logits. Ask after each token, until it names one."""
        if follower.is_finished:
            return "budget" if follower.was_cut_short else None
        try:
            return "loop" if follower._loop() else None
        except Exception:  # the next mask meets it too, and fails the request
            return None

    def drafted(self, sent: int, kept: int) -> None:
        self._drafted.inc(sent)
        self._kept.inc(kept)

    def searched(self, count: int = 1) -> None:
        self._searches.inc(count)


def _reason(error: BaseException) -> str:
    if isinstance(error, VocabularyError):
        return "tokenizer"
    message = str(error).partition("\n")[0]  # later lines quote the client's grammar
    return next((reason for reason, words in _REASONS.items() if words.search(message)), "invalid")
