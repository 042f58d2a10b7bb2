"""/v1/responses, with every reply and event held against the types of the `openai` package."""

import json

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

import enforcer
from chat_formats import FORMATS
from scripted_model import ScriptedModel
from scripted_server import serving

EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
ASK = {"model": "scripted", "input": "Hi", "temperature": 0}
MINUTES = {"type": "object", "properties": {"minutes": {"type": "integer"}}, "required": ["minutes"]}
WAIT = {"type": "function", "name": "wait", "parameters": MINUTES}
SUMS = {"type": "grammar", "syntax": "lark", "definition": 'start: "1" | "(" start "+" start ")"'}
ADD = {"type": "custom", "name": "add", "format": SUMS}
SAY = {"type": "custom", "name": "say"}


class Person(pydantic.BaseModel):
    name: str
    age: int


@pytest.fixture(scope="module")
def model(mistral_tokenizer):
    return ScriptedModel(mistral_tokenizer)


@pytest.fixture(scope="module")
def client(model):
    with serving(model, reasoning="think") as client:
        yield client


def call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def raw_events(client, **options):
    with client.responses.with_streaming_response.create(**{**ASK, **options}, stream=True) as response:
        blocks = [block.split("\n") for block in response.read().decode().removesuffix("\n\n").split("\n\n")]
    events = [EVENT.validate_json(data.removeprefix("data: "), strict=True) for _, data in blocks]
    assert [name for name, _ in blocks] == [f"event: {event.type}" for event in events]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    return events


def text_of(item):
    return (
        item.content[0].text
        if item.type in ("message", "reasoning")
        else getattr(item, "input", None) or getattr(item, "arguments", "")
    )


def respond(client, **options):
    """The whole reply, once a stream has been seen to build the same, item by item."""
    body = client.responses.with_raw_response.create(**{**ASK, **options}).text
    whole = Response.model_validate_json(body, strict=True)
    created, started, *events, last = raw_events(client, **options)
    assert (created.type, started.type, last.type) == tuple(
        f"response.{s}" for s in ("created", "in_progress", whole.status)
    )
    assert (created.response.output, last.response.usage) == ([], whole.usage)
    unlabelled = [
        [item.model_dump(exclude={"id", "call_id"}) for item in each.output] for each in (whole, last.response)
    ]
    assert unlabelled[0] == unlabelled[1]
    assert [event.output_index for event in events] == sorted(event.output_index for event in events)
    for index, item in enumerate(last.response.output):
        added, *inner, done = (event for event in events if event.output_index == index)
        assert (added.type, added.item.id, done.item) == ("response.output_item.added", item.id, item)
        assert {event.item_id for event in inner} == {item.id}
        if item.type in ("message", "reasoning"):
            opened, *inner, closed = inner
            assert (added.item.content, opened.part.text, closed.part.text) == ([], "", text_of(item))
        *pieces, finished = inner
        assert "".join(piece.delta for piece in pieces) == text_of(item)
        assert text_of(item) in finished.to_dict().values()
    return whole


def test_text_after_reasoning(model, client):
    model.says("<think>Let me see</think>\n\nHello 🦀")
    reply = respond(client, instructions="Be kind.", metadata={"a": "b"}, include=["message.output_text.logprobs"])
    assert [(item.type, text_of(item)) for item in reply.output] == [
        ("reasoning", "Let me see"),
        ("message", "Hello 🦀"),
    ]
    assert b"".join(bytes(entry.bytes) for entry in reply.output[1].content[0].logprobs).decode() == "Hello 🦀"
    assert (reply.status, reply.instructions, reply.metadata) == ("completed", "Be kind.", {"a": "b"})
    assert (reply.usage.output_tokens, reply.usage.output_tokens_details.reasoning_tokens) == (len(model.script) + 1, 3)
    assert model.prompts[-1] == "system: Be kind.\nuser: Hi\nassistant: "


def test_an_empty_answer_is_a_message(model, client):
    model.says("")
    assert [(item.type, text_of(item)) for item in respond(client).output] == [("message", "")]


