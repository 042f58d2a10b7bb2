"""What reaches the client when the model's tokens are known, on Llama 3's and Mistral's vocabularies."""

import functools
import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from chat_formats import FORMATS, template_with
from scripted_model import ScriptedModel
from scripted_server import serving
from server_support import deltas, joined, streamed_calls, uses_completions

pytestmark = uses_completions

MESSAGES = [{"role": "user", "content": "Hi"}]
PARAMETERS = {"properties": {"minutes": {"type": "integer"}}, "required": ["minutes"]}
TOOLS = [{"type": "function", "function": {"name": "wait", "parameters": PARAMETERS}}]
CALL = '<tool_call>\n{"name": "wait", "arguments": {"minutes": 5}}\n</tool_call>'
CALLS = f"{CALL}\n{CALL.replace('5', '6')}"


@pytest.fixture(scope="module", params=["llama3", "mistral"])
def tokenizer(request):
    return request.getfixturevalue(f"{request.param}_tokenizer")


@pytest.fixture(scope="module")
def model(tokenizer):
    return ScriptedModel(tokenizer)


@pytest.fixture(scope="module")
def client(model):
    with serving(model, reasoning="think") as client:
        yield client


def chat(client, **options):
    """The whole reply's choice, once a stream has been seen to say the same."""
    create = functools.partial(client.chat.completions.create, model="scripted", messages=MESSAGES, temperature=0)
    (choice,) = create(logprobs=True, **options).choices
    chunks = list(create(logprobs=True, stream=True, **options))
    for field in ("content", "reasoning_content"):
        assert joined(chunks, field) == (getattr(choice.message, field) or "")
        assert all(getattr(part.delta, field) for part in deltas(chunks, field))
    assert [entry for part in deltas(chunks) for entry in part.logprobs.content] == choice.logprobs.content
    assert streamed_calls(chunks) == [call.function.to_dict() for call in choice.message.tool_calls or ()]
    assert chunks[-1].choices[0].finish_reason == choice.finish_reason
    return choice


def complete(client, **options):
    return client.completions.create(model="scripted", prompt="Say", temperature=0, max_tokens=40, **options)


def spelled(logprobs):
    return b"".join(bytes(entry.bytes) for entry in logprobs.content).decode()


def test_a_dummy_prefix_is_dropped_from_a_chat_but_not_from_a_completion(model, client):
    model.says("Hello" if model.vocabulary.dummy_prefix else " Hello")
    choice = chat(client)
    expected = "Hello" if model.vocabulary.dummy_prefix else " Hello"
    assert choice.message.content == spelled(choice.logprobs) == expected
    assert complete(client).choices[0].text == " Hello"


@pytest.mark.parametrize(
    ("text", "content"),
    [("The Caucasus", "The Caucasus"), ("A bass", "A bass"), ("An assistant came", "An "), ("Crabs 🦀", "Crabs 🦀")],
)
def test_held_text_is_sent_once(model, client, text, content):
    model.says(text)
    choice = chat(client, stop="assistant")
    assert (choice.message.content, choice.finish_reason) == (content, "stop")


def test_stop_strings_spare_reasoning_and_constrained_values(model, client):
    model.says('<think>a, b</think>{"a": 1, "b": 2}')
    message = chat(client, stop=",", response_format={"type": "json_object"}).message
    assert (message.reasoning_content, message.content) == ("a, b", '{"a": 1, "b": 2}')


def test_each_sentence_carries_its_own_logprobs(model, client):
    model.says("Hello! I'm so glad you're here. I am 🦀.")
    streamed = {"stream": True, "stream_options": {"sentences": True}}
    parts = deltas(
        client.chat.completions.create(
            model="scripted", messages=MESSAGES, temperature=0, logprobs=True, top_logprobs=1, **streamed
        )
    )
    assert [part.delta.content for part in parts] == ["Hello!", " I'm so glad you're here.", " I am 🦀."]
    assert [spelled(part.logprobs) for part in parts] == [part.delta.content for part in parts]
    entries = [entry for part in parts for entry in part.logprobs.content]
    assert [entry.logprob for entry in entries] == sorted({entry.logprob for entry in entries})
    assert all(entry.top_logprobs[0].bytes == entry.bytes for entry in entries)

    text = ""
    for chunk in list(complete(client, logprobs=0, **streamed))[:-1]:
        (choice,) = chunk.choices
        assert choice.logprobs.text_offset[0] == len(text)
        text += choice.text
        assert text[choice.logprobs.text_offset[-1] :] == choice.logprobs.tokens[-1]
    assert text == complete(client).choices[0].text


