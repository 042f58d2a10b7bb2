"""A whole vLLM server that runs agents: a tool parser, a reasoning parser, and the budget for all requests."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from host_server import scraped
from vllm_serving import serving
from vllm_support import MODEL, PERSON, check_json, save_agent_tokenizer, tool

import real_tokenizers

DAYS = {"type": "object", "properties": {"days": {"enum": [1, 2]}}, "required": ["days"]}
SCHEMAS = {"add_person": PERSON, "wait": DAYS}
NAMED = {"type": "function", "function": {"name": "add_person"}}
END, ANGLE = 2, 44  # the end token, and the `<` that spells a marker as text
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vllm")


@pytest.fixture(scope="module")
def client(folder):
    options = {
        "tokenizer": save_agent_tokenizer(folder),
        "tool_call_parser": "hermes",
        "reasoning_parser": "qwen3",
        "default_chat_template_kwargs": json.dumps({"enable_thinking": False}),
    }
    variables = {"ENFORCER_VLLM_BUDGET": "1"}
    with serving(folder / "server.log", "--enable-auto-tool-choice", variables=variables, **options) as client:
        yield client
    assert "byte-enforcer does not" not in (folder / "server.log").read_text(), "a request was handed on"


@pytest.fixture(scope="module")
def eager(client, folder):
    """This model knows no tools, so a bias stands in for its wish to call one."""
    return {real_tokenizers.from_hub(folder).convert_tokens_to_ids("<tool_call>"): 100}


def tools(*, strict):
    return [tool(name, schema, strict=strict) for name, schema in SCHEMAS.items()]


def ask(client, *, stream=False, **options):
    """The reply's text, its calls as names and arguments, and why it ended."""
    options = {"messages": [{"role": "user", "content": "Count to ten."}], "max_tokens": 60, **options}
    reply = client.chat.completions.create(model=MODEL, temperature=0, stream=stream, **options)
    choices = [chunk.choices[0] for chunk in reply] if stream else reply.choices
    text, calls = "", {}
    for message in (choice.delta if stream else choice.message for choice in choices):
        text += message.content or ""
        for index, call in enumerate(message.tool_calls or ()):
            name, arguments = calls.get(key := call.index if stream else index, ("", ""))
            calls[key] = (name + (call.function.name or ""), arguments + (call.function.arguments or ""))
    return text, list(calls.values()), choices[-1].finish_reason


def check_calls(calls):
    assert calls
    for name, arguments in calls:
        check_json(arguments, SCHEMAS[name])


@streamed_or_not
@pytest.mark.parametrize("choice", ["auto", "required", NAMED], ids=["auto", "required", "named"])
def test_strict_tools(client, eager, choice, stream):
    _, calls, reason = ask(client, tools=tools(strict=True), tool_choice=choice, logit_bias=eager, stream=stream)
    check_calls(calls)
    assert reason in ("tool_calls", "stop")
    assert choice != NAMED or [name for name, _ in calls] == ["add_person"]


@streamed_or_not
@pytest.mark.parametrize("choice", ["auto", "required", NAMED], ids=["auto", "required", "named"])
def test_one_call_of_a_tool_that_is_not_strict(client, eager, choice, stream):
    options = {"tool_choice": choice, "parallel_tool_calls": False, "logit_bias": eager}
    _, [(name, arguments)], _ = ask(client, tools=tools(strict=False), stream=stream, **options)
    assert name in SCHEMAS
    json.loads(arguments)


@streamed_or_not
@pytest.mark.parametrize("strict", [False, True])
def test_a_model_that_calls_nothing_chats_as_without_tools_and_stops_where_told(client, strict, stream):
    whole, _, _ = ask(client, max_tokens=12)
    stop = whole.split()[3]
    reply = ask(client, tools=tools(strict=strict), tool_choice="auto", stop=[stop], stream=stream)
    assert (reply[0].strip(), *reply[1:]) == (whole.partition(stop)[0].strip(), [], "stop")


def test_calls_and_plain_chats_share_a_batch(client, eager):
    alone = ask(client, max_tokens=20)
    with ThreadPoolExecutor(5) as pool:
        options = {"tools": tools(strict=True), "logit_bias": eager}
        callers = [pool.submit(ask, client, tool_choice=choice, **options) for choice in ("auto", "required", NAMED)]
        plain = [pool.submit(ask, client, max_tokens=20, stream=stream) for stream in (False, True)]
    for reply in callers:
        check_calls(reply.result()[1])
    assert [reply.result() for reply in plain] == [alone, alone]


@streamed_or_not
def test_tools_beside_a_response_format_give_valid_calls_or_a_valid_answer(client, eager, stream):
    response_format = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
    options = {"tools": tools(strict=False), "response_format": response_format, "stream": stream}
    check_calls(ask(client, logit_bias=eager, **options)[1])
    text, calls, _ = ask(client, logit_bias=dict.fromkeys([*eager, ANGLE], -100), **options)
    check_json(text, PERSON)
    assert not calls


def test_our_metrics_are_among_vllms_own(client):
    before, tokens = scraped(client), 0
    for _ in range(2):
        body = {"structured_outputs": {"regex": "7{1,40}"}}
        options = {"max_tokens": 3, "logit_bias": {END: -100}, "extra_body": body}
        tokens += client.completions.create(model=MODEL, prompt="7", **options).usage.completion_tokens
    with pytest.raises(openai.BadRequestError):
        ask(client, extra_body={"structured_outputs": {"json": {"const": 1, "type": "null"}}})
    after = scraped(client)
    expected = {
        "enforcer_constraints_total regex": 2,
        "enforcer_compile_seconds_count": 2,
        "enforcer_cache_hits_total": 1,
        "enforcer_refused_total unsatisfiable": 1,
        "enforcer_closed_total budget": 2,
        "enforcer_masks_total": tokens,
    }
    assert {name: (after - before)[name] for name in expected} == expected
    assert after["enforcer_mask_seconds_sum"] > 0 and any(name.startswith("vllm:") for name in after)


def test_a_stop_string_does_not_cut_a_forced_call(client):
    check_calls(ask(client, tools=tools(strict=True), tool_choice=NAMED, stop=['"'])[1])


def test_a_call_through_the_responses_api(client):
    flat = [{"type": "function", **tools(strict=True)[0]["function"]}]
    reply = client.responses.create(
        model=MODEL, input="Add Ada.", tools=flat, tool_choice="required", max_output_tokens=60, temperature=0
    )
    check_calls([(item.name, item.arguments) for item in reply.output if item.type == "function_call"])


def test_an_unsatisfiable_tool_is_a_400(client):
    impossible = {"type": "object", "required": ["a"], "properties": {"a": False}}
    with pytest.raises(openai.BadRequestError, match="unsatisfiable"):
        ask(client, tools=[tool("add_person", impossible, strict=True)], tool_choice=NAMED)


@streamed_or_not
def test_the_budget_closes_reasoning_that_would_never_end(client, stream):
    response_format = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
    text, _, reason = ask(client, response_format=response_format, max_tokens=30, extra_body=THINKING, stream=stream)
    check_json(text, PERSON)
    assert reason == "stop"
    check_calls(ask(client, tools=tools(strict=True), tool_choice="required", extra_body=THINKING, stream=stream)[1])


def test_a_request_may_turn_the_budget_off(client):
    body = {"structured_outputs": {"regex": "1"}, "vllm_xargs": {"enforcer_budget": 0}}
    assert ask(client, max_tokens=4, extra_body={**body, **THINKING})[::2] == ("", "length")
