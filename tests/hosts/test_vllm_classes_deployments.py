"""The plugin where prefill and decode are apart, and beside vLLM's choice of a front end."""

from types import SimpleNamespace

import pytest
from vllm.config import KVTransferConfig
from vllm.exceptions import VLLMValidationError
from vllm_host import Host

BUDGET = {"enforcer_budget": 1}
PREFILL = {"kv_transfer_params": {"do_remote_decode": True, "do_remote_prefill": False}}
DECODE = {"kv_transfer_params": {"do_remote_decode": False, "do_remote_prefill": True}}


@pytest.fixture(scope="module")
def host():
    return Host()


def first_tokens(host, pattern, extra_args):
    return host.allowed(host.start(host.admit({"regex": pattern}, max_tokens=1, extra_args=extra_args)))[0]


@pytest.mark.parametrize("pattern", ["123", "(123)?"])
@pytest.mark.parametrize("wish", [BUDGET, {}], ids=["the request's", "the server's"])
@pytest.mark.parametrize("role", [None, "kv_producer"])
def test_a_budget_neither_fails_nor_ends_the_prefill_leg(host, monkeypatch, role, wish, pattern):
    monkeypatch.setenv("ENFORCER_VLLM_BUDGET", "1")
    monkeypatch.setattr(host.config, "kv_transfer_config", role and KVTransferConfig(kv_role=role))
    assert host.ids("1")[0] in first_tokens(host, pattern, wish if role else {**wish, **PREFILL})


def test_the_decode_leg_keeps_its_budget(host):
    assert host.write(host.admit({"regex": "1+"}, max_tokens=2, extra_args={**BUDGET, **DECODE}), 0) == "1"
    with pytest.raises(VLLMValidationError, match="max_tokens=1 is too small"):
        first_tokens(host, "123", {**BUDGET, **DECODE})


def test_installed_and_off_it_makes_auto_pick_the_python_front_end_unless_it_is_left_out(monkeypatch):
    selection = pytest.importorskip("vllm.entrypoints.launchers.frontend_selection", reason="new in vLLM 0.36")
    monkeypatch.delenv("ENFORCER_VLLM", raising=False)
    monkeypatch.setattr(selection, "lookup_model_facts", lambda _: selection.ModelFacts("generate", *[False] * 3))
    monkeypatch.setattr(selection, "rust_dry_run", lambda *_: None)
    monkeypatch.setenv("VLLM_RUST_FRONTEND_PATH", "unused")

    def decision(setting):
        monkeypatch.setenv("VLLM_USE_RUST_FRONTEND", setting)
        found = selection.resolve_frontend(SimpleNamespace(api_server_count=1))
        return found.frontend, found.reason

    assert [decision("auto"), decision("1")] == [("python", "general-plugin: enforcer"), ("rust", None)]
    monkeypatch.setenv("VLLM_PLUGINS", "")
    assert decision("auto") == ("rust", None)