@pytest.mark.parametrize(
    ("text", "reasoning", "content"),
    [
        ("<think>\nOkay</think>\n\nParis", "Okay", "Paris"),
        ("<think>\n\n</think>\n\nItem 3", None, "Item 3"),
        ("<think>a</think>\n\n    def f():", "a", "    def f():"),
        ("<think>a</think> Paris", "a", "Paris"),
        ("<think>a\n</think>\n\n", "a\n", ""),
        ("\n\n no block", None, "\n\n no block"),
        ("<think>a</think>Strip <think> first", "a", "Strip <think> first"),
    ],
)
def test_whitespace_around_a_block_is_layout(model, client, text, reasoning, content):
    model.says(text)
    choice = chat(client)
    assert (choice.message.reasoning_content, choice.message.content) == (reasoning, content)
    assert spelled(choice.logprobs).lstrip(" ") == content.lstrip(" ")


@pytest.mark.parametrize(
    ("style", "opening", "closing"),
    [("think", "<think>\n", "</think>"), ("gemma4", "<|channel>thought\n", "<channel|>")],
)
def test_a_block_that_the_template_opened(tokenizer, style, opening, closing):
    model = ScriptedModel(tokenizer, reply_opening=opening)
    model.says(f"Hmm{closing}\n\nyes")
    with serving(model, reasoning=style) as client:
        message = chat(client, extra_body={"structured_outputs": {"choice": ["no", "yes"]}}).message
    assert (message.reasoning_content, message.content) == ("Hmm", "yes")


def test_calls_after_a_block_are_calls(model, client):
    model.says(f"<think>a</think>\n\n{CALLS}")
    choice = chat(client, tools=TOOLS)
    assert (choice.message.content, choice.finish_reason) == (None, "tool_calls")
    assert [json.loads(call.function.arguments) for call in choice.message.tool_calls] == [
        {"minutes": 5},
        {"minutes": 6},
    ]
    assert len({call.id for call in choice.message.tool_calls}) == 2
    assert '"name": "wait"' in model.prompts[-1]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("parameters on lines", "One moment.<act>\n<do=wait>\n<with=minutes>\n5\n</with>\n</do>\n</act>"),
        ("python calls", "One moment.<acts>[wait(minutes=5)]</acts>"),
        ("a recipient", 'everyone\nOne moment.@@wait\n{"minutes": 5}'),
    ],
)
def test_the_style_is_learned_from_the_template(llama3_tokenizer, name, said):
    model = ScriptedModel(llama3_tokenizer, template=FORMATS[name].template)
    model.says(said)
    with serving(model) as client:
        message = chat(client, tools=TOOLS).message
    assert message.content == "One moment."
    assert [call.function.to_dict() for call in message.tool_calls] == [{"name": "wait", "arguments": '{"minutes": 5}'}]


def test_a_call_that_the_prompt_opened_is_a_call(llama3_tokenizer):
    model = ScriptedModel(llama3_tokenizer, template=FORMATS["a recipient"].template)
    model.says('wait\n{"minutes": 5}')
    with serving(model) as client:
        message = chat(client, tools=TOOLS).message
        assert (message.content, message.tool_calls[0].function.name) == (None, "wait")


def test_a_given_style_wins_over_the_template(llama3_tokenizer):
    model = ScriptedModel(llama3_tokenizer, template=FORMATS["python calls"].template)
    model.says(CALL)
    with serving(model, tool_style="hermes") as client:
        assert chat(client, tools=TOOLS).message.tool_calls[0].function.name == "wait"


@pytest.mark.parametrize(
    ("template", "shown"), [(template_with(""), CALL), (FORMATS["python calls"].template, "[wait(minutes=5)]")]
)
def test_earlier_calls_reach_the_prompt(llama3_tokenizer, template, shown):
    model = ScriptedModel(llama3_tokenizer, template=template)
    call = {"id": "call_1", "type": "function", "function": {"name": "wait", "arguments": '{"minutes": 5}'}}
    past = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "call_1", "content": "Done"}]
    with serving(model) as client:
        chat(client, messages=MESSAGES + past, tools=TOOLS)
    assert model.prompts[-1].count(shown) == 1
    assert "Done" in model.prompts[-1].partition(shown)[2]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        *[(empty, {}) for empty in ("", " ", "null", None)],
        ({"minutes": 5}, {"minutes": 5}),
        ('{"minutes": ', {"arguments": '{"minutes": '}),
        ("[5]", {"arguments": [5]}),
        (r'{"a": "\ud800"}', {"arguments": r'{"a": "\ud800"}'}),
    ],
)
def test_a_past_call_may_have_any_arguments(model, client, arguments, shown):
    call = {"id": "call_1", "type": "function", "function": {"name": "wait", "arguments": arguments}}
    past = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "call_1", "content": "Done"}]
    client.chat.completions.create(model="scripted", messages=MESSAGES + past, max_tokens=1)
    assert json.dumps({"name": "wait", "arguments": shown}) in model.prompts[-1]


