"""The server over transformers."""

import openai
import pytest

import enforcer_server
from limit_support import NO_WORK
from server_cases import ServerCases
from server_support import served, uses_completions

pytestmark = uses_completions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class TestTransformers(ServerCases):
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls):
        with served(MODEL, max_context=512) as client:
            yield client


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "abacus"}, "cannot use the device"),
        ({"reasoning": "ponder"}, "reasoning style"),
        ({"tool_style": "shout"}, "tool style"),
        ({"max_queue": 0}, "max_queue"),
        ({"grace_period": float("nan")}, "grace_period"),
        ({"served_model_name": ""}, "served_model_name is empty"),
        ({"api_key": ""}, "api_key is empty"),
    ],
)
def test_a_wrong_option_is_refused_before_the_model_is_loaded(options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        enforcer_server.serve(tmp_path, port=0, **options)


def test_limits_reach_the_served_model():
    with served(MODEL, limits=NO_WORK) as client, pytest.raises(openai.BadRequestError, match="limit on work"):
        client.completions.create(model=MODEL, prompt="Hi", extra_body={"structured_outputs": {"regex": "a"}})
    with pytest.raises(TypeError, match=r"enforcer\.Limits"):
        enforcer_server.serve(MODEL, port=0, limits={"work": 1})
