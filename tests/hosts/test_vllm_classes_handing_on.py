"""Which requests go on to vLLM's own back ends, and what is left of their parameters."""

import json
import logging

import pytest
import vllm
import xgrammar
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.exceptions import VLLMValidationError
from vllm.parser import ParserManager
from vllm_host import Host
from vllm_support import ESSAY, LLGUIDANCE, MODEL, PERSON, tool

import real_tokenizers
from enforcer_vllm import _handing_on

TABS = {"json": {"const": 7}, "whitespace_pattern": "\t+"}
CALL = {"type": "tag", "begin": "<f>", "content": {"type": "json_schema", "json_schema": PERSON}, "end": "</f>"}
AUTO = {"type": "triggered_tags", "triggers": ["<f>"], "tags": [CALL]}


def tagged(format):
    return {"structural_tag": json.dumps({"type": "structural_tag", "format": format})}


@pytest.fixture(scope="module")
def host():
    return Host()


def test_each_request_gets_the_back_end_that_vllm_picks_for_it(host):
    for fields, backend, text in [
        (TABS, "xgrammar", "7"),
        ({"grammar": LLGUIDANCE}, "guidance", "77"),
        ({"regex": "7"}, "enforcer", "7"),
        (TABS, "xgrammar", "7"),
    ]:
        assert (host.backend(fields), host.write(host.admit(fields), 0)) == (backend, text)


def test_the_servers_own_choice_of_back_end_holds():
    host = Host({"backend": "guidance"})
    assert (host.backend(TABS), host.backend({"regex": "7"})) == ("guidance", "enforcer")


@pytest.mark.skipif(not vllm.__version__.startswith("0.32"), reason="later versions refuse it themselves")
def test_a_tokenizer_with_more_tokens_than_the_model(tmp_path):
    tokenizer = real_tokenizers.from_hub(MODEL)
    tokenizer.add_tokens(["<extra>"])
    tokenizer.save_pretrained(tmp_path)
    host = Host(tokenizer=str(tmp_path))
    assert host.write(host.admit({"grammar": LLGUIDANCE}), 0) == "77"


def test_each_kind_of_reason_is_logged_once(host, monkeypatch, caplog):
    monkeypatch.setattr(_handing_on, "_logged", set())
    monkeypatch.setattr(logging.getLogger("vllm.enforcer"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("vllm.enforcer"), "propagate", False)
    for fields in (TABS, {**TABS, "whitespace_pattern": "\n?"}, {"grammar": LLGUIDANCE}, {"regex": "7"}, TABS):
        host.admit(fields)
    first, second = (record.getMessage() for record in caplog.records if record.name == "vllm.enforcer")
    assert "xgrammar" in first and "whitespace_pattern" in first and "guidance" in second and "parametric" in second


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "object", "properties": {"a": {"type": "string", "required": 7}}}, "/properties/a/required"),
        ({"type": "string", "not": 7}, "/not"),
        ({"$ref": "other.json"}, "cannot be resolved"),
        ({"type": "string", "not": {}}, "unsatisfiable"),
    ],
)
def test_a_wrong_schema_is_refused_though_xgrammar_would_run_it(host, schema, message):
    xgrammar.Grammar.from_json_schema(schema)
    for fields in ({"json": schema}, tagged({"type": "json_schema", "json_schema": schema})):
        with pytest.raises(VLLMValidationError, match=message):
            host.admit(fields)


def test_what_no_back_end_takes_is_refused_in_our_words(host):
    with pytest.raises(VLLMValidationError, match=r"line 1, column 10.*back ends refuse it too"):
        host.admit({"grammar": "root ::= missing"})


def test_a_budget_that_was_asked_for_is_never_dropped(host, monkeypatch):
    with pytest.raises(VLLMValidationError, match=r"whitespace_pattern.*enforcer_budget"):
        host.admit(TABS, extra_args={"enforcer_budget": 1})
    monkeypatch.setenv("ENFORCER_VLLM_BUDGET", "1")
    assert host.backend(TABS) == "xgrammar"


def test_a_request_from_another_front_end_is_constrained_or_fails(host):
    admitted = host.admit({"regex": "7"})
    admitted.sampling_params.structured_outputs._backend = "xgrammar"
    assert host.write(admitted, 0) == "7"
    admitted.sampling_params.structured_outputs._backend = None
    with pytest.raises((AssertionError, ValueError)):  # which vLLM's engine turns into that request's error
        host.start(admitted)


@pytest.mark.parametrize(
    ("format", "stop"),
    [(AUTO, ["\n"]), ({**AUTO, "at_least_one": True}, []), (CALL, []), ({"type": "any_text"}, ["\n"])],
)
def test_stop_strings_are_kept_where_a_tag_has_free_text(host, format, stop):
    params = host.admit(tagged(format), stop=["\n"]).sampling_params
    assert (params.structured_outputs._backend, params.stop) == ("enforcer", stop)


def test_a_chat_that_ignores_the_end_token_is_handed_on(host):
    assert host.backend(tagged(AUTO), ignore_eos=True) == "xgrammar"


@pytest.fixture(scope="module", params=[(), ("[THINK]", "[/THINK]")], ids=["plain", "thinking"])
def mistral_host(request, tmp_path_factory):
    """Mistral ships no Tekken that is new enough for grammars, so this gives an older one the newer markers."""
    tekken = json.loads(real_tokenizers.makers_file("tekken").read_text())
    names = [token["token_str"] for token in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    names += ["[ARGS]", "[CALL_ID]", *request.param]
    tekken["special_tokens"] = [{"rank": i, "token_str": name, "is_control": True} for i, name in enumerate(names)]
    tekken["config"] |= {"version": "v13", "default_vocab_size": 49152}
    tekken.pop("multimodal", None)
    folder = tmp_path_factory.mktemp("tekken")
    (folder / "tekken.json").write_text(json.dumps(tekken))
    return Host(tokenizer=str(folder), tokenizer_mode="mistral")


@pytest.mark.parametrize("choice", [None, "auto", "required"])
def test_mistrals_tool_parser(mistral_host, choice):
    host, tools = mistral_host, {"tools": [tool("f", ESSAY, strict=True)], "tool_choice": choice} if choice else {}
    request = ChatCompletionRequest(messages=[{"role": "user", "content": "Hello"}], **tools)
    parser = ParserManager.get_parser("mistral", enable_auto_tools=True)(host.tokenizer, request.tools)
    grammar = parser.adjust_request(request).structured_outputs.grammar
    admitted = host.admit({"grammar": grammar}, stop=["."])
    params = admitted.sampling_params
    has_prose = choice != "required" or "content? fcalls" in grammar  # as mistral-common 1.12 writes it
    assert (params.structured_outputs._backend, params.stop) == ("enforcer", ["."] if has_prose else [])
    started, prose = host.start(admitted), host.tokenizer.encode("Hello there", add_special_tokens=False)
    (call,) = host.tokenizer.convert_tokens_to_ids(["[TOOL_CALLS]"])
    assert (call in host.allowed(started)[0]) == bool(choice)
    if choice != "required":
        assert host.manager.accept_tokens(started, [*prose, host.tokenizer.eos_token_id])