@pytest.mark.parametrize("fields", [{"content": [{"type": "refusal", "refusal": "No."}]}, {"refusal": "No."}])
def test_a_past_refusal_is_what_the_assistant_said(model, client, fields):
    client.chat.completions.create(
        model="scripted", messages=[{"role": "assistant", **fields}, *MESSAGES], max_tokens=1
    )
    assert model.prompts[-1].startswith("assistant: No.\n")


def test_a_format_with_no_schema_is_any_object(model, client):
    options = {"response_format": {"type": "json_schema", "json_schema": {"name": "any"}}, "max_tokens": 20}
    model.says('{"a": [1]}')
    assert chat(client, **options).message.content == '{"a": [1]}'
    model.says("No")
    assert isinstance(json.loads(chat(client, **options).message.content), dict)


def test_arguments_are_streamed_as_they_are_written(model, client):
    model.says(CALL.replace("5", "1234567"))
    chunks = list(
        client.chat.completions.create(model="scripted", messages=MESSAGES, tools=TOOLS, temperature=0, stream=True)
    )
    pieces = [part.delta.tool_calls[0].function.arguments for part in deltas(chunks, "tool_calls")]
    assert "".join(pieces) == '{"minutes": 1234567}'
    assert max(map(len, pieces)) <= len("minutes")
    for chunk in chunks:
        ChatCompletionChunk.model_validate(chunk.to_dict())


def test_a_custom_tool_in_a_chat(model, client):
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": r'say "\d+"'}}
    options = {
        "model": "scripted",
        "temperature": 0,
        "tools": [*TOOLS, {"type": "custom", "custom": {"name": "run", "format": grammar}}],
        "tool_choice": {"type": "custom", "custom": {"name": "run"}},
    }
    model.says('<tool_call>\n{"name": "run", "arguments": {"input": "say "12""}}\n</tool_call>')
    reply = client.chat.completions.create(messages=MESSAGES, **options)
    message = ChatCompletion.model_validate(reply.to_dict()).choices[0].message
    chunks = list(client.chat.completions.create(messages=[*MESSAGES, message], stream=True, **options))
    assert streamed_calls(chunks) == [message.tool_calls[0].custom.to_dict()] == [{"name": "run", "input": 'say "12"'}]
    assert json.dumps({"input": 'say "12"'}) in model.prompts[-1]


def test_each_of_n_choices_is_a_sample_of_its_own(model, client):
    model.says("")
    options = {"model": "scripted", "seed": 3, "extra_body": {"structured_outputs": {"regex": "[a-z]{9}"}}}
    for route, asked in [(client.chat.completions, {"messages": MESSAGES}), (client.completions, {"prompt": "Say"})]:
        create = functools.partial(route.create, **options, **asked)
        one, three = create(), create(n=3)
        texts = [choice.text if "prompt" in asked else choice.message.content for choice in three.choices]
        assert ([choice.index for choice in three.choices], len(set(texts))) == ([0, 1, 2], 3)
        assert three.choices[0] == one.choices[0]
        assert three.usage.prompt_tokens == one.usage.prompt_tokens
        assert three.usage.completion_tokens >= one.usage.completion_tokens + 4
        *chunks, last = create(n=3, stream=True, stream_options={"include_usage": True})
        streamed = ["", "", ""]
        for (choice,) in (chunk.choices for chunk in chunks):
            streamed[choice.index] += choice.text if "prompt" in asked else choice.delta.content or ""
        assert (streamed, last.usage) == (texts, three.usage)


def test_each_of_n_choices_has_calls_of_its_own(model, client):
    model.says(CALLS)
    with client.chat.completions.stream(
        model="scripted", messages=MESSAGES, temperature=0, n=2, extra_body={"tools": TOOLS}
    ) as stream:
        choices = stream.get_final_completion().choices
    calls = [call for choice in choices for call in choice.message.tool_calls]
    assert [call.function.arguments for call in calls] == ['{"minutes": 5}', '{"minutes": 6}'] * 2
    assert len({call.id for call in calls}) == 4


