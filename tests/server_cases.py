"""The official client against a running server with SmolLM2. Each back end's tests inherit these."""

import functools
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import openai
import pytest
from pydantic import BaseModel

from server_support import ENVIRONMENT, ROOT, deltas, joined


class Person(BaseModel):
    name: str
    age: int


class Weather(BaseModel):
    city: Literal["Paris", "Rome"]


def asking(question):
    # A system message of our own is far shorter than the template's.
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]


ADA = asking("Ada is 36 years old. Give her name and age as JSON.")
CAPITAL = asking("What is the capital of France?")


class ServerCases:
    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, client):
        (model,) = client.models.list()
        return model.id

    @pytest.fixture
    def chat(self, client, model):
        return functools.partial(client.chat.completions.create, model=model, messages=CAPITAL, temperature=0)

    def test_parse_gives_an_instance(self, client, model):
        reply = client.chat.completions.parse(
            model=model, messages=ADA, response_format=Person, temperature=0, max_tokens=30
        )
        assert reply.choices[0].message.parsed == Person(name="Ada", age=36)
        assert client.models.retrieve(model).id == model

    def test_a_stream_is_the_whole_reply_in_pieces(self, chat):
        options = {"max_tokens": 10, "logprobs": True, "top_logprobs": 2}
        whole = chat(**options)
        chunks = list(chat(**options, stream=True, stream_options={"include_usage": True}))
        (choice,) = whole.choices
        assert "Paris" in choice.message.content
        assert joined(chunks) == choice.message.content
        streamed = [entry for part in deltas(chunks) for entry in part.logprobs.content]
        assert [entry.bytes for entry in streamed] == [entry.bytes for entry in choice.logprobs.content]
        # The second request finds its prompt cached, so its passes round differently.
        logprobs = [entry.logprob for entry in choice.logprobs.content]
        assert [entry.logprob for entry in streamed] == pytest.approx(logprobs, abs=0.1)
        for part in deltas(chunks):
            assert b"".join(bytes(entry.bytes) for entry in part.logprobs.content).decode() == part.delta.content
        for entry in choice.logprobs.content:
            best, second = entry.top_logprobs
            assert entry.token == best.token
            assert 0 >= entry.logprob == best.logprob >= second.logprob
        assert chunks[-2].choices[0].finish_reason == choice.finish_reason
        assert chunks[-1].usage == whole.usage

    def test_a_reply_that_the_budget_closed_is_valid(self, chat):
        schema = {"properties": {"story": {"type": "string"}}, "required": ["story"], "type": "object"}
        reply = chat(
            messages=asking("Tell a long story."),
            response_format={"type": "json_schema", "json_schema": {"name": "story", "schema": schema}},
            max_tokens=10,
        )
        assert list(json.loads(reply.choices[0].message.content)) == ["story"]
        assert reply.choices[0].finish_reason == "length"
        assert reply.usage.completion_tokens <= 10

    def test_a_tool_is_called_and_its_result_is_taken_back(self, client, model, chat):
        messages, tools = asking("What is the weather in Rome?"), [openai.pydantic_function_tool(Weather)]
        with client.chat.completions.stream(
            model=model,
            messages=messages,
            tools=tools,
            tool_choice="required",
            parallel_tool_calls=False,
            temperature=0,
        ) as stream:
            (choice,) = stream.get_final_completion().choices
        (call,) = choice.message.tool_calls
        assert choice.finish_reason == "tool_calls"
        assert isinstance(call.function.parsed_arguments, Weather)
        result = {"role": "tool", "tool_call_id": call.id, "content": "Sunny"}
        assert chat(messages=[*messages, choice.message, result], max_tokens=2).choices[0].message.content

    def test_a_completion_keeps_its_space_and_stops_at_a_string(self, client, model):
        (choice,) = client.completions.create(
            model=model, prompt="1, 2, 3,", temperature=0, stop=", 6", logprobs=1
        ).choices
        assert (choice.text, choice.finish_reason) == (" 4, 5", "stop")
        assert choice.logprobs.tokens == [" ", "4", ",", " ", "5"]
        assert choice.logprobs.text_offset == [0, 1, 2, 3, 4]

    def test_a_seed_repeats_a_sample(self, client, model):
        def sample(seed):
            reply = client.completions.create(model=model, prompt="Once", temperature=2, seed=seed, max_tokens=4)
            return reply.choices[0].text

        assert sample(1) == sample(1) != sample(2)

    def test_sixteen_requests_at_once_each_keep_their_own_constraint(self, client, model):
        def ask(number):
            extra = {"structured_outputs": {"regex": f"{number}[a-z]"}}
            reply = client.completions.create(model=model, prompt="Row", stream=number % 2 == 1, extra_body=extra)
            return "".join(part.choices[0].text for part in (reply if number % 2 else [reply]))

        with ThreadPoolExecutor(16) as pool:
            for number, text in enumerate(pool.map(ask, range(16))):
                assert re.fullmatch(f"{number}[a-z]", text)

    def test_a_prompt_past_the_context_is_refused(self, chat):
        with pytest.raises(openai.BadRequestError) as caught:
            chat(messages=asking("word " * 600))
        assert caught.value.code == "context_length_exceeded"

    def test_the_example_runs(self, client):
        command = [sys.executable, ROOT / "examples" / "server_client.py", str(client.base_url)]
        environment = {**ENVIRONMENT, "no_proxy": "127.0.0.1"}
        lines = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
        assert lines.splitlines() == ["Person(name='Ada', age=36)", "Paris"]

    def test_classify(self, client):
        body = {"input": ["Rain is on its way.", "I baked bread."], "labels": ["food", "weather", "sport"]}
        reply = client.post("/classify", body=body, cast_to=object)
        assert [(one["index"], one["label"]) for one in reply["data"]] == [(0, "weather"), (1, "food")]
