"""A whole SGLang server with `--grammar-backend enforcer`, and SmolLM2."""

import json
import re
import runpy
import sys

import jsonschema
import pytest
from host_server import scraped
from sglang_serving import post, serving

from doc_blocks import ROOT

MESSAGES = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
# The model wants 36, which only `not` keeps from it.
AGE = {"type": "integer", "minimum": 30, "maximum": 45, "multipleOf": 6, "not": {"const": 36}}
PERSON = {"type": "object", "properties": {"name": {"enum": ["Ada", "Zoë"]}, "age": AGE}, "required": ["name", "age"]}
TOOLS = [{"type": "function", "function": {"name": "save", "strict": True, "parameters": PERSON}}]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    log = tmp_path_factory.mktemp("sglang") / "log"
    with serving(log, "--tool-call-parser=qwen", "--enable-metrics") as client:
        yield client


def chat(client, **options):
    return client.chat.completions.create(model="default", messages=MESSAGES, temperature=0, max_tokens=80, **options)


def test_a_streamed_response_format(client):
    response_format = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
    choices = [chunk.choices[0] for chunk in chat(client, response_format=response_format, stream=True)]
    jsonschema.validate(json.loads("".join(choice.delta.content or "" for choice in choices)), PERSON)
    assert choices[-1].finish_reason == "stop"


def test_a_sampled_batch_of_every_kind_beside_a_free_request(client):
    tag = {"type": "tag", "begin": "<n>", "content": {"type": "json_schema", "json_schema": AGE}, "end": "</n>"}
    cases = [
        ({"regex": "[a-c]{3}-日本[0-9]"}, "[a-c]{3}-日本[0-9]"),
        ({"max_new_tokens": 6, "ignore_eos": True}, "(?s).*"),
        ({"ebnf": 'root ::= "(" ("x" | "y"){2} ")"'}, r"\([xy]{2}\)"),
        ({"ebnf": 'start: "[" /[0-9]/ "]"'}, r"\[[0-9]\]"),
        ({"json_schema": json.dumps(AGE)}, "30|42"),
        ({"json_schema": json.dumps(AGE), "ignore_eos": True}, "30|42"),
        ({"structural_tag": json.dumps({"type": "structural_tag", "format": tag})}, "<n>(30|42)</n>"),
    ]
    sampling = [{"temperature": 1, "max_new_tokens": 30, **fields} for fields, _ in cases]
    for _ in range(2):  # the second time from SGLang's cache
        replies = post(client, {"text": ["Ada is"] * len(cases), "sampling_params": sampling}).json()
        for (fields, pattern), reply in zip(cases, replies, strict=True):
            assert re.fullmatch(pattern, reply["text"])
            assert reply["meta_info"]["finish_reason"]["type"] == ("length" if "max_new_tokens" in fields else "stop")


def test_a_requests_own_stops_do_not_cut_its_output(client):
    (b,) = post(client, "Hi", regex="b").json()["output_ids"][:1]
    for stops in ({"stop": "b"}, {"stop_regex": "[ab]"}, {"stop_token_ids": [b]}):
        for _ in range(2):  # the second time from SGLang's cache
            assert re.fullmatch("a[bc]d", post(client, "a b a b a", regex="a[bc]d", **stops).json()["text"])
    assert post(client, "1 2 3 4", stop="6").json()["text"] == " 5 "


def test_a_required_tool_call(client):
    (choice,) = chat(client, tools=TOOLS, tool_choice="required", parallel_tool_calls=False).choices
    assert choice.message.tool_calls[0].function.name == "save"
    jsonschema.validate(json.loads(choice.message.tool_calls[0].function.arguments), PERSON)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"json_schema": '{"type": "integer", "minimum": 2, "maximum": 1}'}, "unsatisfiable"),
        ({"json_schema": '{"properties": {"a": {"$ref": "#/nowhere"}}}'}, "#/properties/a"),
        ({"json_schema": '{"properties": {"\\ud800": {"type": 7}}}'}, "#/properties"),
        ({"json_schema": "{"}, "JSON"),
        ({"json_schema": "[" * 5000}, "deep|recursion"),
        ({"regex": "(a"}, "regex"),
        ({"ebnf": "root ::= missing"}, "missing"),
        ({"structural_tag": '{"format": {"type": "new"}}'}, "#/format"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_is_a_400_each_time(client, fields, message):
    for _ in range(2):
        response = post(client, "Hi", **fields)
        assert response.status_code == 400
        assert re.search(message, response.text)
    assert post(client, "Hi", regex="ok").json()["text"] == "ok"


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_banned_token_is_a_500_for_that_request_alone(client, temperature):
    response = post(client, "Hi", regex="ok", min_new_tokens=5, temperature=temperature)  # which bans the end token
    assert response.status_code == 500
    assert "the constraint bans token" in response.text
    assert post(client, "Hi", regex="ok").json()["text"] == "ok"


BUDGET = {"custom_params": {"enforcer_budget": 1}}


def test_the_budget_completes_an_output_that_would_be_cut_off(client):
    schema = {"type": "object", "properties": {"essay": {"type": "string", "minLength": 9}}, "required": ["essay"]}
    response_format = {"type": "json_schema", "json_schema": {"name": "essay", "schema": schema}}
    options = {"model": "default", "messages": MESSAGES, "max_tokens": 9, "response_format": response_format}
    assert client.chat.completions.create(temperature=0, **options).choices[0].finish_reason == "length"
    (choice,) = client.chat.completions.create(temperature=0, extra_body=BUDGET, **options).choices
    jsonschema.validate(json.loads(choice.message.content), schema)
    assert choice.finish_reason == "stop"


def test_a_budget_that_cannot_suffice_is_a_400_each_time(client):
    for _ in range(2):
        response = post(client, "Hi", regex="[0-9]{9}", max_new_tokens=3, **BUDGET)
        assert (response.status_code, "max_tokens=3 is too small" in response.text) == (400, True)


def test_our_metrics_are_among_sglangs_own(client):
    before = scraped(client)
    for _ in range(2):  # the second time from SGLang's cache
        assert post(client, "7", regex="7{2,40}", max_new_tokens=3, **BUDGET).json()["text"] == "77"
        assert post(client, "7", regex=r"(7)\1").status_code == 400
    after = scraped(client)
    expected = {
        "enforcer_constraints_total regex": 2,
        "enforcer_compile_seconds_count": 2,
        "enforcer_cache_hits_total": 1,
        "enforcer_refused_total unsupported": 2,
        "enforcer_closed_total budget": 2,
        "enforcer_masks_total": 6,
    }
    assert {name: (after - before)[name] for name in expected} == expected
    assert after["enforcer_mask_seconds_sum"] > 0 and any(name.startswith("sglang:") for name in after)


def test_the_example(client, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["sglang_client.py", str(client.base_url)])
    runpy.run_path(str(ROOT / "examples/sglang_client.py"))
    assert re.fullmatch(r"Person\(name='Ada', age=36\)\n[0-9]{4}-[0-9]{2}\n", capsys.readouterr().out)
