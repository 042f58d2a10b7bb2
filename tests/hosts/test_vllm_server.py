"""A whole vLLM server, with the plugin and the processor, driven by the official client."""

import json
import re
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from vllm_serving import serving
from vllm_support import ESSAY, GBNF, LARK, LLGUIDANCE, MODEL, PERSON, PROCESSOR, check_brackets, check_json

BUDGET = {"enforcer_budget": 1}
BAD_TAG = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": {"type": "null", "not": 7}}}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("vllm") / "server.log", logits_processors=PROCESSOR) as client:
        yield client


def chat(client, prompt="Describe a person.", *, body=None, **options):
    options = {"max_tokens": 80, "temperature": 0, **options}
    messages = [{"role": "user", "content": prompt}]
    return client.chat.completions.create(model=MODEL, messages=messages, extra_body=body, **options)


def text_of(reply):
    (choice,) = reply.choices
    assert choice.finish_reason == "stop"
    return choice.message.content


def by_plugin(kind, value, **arguments):
    return {"structured_outputs": {kind: value}, "vllm_xargs": arguments}


def by_processor(kind, value, **arguments):
    return {"vllm_xargs": {f"enforcer_{kind}": json.dumps(value) if isinstance(value, dict) else value, **arguments}}


both_ways = pytest.mark.parametrize("way", [by_plugin, by_processor])


def preemptions(client):
    with urllib.request.urlopen(str(client.base_url.join("/metrics"))) as page:
        return float(re.search(r"^vllm:num_preemptions_total\S* (\S+)", page.read().decode(), re.MULTILINE)[1])


@both_ways
def test_beam_search_refuses_a_constraint_that_it_would_ignore(client, way):
    body = {"use_beam_search": True, **way("choice", ["yes", "no"])}
    with pytest.raises(openai.BadRequestError, match="use_beam_search cannot"):
        chat(client, body=body)
    with pytest.raises(openai.BadRequestError, match="use_beam_search cannot"):
        client.post("/completions", body={"model": MODEL, "prompt": "Hi", **body}, cast_to=object)
    assert chat(client, body={"use_beam_search": True}, max_tokens=2).choices[0].message.content


def test_response_format_streamed_and_not(client):
    response_format = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
    text = text_of(chat(client, response_format=response_format))
    check_json(text, PERSON)
    chunks = chat(client, response_format=response_format, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text


def test_the_example_with_the_clients_own_parser(client):
    example = Path(__file__).parents[2] / "examples" / "vllm_client.py"
    output = subprocess.check_output([sys.executable, example, str(client.base_url)], text=True)
    assert output.startswith("Landing(day=datetime.date(")


def test_json_object(client):
    reply = chat(client, response_format={"type": "json_object"}, max_tokens=16, body={"vllm_xargs": BUDGET})
    assert isinstance(json.loads(text_of(reply)), dict)


@both_ways
def test_each_kind_of_constraint(client, way):
    check_json(text_of(chat(client, body=way("json", PERSON))), PERSON)
    assert re.fullmatch(r"(?!1)[0-9]{3}-é😀", text_of(chat(client, body=way("regex", r"(?!1)[0-9]{3}-é😀"))))
    assert text_of(chat(client, body=way("choice", [" oui", "非"]))) in (" oui", "非")


@both_ways
@pytest.mark.parametrize("grammar", [GBNF, LARK])
def test_grammars(client, way, grammar):
    check_brackets(text_of(chat(client, max_tokens=12, body=way("grammar", grammar, **BUDGET))))


@both_ways
def test_several_choices(client, way):
    reply = chat(client, n=3, temperature=1.2, seed=1, body=way("regex", "[a-z]{9}[0-9]"))
    texts = {choice.message.content for choice in reply.choices}
    assert len(texts) == 3 and all(re.fullmatch("[a-z]{9}[0-9]", text) for text in texts)


@both_ways
def test_the_budget_is_opt_in(client, way):
    pattern = r"([a-z]{1,3} ){3}[a-z ]*é{2}\."
    assert chat(client, max_tokens=3, body=way("regex", pattern)).choices[0].finish_reason == "length"
    check_json(text_of(chat(client, "Write a long essay.", max_tokens=24, body=way("json", ESSAY, **BUDGET))), ESSAY)


def test_a_mixed_batch_survives_preemption(client):
    free = {"prompt": "Count from one to fifty.", "max_tokens": 30}
    alone, before = chat(client, **free).choices[0].message.content, preemptions(client)
    patterns = {f"([a-z]{digit}){{35}}": way for digit, way in enumerate([by_plugin, by_processor] * 2)}
    with ThreadPoolExecutor(6) as pool:
        constrained = {
            pattern: pool.submit(chat, client, f"{pattern}?", body=way("regex", pattern))
            for pattern, way in patterns.items()
        }
        others = [pool.submit(chat, client, **free) for _ in range(2)]
    for pattern, reply in constrained.items():
        assert re.fullmatch(pattern, text_of(reply.result()))
    assert [reply.result().choices[0].message.content for reply in others] == [alone, alone]
    assert preemptions(client) > before


@both_ways
@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("json", {"type": "integer", "minimum": 2, "maximum": 1}, "unsatisfiable"),
        ("json", {"properties": {"a": {"type": "text"}}}, "/properties/a"),
        ("json", "{", "JSON"),
        ("json", "[" * 100_000, "deep|nest"),
        ("regex", r"(a)\1", "ackreference"),
        ("choice", [], "unsatisfiable"),
        ("grammar", "root ::= missing", "missing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_constraint_is_a_400(client, way, kind, value, message):
    with pytest.raises(openai.BadRequestError, match=message):
        chat(client, body=way(kind, value))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (by_plugin("structural_tag", json.dumps(BAD_TAG)), "#/format/json_schema/not"),
        (by_plugin("json_object", False), "no constraint|must be True"),
        (by_plugin("regex", "(a1){99}", **BUDGET), "needs 199 tokens"),
        (by_plugin("regex", "a", enforcer_budget="yes"), "enforcer_budget"),
        (by_plugin("regex", "a", enforcer_regex="a"), "structured_outputs cannot"),
        ({**by_plugin("regex", "a"), "ignore_eos": True}, "ignore_eos"),
        ({**by_processor("regex", "a"), "stop": ["a"]}, "stop cannot"),
        (by_processor("regexp", "a"), "enforcer_regexp"),
        (by_processor("regex", 7), "text pattern"),
    ],
)
def test_what_cannot_be_served_is_a_400(client, body, message):
    with pytest.raises(openai.BadRequestError, match=message):
        chat(client, body=body)


