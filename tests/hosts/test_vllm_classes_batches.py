"""A whole step's bitmask from vLLM's real manager, below and above the size at which it turns to its threads."""

import threading

import numpy as np
import pytest
from vllm.v1.structured_output import StructuredOutputManager
from vllm_host import Host
from vllm_support import LLGUIDANCE

import enforcer


@pytest.fixture(scope="module")
def host():
    host = Host()
    host.config.speculative_config = None  # under which vLLM never uses its threads
    host.config.scheduler_config.max_num_seqs = 256
    host.manager = StructuredOutputManager(host.config)
    return host


def step(host, requests):
    named = {str(row): request for row, request in enumerate(requests)}
    masks = host.manager.grammar_bitmask(named, list(named), {})
    return [np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist() for row in masks]


@pytest.mark.parametrize("size", [10, 200])
def test_our_rows_are_filled_in_one_call_in_the_schedulers_thread(host, monkeypatch, size):
    requests = [host.start(host.admit({"regex": f"{row % 10}x"})) for row in range(size)]
    calls, fill_masks = [], enforcer.fill_masks

    def recorded(matchers, rows):
        calls.append((threading.current_thread(), sum(matcher is not None for matcher in matchers)))
        fill_masks(matchers, rows)

    monkeypatch.setattr("enforcer.engine.matching.batches.fill_masks", recorded)
    monkeypatch.setattr(host.manager, "executor_for_fillmask", None)
    assert step(host, requests) == [host.ids(str(row % 10)) for row in range(size)]
    assert calls == [(threading.current_thread(), size)]


@pytest.mark.parametrize("size", [10, 200])
def test_other_back_ends_and_ended_requests_share_the_batch(host, size):
    theirs, ended = (host.start(host.admit(fields)) for fields in ({"grammar": LLGUIDANCE}, {"regex": "1"}))
    assert host.backend({"grammar": LLGUIDANCE}) == "guidance"
    assert host.manager.accept_tokens(ended, [*host.ids("1"), host.tokenizer.eos_token_id])
    ours = [host.start(host.admit({"regex": "2"})) for _ in range(size)]
    rows = step(host, [*ours[:3], theirs, ended, *ours[3:]])
    assert rows[3] == host.ids("7")
    assert len(rows[4]) == host.config.model_config.get_vocab_size()
    assert rows[:3] + rows[5:] == [host.ids("2")] * size


def test_a_failure_ends_its_own_request_and_no_other(host, monkeypatch):
    requests = [host.start(host.admit({"regex": pattern})) for pattern in ("12", "345", "67")]
    for request, digit in zip(requests, "136", strict=True):
        assert host.manager.accept_tokens(request, host.ids(digit))
    broken, fill_mask = requests[1].structured_output_request.grammar._follower._matcher, enforcer.Matcher.fill_mask

    def at_the_limit(matcher, row):
        if matcher is broken:
            raise enforcer.ConstraintError("too much work")
        fill_mask(matcher, row)

    monkeypatch.setattr(enforcer.Matcher, "fill_mask", at_the_limit)
    assert step(host, requests) == [host.ids("2"), [host.tokenizer.eos_token_id], host.ids("7")]
    assert not host.manager.accept_tokens(requests[1], [host.tokenizer.eos_token_id])
