"""How a request's schema is read, and the requests whose constraint vLLM would drop."""

import json

import pytest
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.completion.protocol import CompletionRequest
from vllm.exceptions import VLLMValidationError
from vllm_host import Host
from vllm_support import PROCESSOR

from enforcer_vllm._dropping import refuse_constrained_beams

NUMBER = {"type": "integer"}
RECORD = {"type": "object", "properties": dict.fromkeys("abc", NUMBER), "required": ["b"]}


@pytest.fixture(scope="module")
def host():
    return Host()


def in_tag(schema):
    return {
        "structural_tag": json.dumps(
            {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}}
        )
    }


def in_json(schema):
    return {"json": schema}


def in_grammar(schema):
    return {"grammar": f"start: %json {json.dumps(schema)}"}


def takes(host, fields, text):
    admitted = host.admit(fields)
    assert admitted.sampling_params.structured_outputs._backend == "enforcer"
    tokens = [*host.tokenizer.encode(text), host.tokenizer.eos_token_id]
    return host.start(admitted).structured_output_request.grammar.accept_tokens("r", tokens)


@pytest.mark.parametrize("fields", [in_json, in_tag, in_grammar])
def test_a_key_comes_once_the_required_keys_before_it_have(host, fields):
    texts = {'{"b":1,"c":2,"a":3}': True, '{"a":1,"b":2}': True, '{"c":1,"b":2}': False}
    assert {text: takes(host, fields(RECORD), text) for text in texts} == texts


@pytest.mark.parametrize("fields", [in_json, in_tag, in_grammar])
def test_a_schema_with_no_keyword_is_read_by_the_specification_and_logged(host, fields, caplog):
    assert takes(host, fields({"name": "string"}), "42")
    assert "allows any JSON" in caplog.text


def test_an_argument_that_no_processor_would_read_is_refused(host):
    arguments = {"enforcer_choice": ["yes"]}
    with pytest.raises(VLLMValidationError, match="has not loaded"):
        host.admit(None, extra_args=arguments)
    assert host.admit(None, extra_args={"other": 1}).sampling_params.extra_args == {"other": 1}
    loaded = Host(logits_processors=[PROCESSOR])
    assert loaded.admit(None, extra_args=arguments).sampling_params.extra_args == arguments


@pytest.mark.parametrize(
    ("kind", "fields"),
    [(ChatCompletionRequest, {"messages": [{"role": "user", "content": "Hi"}]}), (CompletionRequest, {"prompt": "Hi"})],
)
def test_beam_search_over_http_refuses_a_constraint(kind, fields):
    refuse_constrained_beams()
    for asked in (
        {"response_format": {"type": "json_object"}},
        {"structured_outputs": {"regex": "a"}},
        {"vllm_xargs": {"enforcer_regex": "a"}},
    ):
        with pytest.raises(VLLMValidationError, match="use_beam_search"):
            kind(**fields, **asked).to_beam_search_params(5, {})
    assert kind(**fields, response_format={"type": "text"}).to_beam_search_params(5, {}).max_tokens == 5
