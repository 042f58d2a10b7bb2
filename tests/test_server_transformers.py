"""The server over transformers."""

import pytest

import enforcer_server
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
        ({"api_key": ""}, "api_key is empty"),
    ],
)
def test_a_wrong_option_is_refused_before_the_model_is_loaded(options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        enforcer_server.serve(tmp_path, port=0, **options)
