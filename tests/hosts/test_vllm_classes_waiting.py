"""Nothing waits for a new constraint. Here a compilation lasts until the test lets it go, so nothing is timed."""

import asyncio
import sys
import threading
from unittest import mock

import pytest
from vllm import SamplingParams
from vllm.exceptions import VLLMValidationError
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.core_client import EngineCoreClient
from vllm.v1.request import Request
from vllm_host import Host, plugged_config

import enforcer

TEXT = {"type": "token", "prompt_token_ids": [1, 500]}
MEDIA = {**TEXT, "type": "multimodal", "mm_kwargs": {}, "mm_hashes": {}, "mm_placeholders": {}}
PATIENCE = 60  # seconds until a test that would hang fails


class Gate:
    """Holds up the compilation of the pattern "slow"."""

    def __init__(self, monkeypatch):
        self.reached, self.opened, compile = threading.Event(), threading.Event(), enforcer.compile

        def held(constraint, *arguments, **options):
            if "slow" in repr(constraint):
                self.reached.set()
                assert self.opened.wait(PATIENCE)
            return compile(constraint, *arguments, **options)

        monkeypatch.setattr(enforcer, "compile", held)


@pytest.fixture
def front(monkeypatch):
    """vLLM's asynchronous front end, before an engine that only records what it is sent."""
    engine = mock.MagicMock(add_request_async=mock.AsyncMock(), **{"resources.engine_dead": False})
    engine.get_supported_tasks_async = mock.AsyncMock(return_value=("generate",))
    monkeypatch.setattr(EngineCoreClient, "make_async_mp_client", lambda *arguments, **options: engine)
    monkeypatch.setattr(AsyncLLM, "_run_output_handler", lambda self: None)
    return AsyncLLM(plugged_config(), executor_class=None, log_stats=False)


def add(front, name, prompt=TEXT, pattern=None, **options):
    params = SamplingParams(structured_outputs=pattern and StructuredOutputsParams(regex=pattern), **options)
    return asyncio.create_task(front.add_request(name, prompt, params))


def sent(front):
    return [call.args[0].external_req_id for call in front.engine_core.add_request_async.call_args_list]


def test_the_event_loop_serves_others_meanwhile(front, monkeypatch):
    gate = Gate(monkeypatch)

    async def scene():
        slow = add(front, "slow", pattern="slow", n=2)
        assert await asyncio.to_thread(gate.reached.wait, PATIENCE)
        await add(front, "plain")
        await add(front, "quick", pattern="quick")
        with pytest.raises(VLLMValidationError, match="unsatisfiable"):
            await add(front, "wrong", pattern="a^b")
        gate.opened.set()
        await slow

    asyncio.run(scene())
    assert sent(front) == ["plain", "quick", "slow", "slow"]


def test_requests_with_media_keep_their_order(front, monkeypatch):
    gate = Gate(monkeypatch)

    async def scene():
        first, second = add(front, "first", MEDIA, "slow"), add(front, "second", MEDIA)
        await add(front, "text")
        gate.opened.set()
        await asyncio.gather(first, second)

    asyncio.run(scene())
    assert sent(front) == ["text", "first", "second"]


def test_a_client_that_leaves_meanwhile_never_reaches_the_engine(front, monkeypatch):
    gate = Gate(monkeypatch)

    async def scene():
        gone = add(front, "gone", MEDIA, "slow")
        assert await asyncio.to_thread(gate.reached.wait, PATIENCE)
        gone.cancel()
        await add(front, "next", MEDIA, "quick")
        gate.opened.set()

    asyncio.run(scene())
    assert sent(front) == ["next"]


def test_the_scheduler_runs_others_meanwhile(monkeypatch):
    host = Host()
    slow = Request.from_engine_core_request(host.admit({"regex": "slow"}), None)
    gate, usual = Gate(monkeypatch), sys.getswitchinterval()
    host.manager.grammar_init(slow)
    assert gate.reached.wait(PATIENCE) and sys.getswitchinterval() < usual
    assert host.write(host.admit({"regex": "quick"}), 0) == "quick"
    assert not slow.structured_output_request.is_grammar_ready
    gate.opened.set()
    slow.structured_output_request._grammar.result()
    assert sys.getswitchinterval() == usual


def forbid_new_vocabularies(monkeypatch):
    monkeypatch.setattr(enforcer.Vocabulary, "__init__", mock.Mock(side_effect=AssertionError("read too late")))


def test_the_front_end_reads_the_vocabulary_at_start_up(front, monkeypatch):
    async def scene():
        await add(front, "first", pattern="a")

    forbid_new_vocabularies(monkeypatch)
    asyncio.run(scene())
    assert sent(front) == ["first"]


def test_the_scheduler_reads_both_of_sentencepieces_vocabularies_at_start_up(mistral_tokenizer, tmp_path, monkeypatch):
    mistral_tokenizer.save_pretrained(tmp_path)  # a folder that no other test has read
    host = Host(tokenizer=str(tmp_path))
    admitted = [host.admit({"choice": ["yes"]}, prompt) for prompt in ([1], [1, 1500])]
    forbid_new_vocabularies(monkeypatch)
    assert [host.write(request, 0) for request in admitted] == ["yes", "yes"]