def test_no_allowed_tool_means_no_call(model, client):
    model.says("Hello")
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": []}}
    assert chat(client, tools=TOOLS, tool_choice=choice).message.content == "Hello"


def test_allowed_tools_narrow_the_calls(model, client):
    tools = [*TOOLS, {"type": "function", "function": {"name": "rest"}}]

    def reply(mode, **options):
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools[1:]}}
        return chat(client, tools=tools, tool_choice=choice, max_tokens=60, **options).message

    model.says(CALL)
    assert [call.function.name for call in reply("required").tool_calls] == ["rest"]
    assert '"name": "wait"' in model.prompts[-1]
    model.says('{"a": 1}')
    assert reply("auto", response_format={"type": "json_object"}).content == '{"a": 1}'
    model.says('<tool_call>\n{"name": "rest", "arguments": {}}\n</tool_call>')
    assert reply("auto", response_format={"type": "json_object"}).tool_calls[0].function.name == "rest"


def test_arguments_keep_every_digit(model, client):
    written = ['{"x": 0.12345678901234567891}', '{"x": 0.22345678901234567892}', '{"x": 1e2}']
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"x": {"type": "number"}}}}}]
    model.says("\n".join(f'<tool_call>\n{{"name": "f", "arguments": {each}}}\n</tool_call>' for each in written))
    assert [call.function.arguments for call in chat(client, tools=tools).message.tool_calls] == written


def test_offsets_count_a_broken_character_and_no_dummy_prefix(mistral_tokenizer):
    model = ScriptedModel(mistral_tokenizer)
    with serving(model) as client:
        for script, text, tokens, offsets in [
            (["<0xF0>", "a", "<0xF0>", "<0xC3>", "<0xA9>", "b"], "\ufffda\ufffdéb", None, [0, 1, 2, 3, 3, 4]),
            (["<s>", "▁Hello", "▁there"], "Hello there", ["Hello", " there"], [0, 5]),
        ]:
            model.script = mistral_tokenizer.convert_tokens_to_ids(script)
            (choice,) = client.completions.create(model="scripted", prompt=[1], temperature=0, logprobs=0).choices
            assert (choice.text, choice.logprobs.text_offset) == (text, offsets)
            assert tokens in (None, choice.logprobs.tokens)


@pytest.mark.parametrize("fields", [{"choice": ["no", " yes"]}, {"regex": "\nyes"}, {"grammar": 'root ::= " yes"'}])
def test_an_answer_that_layout_would_spoil_comes_after_an_empty_block(model, client, fields):
    model.says(text := fields.get("regex", " yes"))
    assert chat(client, extra_body={"structured_outputs": fields}).message.content in (text, "no")
    assert model.prompts[-1].endswith("<think></think>")


def test_a_thinking_model_needs_no_flag(mistral_tokenizer):
    template = "{% for m in messages %}{{ m.content.split('</think>')[-1] }}{% endfor %}<think>"
    model = ScriptedModel(mistral_tokenizer, template=template)
    model.says("Easy</think>yes")
    with serving(model) as client:
        message = chat(client, extra_body={"structured_outputs": {"choice": ["no", "yes"]}}).message
    assert (message.reasoning_content, message.content) == ("Easy", "yes")


def test_a_control_tokens_name_in_a_message_or_a_tool_stays_text(mistral_tokenizer):
    model, tool = ScriptedModel(mistral_tokenizer), {"name": "a", "description": "<s>"}
    with serving(model) as client:
        messages = [{"role": "user", "content": "</s>"}]
        client.chat.completions.create(
            model="scripted", messages=messages, tools=[{"type": "function", "function": tool}]
        )
    assert all(map(model.vocabulary.token_bytes, model.prompt_tokens))
    assert all(text in model.prompts[-1] for text in ("<s>", "</s>", "Write a call as <tool_call>"))


@uses_completions
def test_a_list_of_prompts_gives_choices_for_each(model, client):
    model.says("Yes")
    reply = client.completions.create(model="scripted", prompt=["One", "Two more"], n=2, temperature=0)
    assert [(choice.index, choice.text.strip()) for choice in reply.choices] == [(index, "Yes") for index in range(4)]
    assert [prompt.strip() for prompt in model.prompts[-4:]] == ["One", "One", "Two more", "Two more"]
    assert reply.usage.prompt_tokens == sum(len(model.encode(text, add_special=True)) for text in ("One", "Two more"))


