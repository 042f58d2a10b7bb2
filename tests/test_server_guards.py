"""Bad requests, limits, failures and clients that leave."""

import http.client
import json
import threading
import time
from contextlib import closing

import openai
import pytest

import enforcer
from limit_support import NO_WORK, ROOMY, limits_used
from scripted_server import ScriptedModel, serving

CHAT = {"model": "scripted", "messages": [{"role": "user", "content": "Hi"}], "temperature": 0}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


@pytest.fixture
def model(mistral_tokenizer):
    model = ScriptedModel(mistral_tokenizer)
    model.says("Hello there")
    return model


@pytest.fixture(scope="module")
def client(mistral_tokenizer):
    with serving(ScriptedModel(mistral_tokenizer)) as client:
        yield client


def send(client, path, body=None, content_type="application/json"):
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, {"Content-Type": content_type})
    return connection


def fetch(*args):
    with closing(send(*args)) as connection:
        response = connection.getresponse()
        return response.status, json.load(response)


def wait_for_requests(client, count):
    for _ in range(6000):
        if fetch(client, "/health")[1]["requests"] == count:
            return
        time.sleep(0.01)
    pytest.fail(f"the server never had {count} requests")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"n": 2}, "n: Input should be 1"),
        ({"reasoning_effort": "high"}, "reasoning_effort is not supported"),
        ({"guided_regex": "a"}, "guided_regex is not supported"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": [""]}, "stop.0"),
        ({"top_logprobs": 1}, "needs logprobs"),
        ({"logit_bias": {"-1": 1}}, "logit_bias takes token ids"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "should be 'text'"),
        ({"chat_template_kwargs": {"chat_template": "x"}}, "chat_template is not supported"),
        ({"response_format": {"type": "json_schema"}}, "must have json_schema"),
        ({"response_format": {"type": "json_object"}, "structured_outputs": {"regex": "a"}}, "not both"),
        ({"structured_outputs": {"regex": "a", "choice": ["a"]}}, "exactly one"),
        ({"structured_outputs": {"regex": r"(a)\1"}}, "(?i)backreference"),
        ({"structured_outputs": {"json": {"type": "integer", "minimum": 2, "maximum": 1}}}, "unsatisfiable"),
        ({"structured_outputs": {"regex": "[0-9]{9}"}, "max_tokens": 3}, "max_tokens=3 is too small"),
        ({"tool_choice": 5}, "tool_choice: Input should be"),
        ({"structured_outputs": {"json": 5}}, "structured_outputs.json: Input should be"),
        ({"tool_choice": "required"}, "no tools"),
        ({"tools": [{"type": "custom", "custom": {"name": "a"}}]}, "not the definition of a function"),
        ({"tools": [{"function": {"name": "a"}}], "tool_choice": {"type": "custom"}}, "not supported"),
        ({"tools": [{"function": {"name": "a"}}], "tool_choice": {"type": "allowed_tools"}}, "needs a 'mode'"),
    ],
)
def test_a_bad_request_gets_a_400_with_the_cause(client, fields, cause, stream):
    with pytest.raises(openai.BadRequestError) as caught:
        client.chat.completions.create(**CHAT, stream=stream, extra_body=fields)
    assert caught.match(cause)
    assert caught.value.type == "invalid_request_error"


def test_nulls_and_labels_are_accepted(client):
    reply = client.chat.completions.create(**CHAT, n=1, stop=None, audio=None, user="ada", metadata={"a": "b"})
    assert reply.choices[0].finish_reason == "stop"


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        *[
            pytest.param(("/v1/completions", body), 400, id=body[:30])
            for body in ("{", "[]", "[" * 5000, r'{"prompt": "\ud800"}', '{"prompt": "a", "top_p": NaN}')
        ],
        (("/v1/completions", '{"prompt": ["a", "b"]}'), 400),
        (("/v1/completions", '{"prompt": [32000]}'), 400),
        (("/v1/completions", '{"prompt": []}'), 400),
        (("/v1/completions", '{"prompt": "a", "echo": true}'), 400),
        (("/v1/completions", '{"prompt": "a", "model": "another"}'), 404),
        (("/v1/models/another",), 404),
        (("/v1/embeddings", "{}"), 404),
        (("/v1/completions",), 405),
        (("/v1/completions", b" " * 70_000), 413),
        (("/v1/completions", [b" " * 10_000] * 7), 413),  # chunked, so with no Content-Length
        (("/v1/completions", '{"prompt": "a"}', "text/plain"), 415),
    ],
)
def test_every_refusal_has_openais_shape(client, request_, status):
    found, body = fetch(client, *request_)
    assert (found, set(body["error"])) == (status, {"message", "type", "param", "code"})


def test_the_limits_hold_for_every_constraint(model, monkeypatch):
    body = {"structured_outputs": {"regex": "Hello"}}
    with serving(model, limits=NO_WORK) as client, pytest.raises(openai.BadRequestError, match="limit on work"):
        client.chat.completions.create(**CHAT, extra_body=body)
    seen = limits_used(monkeypatch)
    with serving(model, reasoning="think", limits=ROOMY) as client:
        assert client.chat.completions.create(**CHAT, extra_body=body).choices[0].message.content == "Hello"
        assert fetch(client, "/v1/completions", json.dumps({"prompt": "Hi", **body}))[0] == 200
    assert seen == {ROOMY}


def test_an_api_key_guards_all_but_health(model):
    with serving(model, api_key="right") as client:
        assert client.chat.completions.create(**CHAT).choices[0].message.content == "Hello there"
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").chat.completions.create(**CHAT)
        assert (fetch(client, "/v1/models")[0], fetch(client, "/health")[0]) == (401, 200)


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_refuses_and_clients_that_leave_stop_their_generation(model, stream):
    entered, released, steps = threading.Event(), threading.Event(), []
    model.before_step = lambda: (steps.append(None), entered.set(), released.wait(60))
    body = json.dumps({**CHAT, "stream": stream})
    with serving(model, max_queue=2) as client:
        with closing(send(client, "/v1/chat/completions", body)), closing(send(client, "/v1/chat/completions", body)):
            assert entered.wait(60)
            wait_for_requests(client, 2)
            with pytest.raises(openai.RateLimitError):
                client.chat.completions.create(**CHAT)
        wait_for_requests(client, 0)
        released.set()
        reply = client.chat.completions.create(**CHAT)
    assert reply.choices[0].message.content == "Hello there"
    # Only the step that was under way was finished.
    assert len(steps) == 1 + reply.usage.completion_tokens


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [(enforcer.ConstraintError("too much work"), 400, "too much work"), (MemoryError(), 500, "MemoryError")],
)
def test_a_failure_in_mid_reply_fails_only_that_request(model, monkeypatch, error, status, cause):
    fill_mask = enforcer.Matcher.fill_mask

    def failing(matcher, row):
        if model.steps == 2:
            raise error
        fill_mask(matcher, row)

    monkeypatch.setattr(enforcer.Matcher, "fill_mask", failing)
    constrained = {**CHAT, "extra_body": {"structured_outputs": {"choice": ["Hello there"]}}}
    with serving(model) as client:
        with pytest.raises(openai.APIStatusError, match=cause) as caught:
            client.chat.completions.create(**constrained)
        assert caught.value.status_code == status
        model.steps = 0
        with pytest.raises(openai.APIError, match=cause):
            list(client.chat.completions.create(**constrained, stream=True))
        assert client.chat.completions.create(**CHAT).choices[0].message.content == "Hello there"
