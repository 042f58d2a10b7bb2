"""Runs servers on loopback for the tests, and reads their streams."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openai
import pytest

ROOT = Path(__file__).parents[1]
ENVIRONMENT = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'integrations'}"}

# The client warns of /v1/completions, which it still serves.
uses_completions = pytest.mark.filterwarnings("ignore:deprecated$:DeprecationWarning")


@contextmanager
def served(model, **options):
    """A client of `serve`, which runs in a process of its own, with a seed."""
    options = {"seed": 0, **options}
    imports = "import enforcer_server; from enforcer import Limits"
    program = f"{imports}; enforcer_server.serve({str(model)!r}, port=0, **{options!r})"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
    ) as server:
        try:
            announcement = server.stdout.readline()
            assert " at http://127.0.0.1:" in announcement
            with connect(announcement.split()[-1], options.get("api_key")) as client:
                yield client
        finally:
            server.terminate()


def connect(base_url, api_key=None):
    # No proxy that the environment names may carry these requests.
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=base_url, api_key=api_key or "unused", max_retries=0, timeout=300, http_client=http)


def deltas(chunks, field="content"):
    """The choices of a chat stream that carry text in one field."""
    choices = [choice for chunk in chunks for choice in chunk.choices]
    return [choice for choice in choices if getattr(choice.delta, field, None) is not None]


def joined(chunks, field="content"):
    return "".join(getattr(choice.delta, field) for choice in deltas(chunks, field))


def streamed_calls(chunks):
    """Each call's name and its arguments or input, joined as clients join them."""
    calls = {}
    for call in (call.to_dict() for choice in deltas(chunks, "tool_calls") for call in choice.delta.tool_calls):
        assert ("id" in call) == ("type" in call) == (call["index"] not in calls)
        fields = calls.setdefault(call["index"], {})
        for name, text in (call.get("function") or call["custom"]).items():
            fields[name] = fields.get(name, "") + text
    assert list(calls) == list(range(len(calls)))
    return list(calls.values())
