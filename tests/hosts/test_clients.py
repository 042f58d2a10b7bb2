"""Today's clients, each with its default settings, against `enforcer serve` with SmolLM2. Run by `make test-clients`.

The typed answers and the tool loops set no temperature, limit or tool choice. The server has a seed.
"""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import agents
import instructor
import langchain.agents
import langchain.chat_models
import openai
import pydantic
import pydantic_ai
import pytest

ROOT = Path(__file__).parents[2]
MODEL = "small"
NO_REPORTS = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


class Person(pydantic.BaseModel):
    name: str
    age: int


class Weather(pydantic.BaseModel):
    city: Literal["Oslo", "Paris", "Rome"]


class Report(pydantic.BaseModel):
    weather: Literal["cold", "rainy", "sunny"]


ABOUT_ADA = "Ada is 36 years old. Give her name and age as JSON."
SKIES = {"Paris": "rainy", "Oslo": "cold", "Rome": "sunny"}
SUN = "sunn"  # in a sample that has read the result for Rome, be it "sunny" or "sunnier"
EXAMPLES = ["Paris", "Oslo"]  # a model this small calls a tool of its own accord only once it has seen that done


def is_ada(answer):
    """By her age: in a call, a model this small may sample any name."""
    return isinstance(answer, Person) and answer.age == 36


def asking(city):
    return {"role": "user", "content": f"What is the weather in {city}?"}


def answering(city):
    return {"role": "assistant", "content": f"It is {SKIES[city]}."}


def chat_history():
    for city in EXAMPLES:
        call = {"name": "weather", "arguments": json.dumps({"city": city})}
        yield asking(city)
        yield {"role": "assistant", "content": "", "tool_calls": [{"id": city, "type": "function", "function": call}]}
        yield {"role": "tool", "tool_call_id": city, "content": SKIES[city]}
        yield answering(city)
    yield asking("Rome")


def response_history():
    for city in EXAMPLES:
        yield asking(city)
        yield {"type": "function_call", "call_id": city, "name": "weather", "arguments": json.dumps({"city": city})}
        yield {"type": "function_call_output", "call_id": city, "output": SKIES[city]}
        yield answering(city)
    yield asking("Rome")


@contextmanager
def enforcer_serve(*options):
    """The process, and its address."""
    command = [os.environ["ENFORCER_COMMAND"], "serve", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", *options]
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'integrations'}"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            announcement = process.stdout.readline()
            assert announcement.startswith(f"Serving {MODEL} at http://127.0.0.1:")
            yield process, announcement.split()[-1]
        finally:
            process.terminate()


def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        assert arguments[0] in ("127.0.0.1", b"127.0.0.1"), f"a client looked up {arguments[0]}"
    elif event == "socket.connect":
        assert arguments[1][0] == "127.0.0.1", f"a client connected to {arguments[1]}"


@pytest.fixture(scope="module", autouse=True)
def server():
    options = ["--port=0", "--draft", "--seed=0", "--max-context=1024", "--grace-period=0"]
    with (
        enforcer_serve(f"--served-model-name={MODEL}", *options) as (process, address),
        pytest.MonkeyPatch.context() as patch,
    ):
        settings = {"OPENAI_BASE_URL": address, "OPENAI_API_KEY": "unused", "no_proxy": "127.0.0.1", **NO_REPORTS}
        for name, value in settings.items():
            patch.setenv(name, value)
        agents.set_tracing_disabled(True)
        sys.addaudithook(refuse_other_hosts)
        yield process


@pytest.fixture
def client():
    with openai.OpenAI() as client:
        yield client


@pytest.fixture
def weather():
    def weather(city: Literal["Oslo", "Paris", "Rome"]) -> str:
        """The weather in a city."""
        weather.cities.append(city)
        return SKIES[city]

    weather.cities = []
    return weather


def chat(client, stream, **request):
    if not stream:
        return client.chat.completions.parse(model=MODEL, **request).choices[0].message
    with client.chat.completions.stream(model=MODEL, **request) as events:
        return events.get_final_completion().choices[0].message


def respond(client, stream, **request):
    if not stream:
        return client.responses.parse(model=MODEL, **request)
    with client.responses.stream(model=MODEL, **request) as events:
        return events.get_final_response()


@streamed_or_not
def test_openai_chat_gives_a_typed_answer(client, stream):
    assert is_ada(
        chat(client, stream, messages=[{"role": "user", "content": ABOUT_ADA}], response_format=Person).parsed
    )


@streamed_or_not
def test_openai_chat_runs_a_tool(client, stream):
    messages, tools = [*chat_history()], [openai.pydantic_function_tool(Weather, name="weather")]
    message = chat(client, stream, messages=messages, tools=tools)
    (call,) = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": SKIES[call.function.parsed_arguments.city]}
    assert SUN in chat(client, stream, messages=[*messages, message, result], tools=tools).content


@streamed_or_not
def test_openai_responses_gives_a_typed_answer(client, stream):
    assert is_ada(respond(client, stream, input=ABOUT_ADA, text_format=Person).output_parsed)


