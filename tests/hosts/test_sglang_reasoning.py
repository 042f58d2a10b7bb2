"""A whole SGLang server with a reasoning parser. SmolLM2 cannot reason, so a thinking budget closes its block."""

import re

import pytest
from sglang_serving import post, serving


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    log = tmp_path_factory.mktemp("sglang") / "log"
    with serving(
        log, "--reasoning-parser=deepseek-r1", "--enable-strict-thinking", SGLANG_MAX_THINK_TOKENS="99"
    ) as client:
        yield client


def reply(client, *, reasons, **fields):
    sampling = {"temperature": 0, "max_new_tokens": 16, "custom_params": {"thinking_budget": 5}, **fields}
    return post(client, {"text": "The capital of France", "require_reasoning": reasons, "sampling_params": sampling})


def test_the_reasoning_is_free_and_the_answer_is_not(client):
    for _ in range(2):  # the second time from SGLang's cache
        assert re.fullmatch(
            ", Paris[^<]+</think>[0-9]{3}", reply(client, reasons=True, regex="[0-9]{3}").json()["text"]
        )
        assert re.fullmatch("[0-9]{3}", reply(client, reasons=False, regex="[0-9]{3}").json()["text"])


def test_strict_thinking_holds_without_a_constraint(client):
    assert re.match(", Paris[^<]+</think>", reply(client, reasons=True).json()["text"])


def test_a_refusal_is_still_a_400(client):
    assert reply(client, reasons=True, regex="(").status_code == 400


def test_the_budget_closes_the_reasoning_in_time_for_the_answer(client):
    found = reply(client, reasons=True, regex="[0-9]{3}", custom_params={"enforcer_budget": 1}).json()
    assert re.fullmatch(", Paris[^<]+</think>[0-9]{3}", found["text"])
    assert (found["meta_info"]["finish_reason"]["type"], found["meta_info"]["completion_tokens"]) == ("stop", 16)
