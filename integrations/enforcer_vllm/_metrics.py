"""Put our metrics among vLLM's own, which its front end keeps.

The scheduler's process shares no registry with a lone front end, so its counts ride in each step's statistics.
"""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from enforcer.hosting import Metrics

_KEY = "enforcer"


@functools.cache
def metrics() -> "Metrics":
    from enforcer.hosting import Metrics

    return Metrics()


class Counts:
    """What a scheduler's grammars have done since its last statistics."""

    def __init__(self) -> None:
        self.seconds, self.masks, self.closed = 0.0, 0, list[str]()

    def take(self) -> list[Any] | None:
        taken = [self.seconds, self.masks, self.closed] if self.masks or self.closed else None
        self.seconds, self.masks, self.closed = 0.0, 0, []
        return taken


@functools.cache
def send_counts() -> None:
    from vllm.v1.core.sched.scheduler import Scheduler

    make_stats = Scheduler.make_stats

    @functools.wraps(make_stats)
    def make_stats_with_ours(self: Any, *args: Any, **kwargs: Any) -> Any:
        stats = make_stats(self, *args, **kwargs)
        counts = getattr(self.structured_output_manager, "_enforcer_counts", None)
        if counts and (taken := counts.take()) and stats is not None:
            # Of the fields that take any data, this is in every version. Its own value goes along, to be put back.
            stats.kv_connector_stats = {_KEY: [stats.kv_connector_stats, *taken]}
        return stats

    Scheduler.make_stats = make_stats_with_ours


def receive_counts() -> None:
    from vllm.v1.engine.output_processor import OutputProcessor

    update = OutputProcessor.update_scheduler_stats

    @functools.wraps(update)
    def count_and_update(self: Any, stats: Any) -> None:
        if stats is not None and _KEY in (stats.kv_connector_stats or ()):
            stats.kv_connector_stats, seconds, masks, closed = stats.kv_connector_stats[_KEY]
            if masks:
                metrics().masked(seconds, masks)
            for cause in closed:
                metrics().closed(cause)
        update(self, stats)  # which vLLM calls before its loggers see them

    OutputProcessor.update_scheduler_stats = count_and_update
