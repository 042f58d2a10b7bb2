"""The token budget under vLLM's reasoning parsers."""

import json
import random

import pytest
from vllm.exceptions import VLLMValidationError
from vllm_host import Host
from vllm_support import PERSON, check_json, save_agent_tokenizer

import enforcer

BUDGET = {"enforcer_budget": 1}
WORD = 500
CALL = {"type": "tag", "begin": "<tool_call>", "content": {"type": "regex", "pattern": "123"}, "end": "</tool_call>"}
AUTO = {"type": "structural_tag", "format": {"type": "triggered_tags", "triggers": ["<tool_call>"], "tags": [CALL]}}


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return save_agent_tokenizer(tmp_path_factory.mktemp("tokenizer"))


# One of vLLM's older parsers, and one of those that know a call's start as a second way to end the reasoning.
@pytest.fixture(scope="module", params=["deepseek_r1", "qwen3"])
def host(request, tokenizer):
    return Host({"reasoning_parser": request.param}, tokenizer=tokenizer)


def thinker(allowed):
    return WORD if WORD in allowed else allowed[0]


def test_endless_reasoning_is_closed_at_the_last_moment(host):
    tokens = host.sample(host.admit({"regex": "12+"}, max_tokens=10, extra_args=BUDGET), thinker)
    assert tokens == [*[WORD] * 6, *host.ids(["</think>", "1", "2"]), host.tokenizer.eos_token_id]


def test_the_answer_gets_what_the_reasoning_leaves(host):
    (close,) = host.ids(["</think>"])
    for seed in range(5):
        script, choose = [WORD] * seed + [close], random.Random(seed).choice
        admitted = host.admit({"json": PERSON}, max_tokens=24, extra_args=BUDGET)
        tokens = host.sample(admitted, lambda allowed, s=script, c=choose: s.pop(0) if s else c(allowed))
        check_json(host.tokenizer.decode(tokens[seed + 1 : -1]), PERSON)


def test_drafts_cross_the_end_of_the_reasoning_and_are_rolled_back(host):
    close, one, two = host.ids(["</think>", "1", "2"])
    end, request = host.tokenizer.eos_token_id, host.start(host.admit({"regex": "1|22"}, extra_args=BUDGET))
    (thinking,) = host.allowed(request)
    assert {WORD, close} <= set(thinking) and end not in thinking
    assert host.allowed(request, [WORD, close, one]) == [thinking, thinking, [one, two], [end]]
    assert request.structured_output_request.grammar.validate_tokens([close, one, two]) == [close, one]
    assert not host.manager.accept_tokens(request, [WORD, end])
    assert host.manager.accept_tokens(request, [close])
    assert [host.allowed(request, [two]), host.allowed(request)] == [[[one, two], [two]], [[one, two]]]


def test_a_prompt_that_has_closed_the_reasoning(host):
    admitted = host.admit({"regex": "1"}, prompt=host.ids(["<think>", "</think>"]), extra_args=BUDGET)
    assert host.write(admitted, 0) == "1"


def test_the_closing_token_counts(host, monkeypatch):
    with pytest.raises(VLLMValidationError, match="closing the reasoning takes 1 of the 2 tokens"):
        host.admit({"regex": "1"}, max_tokens=2, extra_args=BUDGET)
    monkeypatch.setenv("ENFORCER_VLLM_BUDGET", "1")
    assert WORD in host.allowed(host.start(host.admit({"regex": "1"}, max_tokens=2)))[0]
    assert host.allowed(host.start(host.admit({"regex": "1"}, max_tokens=3))) == [host.ids(["</think>"])]


def test_a_work_limit_at_the_answers_start_fails_the_request_and_raises_nothing(host, monkeypatch):
    def at_the_limit(*args, **options):
        raise enforcer.ConstraintError("too much work")

    request, end = host.start(host.admit({"regex": "1"}, extra_args=BUDGET)), host.tokenizer.eos_token_id
    monkeypatch.setattr(enforcer.CompiledConstraint, "matcher", at_the_limit)
    assert host.manager.accept_tokens(request, host.ids(["</think>"]))
    assert host.allowed(request) == [[end]] and not host.manager.accept_tokens(request, [end])


def test_a_call_may_end_the_reasoning_only_while_it_can_be_finished(tokenizer):
    host = Host({"reasoning_parser": "qwen3"}, tokenizer=tokenizer)
    (call, one), end = host.ids(["<tool_call>", "1"]), host.tokenizer.eos_token_id
    request = host.start(host.admit({"structural_tag": json.dumps(AUTO)}, max_tokens=7, extra_args=BUDGET))
    assert host.allowed(request, [call])[1] == [one]
    rows = host.allowed(request, [WORD, WORD])
    assert [call in row for row in rows] == [True, True, False] and all(end in row for row in rows)
    assert call not in host.allowed(host.start(host.admit({"regex": "1"}, extra_args=BUDGET)))[0]


def test_the_servers_own_closing_words(tokenizer):
    words = {"reasoning_start_str": "<think>", "reasoning_end_str": " So:</think>"}
    host = Host({"reasoning_parser": "deepseek_r1"}, words, tokenizer=tokenizer)
    tokens = host.sample(host.admit({"regex": "1"}, max_tokens=8, extra_args=BUDGET), thinker)
    assert len(tokens) == 8 and host.tokenizer.decode(tokens[:-1]).endswith(" So:</think>1")


def test_a_parser_that_names_no_end(tokenizer):
    host = Host({"reasoning_parser": "granite"}, tokenizer=tokenizer)
    with pytest.raises(VLLMValidationError, match="granite parser names no end"):
        host.admit({"regex": "1"}, extra_args=BUDGET)