def test_a_streamed_request_gets_the_refusal_too(client):
    with pytest.raises(openai.APIError, match="unsatisfiable"):
        list(chat(client, stream=True, body=by_plugin("json", {"not": {}})))


def test_whitespace_options(client):
    schema = {"const": {"a": [True, None]}}
    compact = {"structured_outputs": {"json": schema, "disable_any_whitespace": True}}
    spaced = {"structured_outputs": {"json": schema, "whitespace_pattern": " ?"}}
    assert text_of(chat(client, body=compact)) == '{"a":[true,null]}'
    assert text_of(chat(client, body=spaced)) == '{"a": [true, null]}'


def test_a_structural_tag_in_the_older_form(client):
    call = {"begin": "<f>", "schema": PERSON, "end": "</f>"}
    response_format = {"type": "structural_tag", "structures": [call], "triggers": ["<f"]}
    options = {"max_tokens": 40, "extra_body": {"response_format": response_format, "vllm_xargs": BUDGET}}
    prompt = '<f>{"name": "Ada", "age": 42}</f>\n' * 3
    text = client.completions.create(model=MODEL, prompt=prompt, temperature=0, **options).choices[0].text
    calls = re.findall("<f>(.*?)</f>", text, re.DOTALL)
    assert len(calls) == text.count("<f") > 0
    for arguments in calls:
        check_json(arguments, PERSON)


def test_vllms_own_back_ends_serve_what_we_do_not_in_one_batch_with_ours(client):
    xgrammar = {"structured_outputs": {"json": {"enum": ["a b"]}, "whitespace_pattern": "\t+"}}
    with ThreadPoolExecutor(3) as pool:
        bodies = (xgrammar, by_plugin("grammar", LLGUIDANCE), by_plugin("json", PERSON))
        first, second, ours = pool.map(lambda body: text_of(chat(client, body=body)), bodies)
    assert (first, second) == ('"a b"', "77")
    check_json(ours, PERSON)


def test_stop_strings_do_not_cut_the_output(client):
    assert text_of(chat(client, stop=[","], body=by_plugin("choice", ["a,b"]))) == "a,b"


def test_an_integer_too_large_for_the_engines_wire_format(client):
    assert json.loads(text_of(chat(client, body=by_plugin("json", {"const": 10**20})))) == 10**20


@both_ways
def test_min_tokens_gives_way_to_a_finished_output(client, way):
    assert text_of(chat(client, body={**way("choice", ["a"]), "min_tokens": 5})) == "a"


def test_a_failure_in_mid_output_ends_that_request_alone(client, smol_tokenizer):
    # The pattern needs a token that would stop the request.
    fault = {"stop_token_ids": smol_tokenizer.encode("7")}
    with ThreadPoolExecutor(3) as pool:
        healthy = pool.submit(chat, client, body=by_plugin("json", PERSON))
        plugin = pool.submit(chat, client, body={**by_plugin("regex", "127"), **fault})
        processor = pool.submit(chat, client, max_tokens=6, body={**by_processor("regex", "127"), **fault})
    assert isinstance(plugin.exception(), openai.InternalServerError)
    (choice,) = processor.result().choices
    assert (choice.message.content, choice.finish_reason) == ("12", "length")
    check_json(text_of(healthy.result()), PERSON)


def test_a_token_forced_from_outside_is_not_passed_off_as_valid(client, smol_tokenizer):
    only = {"allowed_token_ids": smol_tokenizer.encode("7")}
    with pytest.raises(openai.InternalServerError):
        chat(client, body={**by_plugin("choice", ["a"]), **only})
    assert text_of(chat(client, body={**by_processor("choice", ["a"]), **only})) == "a"