def test_parse_gives_an_instance(model, client):
    model.says('{"name": "Ada", "age": 36}')
    assert client.responses.parse(**ASK, text_format=Person).output_parsed == Person(name="Ada", age=36)
    with client.responses.stream(**ASK, text_format=Person) as stream:
        assert stream.get_final_response().output_parsed == Person(name="Ada", age=36)


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        ({"type": "json_schema", "name": "a", "schema": MINUTES}, ["minutes"]),
        ({"type": "json_schema"}, ["a"]),
        ({"type": "json_object"}, ["a"]),
    ],
)
def test_a_reply_that_the_budget_closed_is_incomplete_and_valid(model, client, form, keys):
    model.says(f'{{"{keys[0]}": 123456789012345}}')
    reply = respond(client, text={"format": form, "verbosity": "low"}, max_output_tokens=12)
    assert (reply.status, reply.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert list(json.loads(reply.output_text)) == keys


def test_calls_and_their_results_make_the_prompt_that_a_chat_would(model, client):
    calls = [call("wait", '{"minutes": 5}'), call("say", json.dumps({"input": 'a "b"\n🦀'}))]
    model.says("<think>Hmm</think>One moment." + "\n".join(calls))
    output = respond(client, tools=[WAIT, SAY]).output
    assert [item.type for item in output] == ["reasoning", "message", "function_call", "custom_tool_call"]
    assert list(map(text_of, output)) == ["Hmm", "One moment.", '{"minutes": 5}', 'a "b"\n🦀']

    results = [
        {"type": "function_call_output", "call_id": output[2].call_id, "output": "Waited"},
        {
            "type": "custom_tool_call_output",
            "call_id": output[3].call_id,
            "output": [{"type": "input_text", "text": "Said"}],
        },
    ]
    past = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "Hi"}, *output, *results]
    made = [
        {"id": output[2].call_id, "function": {"name": "wait", "arguments": {"minutes": 5}}},
        {"id": output[3].call_id, "function": {"name": "say", "arguments": {"input": 'a "b"\n🦀'}}},
    ]
    turn = {"role": "assistant", "reasoning_content": "Hmm", "content": "One moment.", "tool_calls": made}
    chat = [{"role": "system", "content": "Be kind."}, *past[:2], turn]
    chat += [
        {"role": "tool", "tool_call_id": each["id"], "content": text}
        for each, text in zip(made, ["Waited", "Said"], strict=True)
    ]
    showing_all = ScriptedModel(model.tokenizer, template="{{ messages | tojson }}{{ tools | tojson }}")
    with serving(showing_all, tool_style="hermes") as other:
        other.responses.create(model="scripted", instructions="Be kind.", input=past, tools=[WAIT], max_output_tokens=1)
        tools = [{"type": "function", "function": {"name": "wait", "parameters": MINUTES}}]
        other.chat.completions.create(model="scripted", messages=chat, tools=tools, max_tokens=1)
    assert showing_all.prompts[0] == showing_all.prompts[1]
    assert "Hmm" in showing_all.prompts[0]


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "custom", "name": "add"},
        {"type": "allowed_tools", "mode": "required", "tools": [{"type": "custom", "name": "add"}]},
    ],
)
def test_a_custom_tools_input_is_held_to_its_grammar(model, choice):
    model.says(call("add", '{"input": "(1+(1+1"}'))
    with serving(model, search=False) as client:
        (item,) = respond(client, tools=[WAIT, ADD], tool_choice=choice, max_output_tokens=60).output
    assert (item.type, item.name, item.input) == ("custom_tool_call", "add", "(1+(1+1))")
    assert json.dumps(SUMS["definition"])[1:-1] in model.prompts[-1]


GROUPS = [
    {"type": "namespace", "name": "oven", "description": "In the kitchen.", "tools": [WAIT, SAY]},
    {"type": "namespace", "name": "bus", "description": "", "tools": [WAIT]},
]


def test_a_call_names_its_namespace_and_is_shown_again_under_it(model, client):
    said = [call(name, '{"minutes": 5}') for name in ("bus.wait", "wait")] + [call("oven.say", '{"input": "Done"}')]
    model.says("\n".join(said))
    output = respond(client, tools=[*GROUPS, WAIT]).output
    assert [(item.namespace, item.name, text_of(item)) for item in output] == [
        ("bus", "wait", '{"minutes": 5}'),
        (None, "wait", '{"minutes": 5}'),
        ("oven", "say", "Done"),
    ]
    assert model.prompts[-1].count("In the kitchen.") == 1
    client.responses.create(**{**ASK, "input": [{"role": "user", "content": "Hi"}, *output]}, max_output_tokens=1)
    assert all(each in model.prompts[-1] for each in said)