@streamed_or_not
def test_openai_responses_runs_a_tool(client, stream):
    items, tools = [*response_history()], [openai.pydantic_function_tool(Weather, name="weather")]
    (call,) = respond(client, stream, input=items, tools=tools).output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": SKIES[call.parsed_arguments.city]}
    assert SUN in respond(client, stream, input=[*items, call, result], tools=tools).output_text


def test_openai_responses_calls_a_tool_with_a_grammar(client):
    grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: N ("+" N)~1..2\nN: /[0-9]/'}
    tools = [{"type": "custom", "name": "add", "format": grammar}]
    (call,) = client.responses.create(model=MODEL, input="Add 2 and 3.", tools=tools, tool_choice="required").output
    assert re.fullmatch(r"\d(\+\d){1,2}", call.input)


@pytest.fixture(scope="module")
def run_agent():
    """On one event loop, since the SDK keeps its connections from run to run."""

    async def run(agent, prompt, stream):
        if not stream:
            return await agents.Runner.run(agent, prompt)
        result = agents.Runner.run_streamed(agent, prompt)
        async for _ in result.stream_events():
            pass
        return result

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield lambda *arguments: runner.run(run(*arguments)).final_output


@streamed_or_not
def test_the_agents_sdk_gives_a_typed_answer(run_agent, stream):
    assert is_ada(run_agent(agents.Agent(name="clerk", model=MODEL, output_type=Person), ABOUT_ADA, stream))


@streamed_or_not
def test_the_agents_sdk_runs_a_tool(run_agent, weather, stream):
    agent = agents.Agent(name="forecaster", model=MODEL, tools=[agents.function_tool(weather)])
    assert SUN in run_agent(agent, [*response_history()], stream)
    assert weather.cities == ["Rome"]


def run_pydantic_agent(agent, prompt, stream, **options):
    if stream:
        return agent.run_stream_sync(prompt, **options).get_output()
    return agent.run_sync(prompt, **options).output


@streamed_or_not
def test_pydantic_ai_gives_a_typed_answer(stream):
    assert is_ada(run_pydantic_agent(pydantic_ai.Agent(f"openai:{MODEL}", output_type=Person), ABOUT_ADA, stream))


@streamed_or_not
def test_pydantic_ai_runs_a_tool(weather, stream):
    history = []
    for city in EXAMPLES:
        history += [
            pydantic_ai.ModelRequest([pydantic_ai.UserPromptPart(asking(city)["content"])]),
            pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart("weather", {"city": city}, city)]),
            pydantic_ai.ModelRequest([pydantic_ai.ToolReturnPart("weather", SKIES[city], city)]),
            pydantic_ai.ModelResponse([pydantic_ai.TextPart(answering(city)["content"])]),
        ]
    agent = pydantic_ai.Agent(f"openai:{MODEL}", tools=[weather])
    assert SUN in run_pydantic_agent(agent, asking("Rome")["content"], stream, message_history=history)
    assert weather.cities == ["Rome"]


def test_instructor_gives_a_typed_answer():
    client = instructor.from_provider(f"openai/{MODEL}")
    assert is_ada(client.create(messages=[{"role": "user", "content": ABOUT_ADA}], response_model=Person))


def test_instructor_runs_a_tool():
    """It has no loop of its own: each round is a typed call."""
    client, messages = instructor.from_provider(f"openai/{MODEL}"), [asking("Rome")]
    asked, completion = client.create_with_completion(messages=messages, response_model=Weather)
    message = completion.choices[0].message
    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": SKIES[asked.city]}
    assert client.create(messages=[*messages, message.to_dict(), result], response_model=Report).weather == "sunny"


def test_langchain_gives_a_typed_answer():
    model = langchain.chat_models.init_chat_model(f"openai:{MODEL}")
    assert is_ada(model.with_structured_output(Person).invoke(ABOUT_ADA))


@streamed_or_not
def test_langchain_runs_a_tool(weather, stream):
    agent, state = langchain.agents.create_agent(f"openai:{MODEL}", tools=[weather]), {"messages": [*chat_history()]}
    if stream:
        *_, (_, state) = agent.stream(state, stream_mode=["messages", "values"])
    else:
        state = agent.invoke(state)
    assert SUN in state["messages"][-1].text
    assert weather.cities == ["Rome"]


def test_sigterm_ends_each_stream_with_an_error(server, client):
    """It stops the server, so it comes last."""
    endless = {"model": MODEL, "stream": True, "extra_body": {"structured_outputs": {"regex": "[0-9]{900}"}}}
    running = client.responses.create(input="Count.", **endless)
    waiting = client.chat.completions.create(messages=[asking("Rome")], **endless)
    next(event for event in running if event.type == "response.output_text.delta")
    server.terminate()
    for stream in (running, waiting):
        with pytest.raises(openai.APIError, match="shutting down"):
            list(stream)
    assert server.wait(60) == -signal.SIGTERM
