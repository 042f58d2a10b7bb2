"""The server under the prompts that agents send."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import openai
import pytest

from scripted_model import ScriptedModel
from scripted_server import serving
from server_support import uses_completions
from test_shown_prompts import ONLY_FIRST

HI = {"role": "user", "content": "Hi"}
ASK = {"model": "scripted", "temperature": 0}


@pytest.fixture
def model(mistral_tokenizer):
    model = ScriptedModel(mistral_tokenizer)
    model.says("<think>Let me see</think>Hello")
    return model


def test_instructions_are_merged_on_both_routes(mistral_tokenizer):
    model = ScriptedModel(mistral_tokenizer, template=ONLY_FIRST)
    rest = [{"role": "developer", "content": "B"}, HI, {"role": "system", "content": "C"}]
    with serving(model) as client:
        client.chat.completions.create(**ASK, messages=[{"role": "system", "content": "A"}, *rest])
        client.responses.create(**ASK, instructions="A", input=rest)
    assert model.prompts == ["<system>A\n\nB\n\nC<user>Hi"] * 2


def test_usage_counts_the_reasoning_of_every_choice(model):
    with serving(model, reasoning="think") as client:
        whole = client.chat.completions.create(**ASK, messages=[HI], n=2)
        streamed = {"stream": True, "stream_options": {"include_usage": True}}
        *_, last = client.chat.completions.create(**ASK, messages=[HI], n=2, **streamed)
    assert (whole.usage.completion_tokens_details.reasoning_tokens, last.usage) == (6, whole.usage)


@pytest.mark.parametrize(
    ("template", "prompt"),
    [("Hi", "Hi<think></think>"), ("Hi<think>{{ ' </think> ' if enable_thinking is false }}", "Hi<think> </think> ")],
)
def test_an_effort_of_none_closes_the_block_in_the_prompt(mistral_tokenizer, template, prompt):
    model = ScriptedModel(mistral_tokenizer, template=template)
    model.says("Hello")
    with serving(model, reasoning="think") as client:
        reply = client.chat.completions.create(**ASK, messages=[HI], reasoning_effort="none")
        response = client.responses.create(**ASK, input="Hi", reasoning={"effort": "none", "summary": "auto"})
        client.chat.completions.create(**ASK, messages=[HI], reasoning_effort="low")
    assert reply.choices[0].message.content == response.output_text == "Hello"
    assert model.prompts[:2] == [prompt] * 2
    assert "</think>" not in model.prompts[2]


@uses_completions
@pytest.mark.parametrize("prompts", [["a", "b c"], [[5], [6, 7]]])
def test_a_list_of_prompts_gives_choices_for_each(model, prompts):
    with serving(model) as client:
        reply = client.completions.create(**ASK, prompt=prompts, n=2, max_tokens=1)
    assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
    assert model.prompts[0] == model.prompts[1] != model.prompts[2] == model.prompts[3]


def test_a_history_that_is_far_too_long_is_refused_before_it_is_rendered(model):
    call = {"type": "function_call", "call_id": "a", "name": "wait", "arguments": '{"minutes": 5}'}
    history = [HI, *[call, {"type": "function_call_output", "call_id": "a", "output": "Done"}] * 300]
    model.context = 512
    with serving(model) as client:
        render = model.render = mock.Mock()
        with pytest.raises(openai.BadRequestError, match="the context holds 512") as caught:
            client.responses.create(**ASK, input=history)
    assert (caught.value.code, caught.value.param, render.called) == ("context_length_exceeded", "input", False)


def test_a_long_history_of_short_words_is_measured_in_pieces(mistral_tokenizer):
    template = "{% for m in messages %}<|start of a turn by the {{ m.role }}|>{{ m.content }}{% endfor %}"
    model, history = ScriptedModel(mistral_tokenizer, template=template), [HI, {**HI, "role": "assistant"}] * 200
    with serving(model) as client:
        length = client.chat.completions.create(**ASK, messages=history).usage.prompt_tokens
        model.context = length + 1
        assert client.chat.completions.create(**ASK, messages=history).usage.prompt_tokens == length
        model.context, model.render = length // 2, mock.Mock(wraps=model.render)
        with pytest.raises(openai.BadRequestError, match="far too many tokens"):
            client.chat.completions.create(**ASK, messages=history)
    assert 0 < max(len(call.args[0]) for call in model.render.call_args_list) < 100


def test_reasoning_that_the_template_drops_does_not_count(mistral_tokenizer):
    model = ScriptedModel(mistral_tokenizer, template="{% for m in messages %}{{ m.content[-5:] }}{% endfor %}")
    model.context = 64
    past = {"role": "assistant", "content": f"<think>{'So. ' * 500}</think>Hello", "reasoning_content": "So. " * 500}
    with serving(model) as client:
        assert client.chat.completions.create(**ASK, messages=[HI, past, HI]).choices[0].finish_reason == "stop"


def test_no_request_waits_for_anothers_plan(model, monkeypatch):
    count, render = 7, model.render
    entered, released = threading.Barrier(count + 1), threading.Event()

    def stuck(messages, **variables):
        if messages[0]["content"] == "Slow":
            entered.wait(60)
            assert released.wait(60)
        return render(messages, **variables)

    monkeypatch.setattr(model, "render", stuck)
    with serving(model, max_queue=count + 1) as client, ThreadPoolExecutor(count) as pool:
        slow = [pool.submit(client.responses.create, **ASK, input="Slow") for _ in range(count)]
        entered.wait(60)
        assert client.responses.create(**ASK, input="Quick").status == "completed"
        assert not any(each.done() for each in slow)
        released.set()
        assert {each.result().status for each in slow} == {"completed"}
