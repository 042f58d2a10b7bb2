"""What the Prometheus metrics count, and under which labels."""

import pytest
from prometheus_client import CollectorRegistry, generate_latest

import enforcer
from enforcer.hosting import Metrics, compile_for_bytes, read_constraint


@pytest.fixture
def registry():
    return CollectorRegistry()


@pytest.mark.parametrize(
    ("constraint", "kind"),
    [
        (enforcer.JsonSchema({"type": "null"}), "json"),
        (enforcer.Regex("a+"), "regex"),
        (enforcer.Choice(["a"]), "choice"),
        (read_constraint({"grammar": 'start: "a"'}), "grammar"),
        (enforcer.ToolCalls([{"name": "f", "parameters": {"type": "object"}}], style="hermes"), "tool_calls"),
        (enforcer.StructuralTag({"format": {"type": "const_string", "value": "a"}}), "structural_tag"),
        (enforcer.Concat(enforcer.Regex("a"), enforcer.Regex("b")), "composite"),
    ],
)
def test_a_constraint_is_counted_by_kind_and_is_a_cache_hit_the_second_time(registry, constraint, kind):
    metrics = Metrics(registry)
    for seconds in (0.25, 0.5):
        metrics.served(compile_for_bytes(constraint), seconds)
    assert registry.get_sample_value("enforcer_constraints_total", {"kind": kind}) == 2
    assert registry.get_sample_value("enforcer_cache_hits_total") == 1
    assert registry.get_sample_value("enforcer_compile_seconds_sum") == 0.75


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"regex": "(secret"}, "invalid"),
        ({"regex": r"(secret)\1"}, "unsupported"),
        ({"json": {"const": "secret", "type": "null"}}, "unsatisfiable"),
        ({"json": "[" * 5000}, "limit"),
        ({"choice": ["secret"]}, "budget"),
    ],
)
def test_a_refusal_is_counted_by_reason_with_none_of_its_text(registry, fields, reason):
    with pytest.raises(enforcer.ConstraintError) as caught:
        compile_for_bytes(read_constraint(fields)).matcher(max_tokens=3)
    metrics = Metrics(registry)
    metrics.refused(caught.value)
    metrics.handed_on(caught.value)
    assert registry.get_sample_value("enforcer_refused_total", {"reason": reason}) == 1
    assert registry.get_sample_value("enforcer_handed_on_total", {"reason": reason}) == 1
    assert b"secret" not in generate_latest(registry)