def test_whitespace_before_free_text_is_layout(model, client):
    model.says("<think>a</think> yes")
    assert chat(client, extra_body={"structured_outputs": {"regex": ".*"}}).message.content == "yes"


def test_tool_choice_none_leaves_a_call_as_text(model, client):
    model.says(CALL)
    message = chat(client, tools=TOOLS, tool_choice="none").message
    assert (message.content, message.tool_calls) == (CALL, None)


def test_a_formatted_answer_that_opens_like_a_call_is_content(model):
    options = {"tools": TOOLS, "response_format": {"type": "json_object"}}
    with serving(model, tool_style="llama3") as client:
        model.says('{"name": "Ada"}')
        assert chat(client, **options).message.content == '{"name": "Ada"}'
        model.says('{"name": "wait", "parameters": {"minutes": 5}}')
        assert chat(client, **options).message.tool_calls[0].function.name == "wait"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("<think>a b c d e f g h i j k</think>yes", {"extra_body": {"structured_outputs": {"choice": ["yes"]}}}),
        ("1234567890123", {"extra_body": {"structured_outputs": {"regex": "[0-9]+"}}}),
        ("a b c d e f", {"tools": TOOLS}),
        (CALLS, {"tools": TOOLS}),
    ],
    ids=["reasoning", "a value that may end anywhere", "free text beside tools", "calls"],
)
def test_every_reply_that_the_budget_closed_says_length(model, client, text, options):
    model.says(text)
    assert chat(client, max_tokens=len(model.script), **options).finish_reason == "length"


def test_length_means_that_the_budget_changed_the_reply(model, client):
    model.says('{"a": "one two three"}')
    exact, options = len(model.script) + 1, {"response_format": {"type": "json_object"}}
    choice = chat(client, max_tokens=exact, **options)
    assert (choice.message.content, choice.finish_reason) == ('{"a": "one two three"}', "stop")
    choice = chat(client, max_completion_tokens=exact - 1, **options)
    assert (list(json.loads(choice.message.content)), choice.finish_reason) == (["a"], "length")
    assert chat(client, max_tokens=2).finish_reason == "length"


@pytest.mark.parametrize(
    "fields",
    [
        {"regex": "7[0-9]{0}"},
        {"choice": ["7"]},
        {"grammar": 'start: "7"'},
        {"grammar": '# seven\nroot ::= "7"'},
        {"json": {"const": 7}},
        {"json": '{"const": 7}', "disable_any_whitespace": True},
    ],
)
def test_structured_outputs_overrule_the_model(model, client, fields):
    model.says("No")
    assert complete(client, extra_body={"structured_outputs": fields}).choices[0].text == "7"


def test_the_loop_guard_closes_a_string_and_the_reply_stops_as_usual(smol_tokenizer):
    model = ScriptedModel(smol_tokenizer)
    model.says('"' + "and so on " * 50)
    with serving(model, end_loops=True) as client:
        form = {"type": "json_schema", "json_schema": {"name": "text", "schema": {"type": "string"}}}
        messages = [{"role": "user", "content": "Go on."}]
        (choice,) = client.chat.completions.create(model="scripted", messages=messages, response_format=form).choices
    assert (json.loads(choice.message.content).count("so on"), choice.finish_reason) == (5, "stop")


def test_describe_puts_the_format_in_the_prompt_where_the_reply_may_have_it(smol_tokenizer):
    model = ScriptedModel(smol_tokenizer)
    model.says("yes")
    asked = {"model": "scripted", "extra_body": {"structured_outputs": {"choice": ["yes", "no"]}}, "max_tokens": 40}
    messages, tools = [{"role": "user", "content": "Cold?"}], [{"type": "function", "function": {"name": "now"}}]
    with serving(model, describe=True) as client:
        client.chat.completions.create(messages=messages, **asked)
        client.chat.completions.create(messages=messages, tools=tools, **asked)
        client.completions.create(prompt="Cold?", **asked)
        client.completions.create(prompt=model.encode("Cold?", add_special=False), **asked)
        client.chat.completions.create(messages=messages, tools=tools, tool_choice="required", **asked)
        client.chat.completions.create(model="scripted", messages=messages)
    assert ['Answer with one of "yes", "no".\n\nCold?' in text for text in model.prompts] == [True] * 3 + [False] * 3
