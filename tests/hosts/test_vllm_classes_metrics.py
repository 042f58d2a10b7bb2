"""The scheduler's counts, from its grammars through vLLM's own encoding to the front end's registry."""

from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.engine import EngineCoreOutputs
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.metrics.stats import SchedulerStats
from vllm.v1.serial_utils import MsgpackDecoder, MsgpackEncoder
from vllm_host import Host

from enforcer_vllm._metrics import metrics, send_counts


def total(name, **labels):
    return REGISTRY.get_sample_value(f"enforcer_{name}", labels) or 0


@pytest.mark.parametrize("theirs", [None, {"bytes": 7}])
def test_a_steps_counts_arrive_and_a_connectors_own_are_kept(monkeypatch, theirs):
    monkeypatch.setenv("ENFORCER_VLLM_END_LOOPS", "1")
    host, _ = Host(), metrics()
    monkeypatch.setattr(Scheduler, "make_stats", lambda _: SchedulerStats(kv_connector_stats=theirs))
    send_counts.__wrapped__()
    quote, x = host.ids('"x')

    def counts():
        return [total("masks_total"), total("closed_total", cause="budget"), total("closed_total", cause="loop")]

    before = counts()
    tokens = [
        *host.sample(host.admit({"regex": "1+"}, max_tokens=4, extra_args={"enforcer_budget": 1}), max),
        *host.sample(host.admit({"regex": "1"}, extra_args={"enforcer_budget": 1}), max),
        *host.sample(
            host.admit({"json": {"type": "string"}}, max_tokens=100),
            lambda allowed: next(one for one in (x, quote, allowed[0]) if one in allowed),
        ),
    ]
    scheduler = SimpleNamespace(structured_output_manager=host.manager)
    for _ in range(2):  # nothing is counted twice
        sent = MsgpackEncoder().encode(EngineCoreOutputs(scheduler_stats=Scheduler.make_stats(scheduler)))
        stats = MsgpackDecoder(EngineCoreOutputs).decode(sent).scheduler_stats
        OutputProcessor.update_scheduler_stats(
            SimpleNamespace(lora_states=SimpleNamespace(update_scheduler_stats=bool)), stats
        )
        assert stats.kv_connector_stats == theirs
        assert [now - then for now, then in zip(counts(), before, strict=True)] == [len(tokens), 1, 1]
