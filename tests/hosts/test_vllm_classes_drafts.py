"""What the plugin drafts for vLLM's requests."""

from unittest import mock

import pytest
from vllm_host import Host
from vllm_support import save_agent_tokenizer

from enforcer_vllm import Proposer
from enforcer_vllm._drafts import Drafts

ANSWER = "The llama walked along the river to the old stone bridge"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return Host({"reasoning_parser": "qwen3"}, tokenizer=save_agent_tokenizer(tmp_path_factory.mktemp("tokenizer")))


def drafted_after(host, drafts, request, text):
    for token in host.tokenizer.encode(text, add_special_tokens=False):
        request.append_output_token_ids(token)
        assert host.manager.accept_tokens(request, [token])
    return host.tokenizer.decode(drafts.propose(request))


@pytest.mark.parametrize("budget", [0, 1])
def test_reasoning_is_copied_and_the_answer_follows_its_constraint(host, budget):
    request = host.start(host.admit({"choice": [ANSWER]}, extra_args={"enforcer_budget": budget}))
    drafts, line = Drafts(host.tokenizer, 4), "Let me think about where a heron might like to stand"
    assert drafted_after(host, drafts, request, f"{line} all day long.\n{line}") == " all day long."
    assert drafted_after(host, drafts, request, "</think>The") == " llama walked"  # four tokens
    assert drafted_after(host, drafts, request, " llama walked") == " along the river to"


def test_a_failure_costs_one_request_its_drafts(host):
    drafts = Drafts(host.tokenizer, 4)
    failed, other = (host.start(host.admit({"choice": [ANSWER]})) for _ in range(2))
    with mock.patch("enforcer.hosting.Drafter.propose", side_effect=MemoryError):
        assert drafted_after(host, drafts, failed, "</think>The") == ""
    assert drafted_after(host, drafts, failed, " llama") == ""
    assert drafted_after(host, drafts, other, "</think>The llama") == " walked along the river"


def test_the_proposer_needs_the_plugin(monkeypatch):
    monkeypatch.delenv("ENFORCER_VLLM", raising=False)
    with pytest.raises(ValueError, match="set ENFORCER_VLLM=1"):
        Proposer(None)
