"""A value that a search replaces never reaches the client."""

import json
import math

import numpy as np
import pytest

from scripted_model import ScriptedModel
from scripted_server import metrics_of, serving
from server_support import deltas, joined, streamed_calls, uses_completions

DAY = {"type": "string", "format": "date"}
SCHEMA = {"type": "object", "properties": {"day": DAY, "n": {"type": "integer"}}, "required": ["day", "n"]}
WANTED, MEANT = '{"day": "10/15/1998", "n": 1}', '{"day": "1998-10-15", "n": 1}'
ASK = {"model": "scripted", "temperature": 0}
CHAT = {**ASK, "messages": [{"role": "user", "content": "When?"}]}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


class TwoMinds(ScriptedModel):
    """Writes what it wanted nine times in ten, and otherwise what it meant."""

    def thinks(self, frame="{}"):
        self.scripts = [
            [*self.encode(frame.replace("{}", text)), self.tokenizer.eos_token_id] for text in (WANTED, MEANT)
        ]

    def _after(self, output):
        chances = np.full(len(self.vocabulary), 1e-12, np.float32)
        for script, chance in zip(self.scripts, (0.9, 0.1), strict=True):
            if script[: len(output)] == list(output) and len(script) > len(output):
                chances[script[len(output)]] += chance
        return np.log(chances)


@pytest.fixture
def model(mistral_tokenizer):
    model = TwoMinds(mistral_tokenizer)
    model.thinks()
    return model


@pytest.mark.parametrize("draft", [False, True])
def test_a_stream_its_logprobs_and_its_usage_are_those_of_the_value_found(model, draft):
    with serving(model, draft=draft) as client:
        whole = client.chat.completions.create(**CHAT, **FORMAT, logprobs=True, top_logprobs=1)
        chunks = list(client.chat.completions.create(**CHAT, **FORMAT, **STREAMED, logprobs=True, top_logprobs=1))
        assert metrics_of(client)["enforcer_searches_total"] == 2
    entries = whole.choices[0].logprobs.content
    assert whole.choices[0].message.content == joined(chunks) == "".join(entry.token for entry in entries) == MEANT
    assert [entry for part in deltas(chunks) for entry in part.logprobs.content] == entries
    assert math.exp(sum(entry.logprob for entry in entries)) == pytest.approx(0.1, rel=1e-3)
    assert [(e.token, e.top_logprobs[0].token) for e in entries if e.token != e.top_logprobs[0].token] == [("9", "0")]
    assert (chunks[-1].usage, whole.usage.completion_tokens) == (whole.usage, len(model.scripts[1]))
    assert whole.choices[0].finish_reason == chunks[-2].choices[0].finish_reason == "stop"


@uses_completions
def test_responses_and_completions_search_too(model):
    text = {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}
    with serving(model) as client:
        *events, last = client.responses.create(**ASK, input="When?", text=text, stream=True)
        model.scripts = [[model.tokenizer.convert_tokens_to_ids('{"'), *script[1:]] for script in model.scripts]
        chunks = list(client.completions.create(**ASK, prompt="When?", extra_body=FORMAT, stream=True))
    sent = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert sent == last.response.output_text == "".join(chunk.choices[0].text for chunk in chunks) == MEANT
    assert last.response.usage.output_tokens == len(model.scripts[1])


def test_a_calls_arguments_are_searched_after_reasoning(model):
    model.thinks('<think>So.</think><tool_call>\n{"name": "note", "arguments": {}}\n</tool_call>')
    tools = [{"type": "function", "function": {"name": "note", "parameters": SCHEMA}}]
    with serving(model, reasoning="think") as client:
        (call,) = client.chat.completions.create(**CHAT, tools=tools).choices[0].message.tool_calls
        chunks = list(client.chat.completions.create(**CHAT, tools=tools, stream=True))
    assert streamed_calls(chunks) == [call.function.to_dict()] == [{"name": "note", "arguments": MEANT}]


def test_without_search_the_first_thought_is_finished_somehow(model):
    with serving(model, search=False) as client:
        reply = client.chat.completions.create(**CHAT, **FORMAT, max_tokens=40)
        assert metrics_of(client)["enforcer_searches_total"] == 0
    assert json.loads(reply.choices[0].message.content)["day"].startswith("10")
    assert model.steps == reply.usage.completion_tokens
