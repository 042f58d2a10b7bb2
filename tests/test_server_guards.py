"""Bad requests, limits, failures and clients that leave."""

import http.client
import json
import signal
import threading
import time
from contextlib import ExitStack, closing
from unittest.mock import Mock

import openai
import pytest

import enforcer
import enforcer_server
from limit_support import NO_WORK, ROOMY, limits_used
from scripted_model import ScriptedModel
from scripted_server import running, serving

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


def send(client, path, body=None, content_type="application/json", headers=None):
    connection = http.client.HTTPConnection(client.base_url.host, client.base_url.port, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, {"Content-Type": content_type, **(headers or {})})
    return connection


def fetch(*args, **options):
    with closing(send(*args, **options)) as connection:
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
        ({"n": 129}, "n: Input should be less than or equal to 128"),
        ({"web_search_options": {}}, "web_search_options is not supported"),
        ({"guided_regex": "a"}, "guided_regex is not supported"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": [""]}, "stop.0"),
        ({"top_logprobs": 1}, "needs logprobs"),
        ({"logit_bias": {"-1": 1}}, "logit_bias takes token ids"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": [IMAGE]}]}, "messages.0.content.0: this is an image, and the model"),
        ({"messages": [{"role": "user", "content": [{"type": "file"}]}]}, "messages.0.content.0.type: Input should"),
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
        ({"tools": [{"type": "web_search"}]}, "not the definition of a function"),
        ({"tools": [{"type": "custom", "custom": {}}]}, "tools.0: a custom tool needs a name"),
        ({"tools": [{"function": {"name": "a"}}], "tool_choice": {"type": "mcp"}}, "not supported"),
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


def test_hints_change_nothing(model):
    hints = {"reasoning_effort": "high", "verbosity": "low", "store": True}
    with serving(model) as client:
        plain = client.chat.completions.create(**CHAT)
        hinted = client.chat.completions.create(**CHAT, **hints, stream_options={"include_obfuscation": True})
    assert (hinted.choices, model.prompts[1]) == (plain.choices, model.prompts[0])


def test_the_servers_seed_is_for_requests_that_have_none(model):
    def sample(client, **options):
        body = {"structured_outputs": {"regex": "[0-9]{12}"}, **options}
        return client.responses.create(model="scripted", input="Hi", extra_body=body).output_text

    with serving(model, seed=1) as client:
        assert sample(client) == sample(client, seed=1) != sample(client, seed=0)


def test_a_served_name_takes_the_place_of_the_models_own(model):
    with serving(model, name="small") as client:
        assert [each.id for each in client.models.list()] == [client.models.retrieve("small").id] == ["small"]
        assert client.chat.completions.create(**{**CHAT, "model": "small"}).model == "small"
        assert client.responses.create(model="small", input="Hi").model == "small"
        with pytest.raises(openai.NotFoundError, match="only 'small'"):
            client.chat.completions.create(**CHAT)


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        *[
            pytest.param(("/v1/completions", body), 400, id=body[:30])
            for body in ("{", "[]", "[" * 5000, r'{"prompt": "\ud800"}', '{"prompt": "a", "top_p": NaN}')
        ],
        (("/v1/completions", '{"prompt": ["a", 7]}'), 400),
        (("/v1/completions", '{"prompt": [32000]}'), 400),
        (("/v1/completions", '{"prompt": []}'), 400),
        (("/v1/completions", '{"prompt": "a", "echo": true}'), 400),
        (("/v1/completions", '{"prompt": "a", "model": "another"}'), 404),
        (("/v1/models/another",), 404),
        (("/v1/classify", '{"input": "a", "labels": ["b", "b"]}'), 400),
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


LOCAL = ["localhost", "LocalHost:80", "127.0.0.1:8000", "127.8.9.1", "[::1]:8000", "[::ffff:127.0.0.1]"]
FOREIGN = [
    *("example.test", "example.test:8000", "localhost.example.test", "127.0.0.1.example.test", "192.0.2.1", "0.0.0.0"),
    *("localhost@example.test", "localhost:80@example.test", "example.test/localhost", "[2001:db8::1]", "[::1", ""),
]


@pytest.mark.parametrize("name", LOCAL + FOREIGN)
def test_with_no_key_only_this_machine_is_answered(client, name):
    for headers in ({"Host": name}, {"Origin": f"http://{name}"}, {"Origin": f"https://{name}"}):
        for request in (("/health",), ("/v1/models",), ("/v1/chat/completions", json.dumps(CHAT))):
            assert fetch(client, *request, headers=headers)[0] == (200 if name in LOCAL else 403)


def test_a_page_that_hides_its_origin_is_refused_and_a_key_lets_any_name_in(client, model):
    status, body = fetch(client, "/v1/models", headers={"Origin": "null"})
    assert (status, body["error"]["code"]) == (403, "foreign_origin")
    headers = {"Host": "example.test", "Origin": "https://example.test", "Authorization": "Bearer right"}
    with serving(model, api_key="right") as keyed:
        assert fetch(keyed, "/v1/models", headers=headers)[0] == 200


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_serve_guards_loopback_by_default(model, monkeypatch, host):
    given = {}
    monkeypatch.setattr("enforcer_models.load", lambda *_, **__: model)
    monkeypatch.setattr("enforcer_server._serve.create_app", lambda _, **options: given.update(options))
    monkeypatch.setattr("enforcer_server._serve.GracefulServer", Mock())
    enforcer_server.serve("scripted", host=host, port=0)
    assert given["local_names"] == {"localhost", host}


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
    fill_mask = enforcer.Matcher.fill_mask_without_budget

    def failing(matcher, row):
        if model.steps == 2:
            raise error
        fill_mask(matcher, row)

    monkeypatch.setattr(enforcer.Matcher, "fill_mask_without_budget", failing)
    constrained = {**CHAT, "extra_body": {"structured_outputs": {"choice": ["Hello there"]}}}
    with serving(model) as client:
        with pytest.raises(openai.APIStatusError, match=cause) as caught:
            client.chat.completions.create(**constrained)
        assert caught.value.status_code == status
        model.steps = 0
        with pytest.raises(openai.APIError, match=cause):
            list(client.chat.completions.create(**constrained, stream=True))
        assert client.chat.completions.create(**CHAT).choices[0].message.content == "Hello there"


ASKING = [
    (path, {**fields, "stream": stream})
    for path, fields in {"/v1/chat/completions": CHAT, "/v1/responses": {"input": "Hi", "temperature": 0}}.items()
    for stream in (False, True)
]


def stopped_in_mid_reply(model, *, grace_period):
    """The status and the body for each of `ASKING`, which are in hand when the server is told to stop."""
    released = threading.Event()
    model.before_step = lambda: released.wait(60)
    with running(model, grace_period=grace_period) as (client, server), ExitStack() as stack:
        stack.callback(released.set)
        sent = [stack.enter_context(closing(send(client, path, json.dumps(body)))) for path, body in ASKING]
        wait_for_requests(client, len(sent))
        streams = [connection.getresponse() for connection in sent[1::2]]
        server.handle_exit(signal.SIGTERM, None)
        while server.servers[0].is_serving():
            time.sleep(0.01)
        if grace_period:
            released.set()
        responses = [sent[0].getresponse(), streams[0], sent[2].getresponse(), streams[1]]
        return [(response.status, response.read().decode()) for response in responses]


def events_in(stream):
    return [json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: {")]


def test_requests_that_outlast_the_grace_period_get_an_error(model):
    statuses, (chat, chunks, response, events) = zip(*stopped_in_mid_reply(model, grace_period=0), strict=True)
    assert statuses == (503, 200, 503, 200)
    error = {"message": "the server is shutting down", "type": "server_error", "param": None, "code": "shutting_down"}
    assert json.loads(chat) == json.loads(response) == events_in(chunks)[-1] == {"error": error}
    report, failed = events_in(events)[-2:]
    assert (report["type"], report["error"], failed["response"]["status"]) == ("error", error, "failed")


def test_requests_finish_within_the_grace_period(model):
    for status, body in stopped_in_mid_reply(model, grace_period=60):
        assert (status, " there" in body, "shutting" in body) == (200, True, False)