@pytest.mark.parametrize(
    ("choice", "found"),
    [
        ({"type": "custom", "name": "say"}, ("oven", "say")),
        ({"type": "function", "name": "bus.wait"}, ("bus", "wait")),
        ({"type": "allowed_tools", "mode": "required", "tools": [{**WAIT, "namespace": "bus"}]}, ("bus", "wait")),
    ],
)
def test_a_tool_in_a_namespace_can_be_chosen(model, client, choice, found):
    model.says("")
    reply = client.responses.create(
        **ASK, tools=GROUPS, tool_choice=choice, reasoning={"effort": "none"}, max_output_tokens=60
    )
    assert (reply.output[0].namespace, reply.output[0].name) == found


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tools": GROUPS, "tool_choice": {"type": "function", "name": "wait"}}, "may be 'oven.wait' or 'bus.wait'"),
        ({"tools": [{"type": "namespace", "name": "a"}]}, "tools.0: a namespace needs"),
        ({"tools": [WAIT, {**GROUPS[0], "tools": [WAIT, GROUPS[1]]}]}, "tools.1.tools.1: a namespace holds"),
        ({"tools": [*GROUPS, {**WAIT, "name": "bus.wait"}]}, "bus.wait"),
    ],
)
def test_a_wrong_namespace_is_refused(client, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.responses.create(**ASK, **options)


def test_a_function_beside_a_grammar_and_a_format(model, client):
    options = {"tools": [WAIT, ADD], "text": {"format": {"type": "json_object"}}}
    for said, found in [(call("wait", '{"minutes": 5}'), "function_call"), ('{"minutes": 5}', "message")]:
        model.says(said)
        assert [(item.type, text_of(item)) for item in respond(client, **options).output] == [(found, '{"minutes": 5}')]


def test_arguments_in_a_notation_are_streamed_as_json(mistral_tokenizer):
    model = ScriptedModel(mistral_tokenizer, template=FORMATS["parameters on lines"].template)
    model.says('<act>\n<do=note>\n<with=text>\nOne "two" three\n</with>\n</do>\n</act>')
    tools = [{"type": "function", "name": "note", "parameters": {"properties": {"text": {"type": "string"}}}}]
    with serving(model) as client:
        assert json.loads(respond(client, tools=tools).output[0].arguments) == {"text": 'One "two" three'}
        pieces = [event.delta for event in raw_events(client, tools=tools) if event.type.endswith("arguments.delta")]
    assert {"One", "two", " three"} <= set(pieces)


@pytest.mark.parametrize(
    ("fields", "param", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": "conv_1"}, "conversation", "stores nothing"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input.0", "stores nothing"),
        ({"input": []}, "input", "missing or empty"),
        ({"input": [5]}, "input.0", "must be an object"),
        ({"input": [{"type": "web_search_call"}]}, "input.0", "'web_search_call' is not supported"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_image"}]}]},
            "input.0.content.0",
            "is given only text",
        ),
        ({"background": True}, "background", "should be False"),
        ({"max_tokens": 5}, "max_tokens", "not supported"),
        ({"tool_choice": "wait"}, "tool_choice", "should be 'auto'"),
        ({"text": {"format": {"schema": {}}}}, "text.format", "must be json_schema"),
        ({"tools": [{"type": "web_search"}]}, "tools.0", "'web_search' is not supported"),
        ({"tools": [{**ADD, "format": {**SUMS, "syntax": "peg"}}]}, "tools.0", "'lark' or 'regex'"),
        ({"tools": [{**ADD, "format": {**SUMS, "definition": "start: sum"}}]}, None, "tool 'add': .*sum"),
    ],
)
def test_a_bad_request_gets_a_400_with_the_cause(client, fields, param, cause):
    with pytest.raises(openai.BadRequestError, match=cause) as caught:
        client.responses.create(**ASK, extra_body=fields)
    assert caught.value.param == param


def test_hints_are_accepted(model, client):
    model.says("Hello")
    hints = {"reasoning": {"effort": "low"}, "store": True, "truncation": "auto", "previous_response_id": None}
    assert respond(client, include=["reasoning.encrypted_content"], **hints).output_text == "Hello"


def test_a_failure_in_mid_reply_is_the_last_events(model, client, monkeypatch):
    def fail():
        raise enforcer.ConstraintError("too much work")

    monkeypatch.setattr(model, "before_step", fail)
    *_, error, failed = raw_events(client)
    assert (error.type, error.message, failed.response.error.message) == ("error", "too much work", "too much work")
    with pytest.raises(openai.APIError, match="too much work"):
        list(client.responses.create(**ASK, stream=True))
