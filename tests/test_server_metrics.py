"""What an operator sees of the server: its metrics, and its line for each request."""

import json
import logging
import re
import threading
from contextlib import closing

import openai
import pytest

from scripted_model import ScriptedModel
from scripted_server import metrics_of, serving
from test_server_guards import CHAT, fetch, send, wait_for_requests

ROUTE = "/v1/chat/completions"


@pytest.fixture
def model(mistral_tokenizer):
    model = ScriptedModel(mistral_tokenizer)
    model.says("Hello there")
    return model


@pytest.fixture
def lines(caplog):
    """Gives the lines so far, less their times and those of /health."""
    caplog.set_level(logging.INFO, "uvicorn")

    def lines():
        found = [each.getMessage() for each in caplog.records if each.name in ("uvicorn.requests", "uvicorn.access")]
        return [re.sub(r" seconds=\d+\.\d+", "", line) for line in found if "/health" not in line]

    return lines


def ask(client, constraint, **options):
    return client.chat.completions.create(**CHAT, extra_body={"structured_outputs": constraint}, **options)


def test_constraints_requests_and_tokens_are_counted(model):
    with serving(model) as client:
        usages = [ask(client, {"regex": "Hello( there)?"}).usage for _ in range(2)]
        usages.append(ask(client, {"choice": ["Hello there", "Hello"]}, max_tokens=2).usage)
        with pytest.raises(openai.BadRequestError):
            ask(client, {"json": {"type": "integer", "minimum": 2, "maximum": 1}})
        found = metrics_of(client)
    written = sum(usage.completion_tokens for usage in usages)
    expected = {
        "constraints_total regex": 2,
        "constraints_total choice": 1,
        "cache_hits_total": 1,
        "compile_seconds_count": 3,
        "refused_total unsatisfiable": 1,
        "closed_total budget": 1,
        "mask_seconds_count": written,
        f"requests_total {ROUTE} 200": 3,
        f"requests_total {ROUTE} 400": 1,
        f"request_seconds_count {ROUTE}": 4,
        "tokens_total prompt": sum(usage.prompt_tokens for usage in usages),
        "tokens_total completion": written,
        "requests_in_hand": 0,
    }
    assert {name: found[f"enforcer_{name}"] for name in expected} == expected


def test_each_draft_token_that_is_kept_saves_a_pass(model):
    model.says(text := "The llama walked along the river")
    with serving(model, draft=True) as client:
        usage = ask(client, {"choice": [text, "The llama walked along the road"]}).usage
        found = metrics_of(client)
    assert found["enforcer_draft_tokens_total"] == model.tokens_read - model.steps
    assert found["enforcer_draft_tokens_kept_total"] == usage.completion_tokens - model.steps > 0


def test_outputs_that_the_guard_closes_are_counted(model):
    model.says('"' + "again and " * 200)
    with serving(model, end_loops=True) as client:
        ask(client, {"json": {"type": "string"}})
        assert metrics_of(client)["enforcer_closed_total loop"] == 1


def test_the_key_guards_the_metrics(model):
    with serving(model, api_key="right") as client:
        assert fetch(client, "/metrics")[0] == 401
        assert metrics_of(client)["enforcer_requests_total /metrics 401"] == 1


def test_a_request_gets_one_line_with_none_of_its_text(model, lines):
    with serving(model) as client:
        usage = client.chat.completions.create(**CHAT, extra_query={"secret": 1}).usage
        list(client.chat.completions.create(**CHAT, stream=True))
        fetch(client, ROUTE, json.dumps({**CHAT, "secret": 1}))
        fetch(client, "/v1/models/secret")
        fetch(client, "/secret")
    assert lines() == [
        *[f"method=POST route={ROUTE} status=200 prompt_tokens={usage.prompt_tokens} completion_tokens=3 finish=stop"]
        * 2,
        f"method=POST route={ROUTE} status=400 error=unsupported_parameter",
        "method=GET route=/v1/models/{name} status=404 error=model_not_found",
        "method=GET route=other status=404",
    ]


def test_a_stream_that_fails_or_is_left_is_no_success(model, lines):
    body, released = json.dumps({**CHAT, "stream": True}), threading.Event()
    with serving(model) as client:
        model.before_step = lambda: 1 / 0
        with pytest.raises(openai.APIError):
            list(client.chat.completions.create(**CHAT, stream=True))
        model.before_step = lambda: released.wait(60)
        with closing(send(client, ROUTE, body)):
            wait_for_requests(client, 1)
        wait_for_requests(client, 0)
        released.set()
    assert lines() == [f"method=POST route={ROUTE} status={status}" for status in (500, 499)]
