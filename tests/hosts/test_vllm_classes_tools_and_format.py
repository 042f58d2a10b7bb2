"""A request with both tools and a format, from vLLM's own parser to the masks and back through that parser."""

import base64
import json
import random

import pytest
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.exceptions import VLLMValidationError
from vllm.parser import ParserManager
from vllm.v1.engine.detokenizer import IncrementalDetokenizer
from vllm_host import Host
from vllm_support import MODEL, check_json, save_agent_tokenizer, tool

import real_tokenizers
from chat_formats import COMMA, template_with
from enforcer_vllm._tools_and_format import join_tools_and_formats

DAYS = {"type": "object", "properties": {"days": {"enum": [1, 2]}}, "required": ["days"]}
VERDICT = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
# vLLM knows that XGrammar lacks `multipleOf`, and then joins nothing.
EVEN = {**VERDICT, "properties": {"ok": {"type": "integer", "multipleOf": 2, "minimum": 1, "maximum": 5}}}
PYTHON_CALLS = template_with(
    "[{% each %}{{ f.name }}({% members %}{{ k }}={{ v | tojson }}" + COMMA + "{% end %})" + COMMA + "{% end %}]"
).replace("<|stop|>", "<|im_end|>")
NAMED = {"type": "function", "function": {"name": "wait"}}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """Its chat template writes calls as Python does."""
    folder = save_agent_tokenizer(tmp_path_factory.mktemp("tokenizer"))
    tokenizer = real_tokenizers.from_hub(folder)
    tokenizer.chat_template = PYTHON_CALLS
    tokenizer.add_tokens(["<|python_tag|>"], special_tokens=True)  # which vLLM 0.32's Llama parser looks up
    tokenizer.save_pretrained(folder)
    return Host(tokenizer=folder, hf_overrides={"vocab_size": len(tokenizer)}, max_model_len=256)


@pytest.fixture(scope="module")
def mistral(tmp_path_factory):
    """A tokenizer of single bytes, in a version for which mistral-common writes a grammar."""
    names = [one["token_str"] for one in Tekkenizer.DEPRECATED_SPECIAL_TOKENS] + ["[ARGS]", "[CALL_ID]"]
    config = {"pattern": r"[\s\S]", "num_vocab_tokens": 256, "default_vocab_size": 288, "version": "v13"}
    tekken = {
        "config": {**config, "default_num_special_tokens": 32},
        "vocab": [
            {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None} for n in range(256)
        ],
        "special_tokens": [{"rank": n, "token_str": name, "is_control": True} for n, name in enumerate(names)],
    }
    folder = tmp_path_factory.mktemp("tekken")
    (folder / "tekken.json").write_text(json.dumps(tekken))
    return Host(tokenizer=str(folder), tokenizer_mode="mistral", hf_overrides={"vocab_size": 288}, max_model_len=256)


def chat(schema=VERDICT, **fields):
    response_format = {"type": "json_schema", "json_schema": {"name": "verdict", "schema": schema, "strict": True}}
    fields = {"tools": [tool("wait", DAYS)], "response_format": response_format, **fields}
    return ChatCompletionRequest(model=MODEL, messages=[{"role": "user", "content": "Hi"}], **fields)


def outcomes(host, name, request, schema=VERDICT):
    """Whether random outputs are calls, answers or both, as the client gets them. Each must be valid."""
    join_tools_and_formats()
    kind, tools, seen = ParserManager.get_parser(name, enable_auto_tools=True), request.tools, set()
    request = kind(host.tokenizer, tools).adjust_request(request)
    assert request.tools is tools
    params = request.to_sampling_params(100, {})
    options = {"extra_args": {**(params.extra_args or {}), "enforcer_budget": 1}, "max_tokens": 100, "prompt": [1, 99]}
    admitted = host.admit(vars_of(params.structured_outputs), skip_special_tokens=params.skip_special_tokens, **options)
    end = host.tokenizer.eos_token_id
    for seed in range(12):
        choose = random.Random(seed).choice
        tokens = host.sample(
            admitted,
            lambda allowed, choose=choose: choose([end, choose(allowed)]) if end in allowed else choose(allowed),
        )
        detokenizer = IncrementalDetokenizer.from_new_request(host.tokenizer, admitted)
        detokenizer.update(tokens, True)
        text = detokenizer.output_text
        _, content, calls = kind(host.tokenizer, tools).parse(text, request, True, tokens[:-1])
        for call in calls or ():
            assert call.name == "wait", text
            check_json(call.arguments, DAYS)
        if not calls:
            check_json(content, schema)
        seen.add("calls" if calls else "answer")
    return seen


def vars_of(fields):
    return {name: value for name, value in vars(fields).items() if not name.startswith("_")}


@pytest.mark.parametrize("schema", [VERDICT, EVEN], ids=["plain", "beyond XGrammar"])
@pytest.mark.parametrize("name", ["hermes", "qwen3_coder", "llama3_json", "pythonic"])
def test_auto_gives_valid_calls_or_a_valid_answer(host, name, schema):
    assert outcomes(host, name, chat(schema), schema) == {"calls", "answer"}


@pytest.mark.parametrize("choice", ["required", NAMED], ids=["required", "named"])
@pytest.mark.parametrize("name", ["hermes", "pythonic"])
def test_a_forced_call_is_valid_though_its_tool_is_not_strict(host, name, choice):
    assert outcomes(host, name, chat(tool_choice=choice)) == {"calls"}


def test_none_gives_the_answer(host):
    assert outcomes(host, "hermes", chat(tool_choice="none")) == {"answer"}


@pytest.mark.parametrize("name", ["hermes", "pythonic"])
def test_the_responses_api(host, name):
    text = {"format": {"type": "json_schema", "name": "verdict", "schema": VERDICT}}
    request = ResponsesRequest(input="Hi", tools=[{"type": "function", "name": "wait", "parameters": DAYS}], text=text)
    assert outcomes(host, name, request) == {"calls", "answer"}


def test_a_style_that_the_parser_cannot_read_is_not_offered(host):
    assert outcomes(host, "phi4_mini_json", chat()) == {"answer"}


@pytest.mark.parametrize(("choice", "expected"), [("auto", {"calls", "answer"}), ("required", {"calls"})])
def test_mistrals_grammar_leaves_no_room_for_prose(mistral, choice, expected):
    assert outcomes(mistral, "mistral", chat(tool_choice=choice)) == expected


@pytest.mark.parametrize("value", ["{", "7", 7, "{}"])
def test_a_client_that_sends_the_plugins_argument_gets_a_400(host, value):
    with pytest.raises(VLLMValidationError):
        host.admit({"regex": "1"}, extra_args={"enforcer_calls": value, "enforcer_budget": 1})
