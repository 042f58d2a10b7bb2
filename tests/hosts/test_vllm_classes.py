"""vLLM's real request, detokenizer and structured-output classes, driven without its engine, which may need a GPU."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from vllm.exceptions import VLLMValidationError
from vllm.v1.worker.cpu import shm  # noqa: F401 (as vLLM does on a CPU: gives the V2 classes buffers that need no GPU)
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, build_custom_logits_processors
from vllm.v1.worker.gpu.states import RequestState
from vllm_host import DRAFTS, Host
from vllm_support import ESSAY, GBNF, LARK, MODEL, PERSON, PROCESSOR, check_brackets, check_json

import enforcer
import real_tokenizers
from limit_support import ROOMY, limits_used

PROMPTS = ([1], [1, 1500], [1500, *[1] * 7])  # in Mistral's tokens: no text, some, and none near the end
BUDGET = {"enforcer_budget": True}


@pytest.fixture(scope="module")
def host():
    return Host(logits_processors=[PROCESSOR])


@pytest.mark.parametrize("schema", [PERSON, ESSAY])
def test_random_outputs_are_valid(host, schema):
    for seed in range(5):
        check_json(host.write(host.admit({"json": schema}, extra_args=BUDGET), seed), schema)


@pytest.mark.parametrize("grammar", [GBNF, LARK])
def test_grammars(host, grammar):
    check_brackets(host.write(host.admit({"grammar": grammar}, extra_args=BUDGET), 0))


def test_the_budget_ends_at_the_context_length(host):
    check_json(host.write(host.admit({"json": ESSAY}, prompt=[500] * 104, extra_args=BUDGET), 0), ESSAY)
    with pytest.raises(VLLMValidationError, match="max_tokens=3 is too small"):
        host.admit({"json": ESSAY}, prompt=[500] * 125, extra_args=BUDGET)


def test_the_servers_budget_holds_wherever_it_can_and_fails_no_request(host, monkeypatch):
    monkeypatch.setenv("ENFORCER_VLLM_BUDGET", "1")
    check_json(host.write(host.admit({"json": ESSAY}, max_tokens=24), 0), ESSAY)

    def first_tokens(pattern="1|22", **options):
        return host.allowed(host.start(host.admit({"regex": pattern}, **options)))[0]

    assert first_tokens(max_tokens=2) == host.ids("1")
    assert first_tokens(max_tokens=2, extra_args={"enforcer_budget": 0}) == host.ids("12")
    assert first_tokens(max_tokens=1) == host.ids("12")


def test_the_servers_guard_closes_a_loop(host, monkeypatch):
    monkeypatch.setenv("ENFORCER_VLLM_END_LOOPS", "1")
    liked = host.ids('x"')
    admitted = host.admit({"json": {"type": "string"}})
    tokens = host.sample(admitted, lambda allowed: next((one for one in liked if one in allowed), allowed[0]))
    assert tokens[:-1] == host.ids('"' + "x" * 48 + '"')


def test_drafts_are_checked_and_rolled_back(host):
    request, end = host.start(host.admit({"choice": ["12"]})), host.tokenizer.eos_token_id
    one, two, nine = host.ids("129")
    grammar = request.structured_output_request.grammar
    assert host.allowed(request, [one, two]) == [[one], [two], [end]]
    assert host.allowed(request, [one, two, end])[:3] == [[one], [two], [end]]
    assert host.allowed(request, [one, nine])[:2] == [[one], [two]]
    assert grammar.validate_tokens([one, nine, two]) == [one]
    assert not host.manager.accept_tokens(request, [one, nine])
    assert host.allowed(request) == [[one]]
    assert host.manager.accept_tokens(request, [one, two, end]) and grammar.is_terminated()


def test_stop_tokens_end_a_complete_output_and_are_never_text(host):
    one, two, three = host.ids("123")
    request = host.start(host.admit({"regex": "[12]+"}, stop_token_ids=[two, 0]))
    assert host.allowed(request, [one]) == [[one], sorted([0, host.tokenizer.eos_token_id, one, two])]
    assert not host.manager.accept_tokens(request, [one, two, three])
    assert host.manager.accept_tokens(request, [one, two])
    assert request.structured_output_request.grammar.is_terminated()


@pytest.mark.parametrize("method", ["fill_mask", "advance"])
def test_a_work_limit_fails_the_request_and_raises_nothing(host, monkeypatch, method):
    def at_the_limit(*args):
        raise enforcer.ConstraintError("too much work")

    request = host.start(host.admit({"regex": "1*"}))
    with monkeypatch.context() as patch:
        patch.setattr(enforcer.Matcher, method, at_the_limit)
        host.allowed(request, host.ids("1"))
    assert host.allowed(request) == [[host.tokenizer.eos_token_id]]
    assert not host.manager.accept_tokens(request, [host.tokenizer.eos_token_id])


def test_a_constraint_that_skipped_admission_fails_its_request(host):
    admitted = host.admit({"regex": "a"})
    admitted.sampling_params.structured_outputs.regex = "("
    assert isinstance(host.start(admitted).structured_output_request.grammar, enforcer.ConstraintError)


@pytest.mark.parametrize("fields", [{"regex": "a|\ud800"}, {"choice": ["\ud800"]}, {"json": {"const": {1}}}])
def test_what_could_not_reach_the_engine_is_refused(host, fields):
    with pytest.raises(VLLMValidationError):
        host.admit(fields)


def test_the_servers_whitespace_setting():
    host = Host({"backend": "xgrammar", "disable_any_whitespace": True})
    assert host.write(host.admit({"json": {"const": {"a": [True, None]}}}), 0) == '{"a":[true,null]}'


def test_sentencepieces_first_space(mistral_tokenizer):
    host = Host(tokenizer=mistral_tokenizer.name_or_path)
    for text, prompt, skip_special_tokens in itertools.product(("yes", " yes"), PROMPTS, (True, False)):
        admitted = host.admit({"choice": [text]}, prompt, skip_special_tokens=skip_special_tokens)
        assert {host.write(admitted, seed) for seed in range(20)} == {text}


@pytest.mark.parametrize(("name", "file"), [("mistral", "tokenizer.model.v1"), ("tekken", "tekken.json")])
def test_mistrals_own_tokenizers(tmp_path, name, file):
    (tmp_path / file).write_bytes(real_tokenizers.makers_file(name).read_bytes())
    host = Host(tokenizer=str(tmp_path), tokenizer_mode="mistral")
    for text, prompt in itertools.product(("yes", " yés"), PROMPTS):
        assert {host.write(host.admit({"choice": [text]}, prompt), seed) for seed in range(20)} == {text}


def test_a_reasoning_model_is_constrained_after_it_has_thought(tmp_path):
    tokenizer = real_tokenizers.from_hub(MODEL)
    tokenizer.add_tokens(["<think>", "</think>"])  # past the model's vocabulary, so the masks are cut to fit too
    tokenizer.save_pretrained(tmp_path)
    host = Host({"reasoning_parser": "deepseek_r1"}, tokenizer=str(tmp_path))
    request, close = host.start(host.admit({"choice": ["1"]})), tokenizer.convert_tokens_to_ids("</think>")
    thinking, answering = host.allowed(request, [close])
    assert (len(thinking), answering) == (host.config.model_config.get_vocab_size(), host.ids("1"))


def test_the_v2_processor_with_drafts_resumption_and_a_reused_slot(host):
    size, end = host.config.model_config.get_vocab_size(), host.tokenizer.eos_token_id
    states = RequestState(4, 128, 128, DRAFTS, size, torch.device("cpu"))
    (processor,) = build_custom_logits_processors(host.config, states, False, [PROCESSOR])
    one, two, three, nine = host.ids("1239")

    def commit(slot, output):  # what the runner's kernels do
        tokens = torch.tensor([1, 500, *output])
        states.all_token_ids.gpu[slot, : len(tokens)] = tokens
        states.prompt_len.np[slot], states.total_len.gpu[slot] = 2, len(tokens)

    def add(slot, output, **arguments):
        commit(slot, output)
        return processor.add_request(slot, host.admit(None, extra_args=arguments).sampling_params)

    def step(drafts):
        rows = [(slot, offset, token) for slot in drafts for offset, token in enumerate([500, *drafts[slot]])]
        slots, offsets, inputs = torch.tensor(rows, dtype=torch.int32).T
        active = np.array(list(drafts))
        context = LogitsContext(slots, torch.tensor(active), active, offsets, inputs, offsets, active)
        logits = processor.apply(torch.zeros(len(rows), size), context)
        return ["free" if row.all() else row.nonzero().flatten().tolist() for row in logits.isfinite()]

    assert add(3, [], enforcer_regex="123") and add(0, [nine], enforcer_regex="91") and not add(1, [])
    assert step({3: [one, two], 1: [one], 0: []}) == [[one], [two], [three], "free", "free", [one]]
    commit(3, [one])
    commit(0, [nine, one])
    assert step({0: [end], 3: [nine]})[:3] == [[end], [end], [two]]
    assert not add(3, [])
    assert add(2, [one, two], enforcer_regex="123")
    assert step({3: [], 2: []}) == ["free", [three]]


def test_the_environment_sets_the_limits_of_the_plugin_and_the_processor(host, monkeypatch):
    states = RequestState(4, 128, 128, DRAFTS, host.config.model_config.get_vocab_size(), torch.device("cpu"))
    monkeypatch.setenv("ENFORCER_MEMORY_LIMIT", "512MiB")
    monkeypatch.setenv("ENFORCER_WORK_LIMIT", "60M")
    seen = limits_used(monkeypatch)
    assert host.write(host.admit({"regex": "1"}), 0) == "1"

    (processor,) = build_custom_logits_processors(host.config, states, False, [PROCESSOR])
    params = host.admit(None, extra_args={"enforcer_regex": "1"}).sampling_params
    processor.validate_params(params)
    processor.add_request(0, params)
    zero, slots = torch.zeros(1, dtype=torch.int32), np.zeros(1, int)
    context = LogitsContext(zero, zero, slots, zero, zero, zero, slots)
    logits = processor.apply(torch.zeros(1, host.config.model_config.get_vocab_size()), context)
    assert logits[0].isfinite().nonzero().flatten().tolist() == host.ids("1")
    assert seen == {ROOMY}

    monkeypatch.setenv("ENFORCER_WORK_LIMIT", "1")
    with pytest.raises(VLLMValidationError, match="limit on work"):
        host.admit({"regex": "1"}, extra_args=BUDGET)
    assert host.backend({"regex": "1"}) == "xgrammar"
    monkeypatch.setenv("ENFORCER_WORK_LIMIT", "none")
    with pytest.raises(ValueError, match="ENFORCER_WORK_LIMIT: expected a count"):
        type(processor)(host.config, states)


def run_python(code, setting, **variables):
    environment = {**os.environ, "ENFORCER_VLLM": setting, **variables}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_switched_off_it_changes_nothing():
    code = (
        "import sys, vllm.plugins; vllm.plugins.load_general_plugins();"
        "print(sorted(name for name in sys.modules if name.startswith('enforcer')))"
    )
    assert "['enforcer_vllm', 'enforcer_vllm._plugin']" in run_python(code, "").stdout


def test_switched_on_it_loads_no_engine_before_the_workers_start():
    code = "import sys; from enforcer_vllm._plugin import register; register(); print('enforcer' in sys.modules)"
    assert run_python(code, "1").stdout.endswith("False\n")


@pytest.mark.parametrize(
    ("variable", "message"),
    [("ENFORCER_MEMORY_LIMIT", ": expected a size such as 512MiB"), ("ENFORCER_VLLM_BUDGET", " must be 1 or 0")],
)
def test_a_bad_setting_stops_start_up(host, monkeypatch, variable, message):
    monkeypatch.setenv(variable, "plenty")
    with pytest.raises(ValueError, match=variable + message):
        type(host.manager)(host.config)


def test_the_rust_front_end_stops_start_up():
    variables = {"VLLM_USE_RUST_FRONTEND": "1", "VLLM_RUST_FRONTEND_PATH": "unused"}
    result = run_python("import vllm.plugins; vllm.plugins.load_general_plugins()", "1", **variables)
    assert result.returncode and "Unset VLLM_USE_RUST_FRONTEND" in result.stderr


def test_a_vllm_of_another_shape_fails_at_start_up():
    code = (
        "from vllm.v1.structured_output import StructuredOutputManager as Manager;"
        "Manager.grammar_init = lambda self, requests: None;"
        "import vllm.plugins; vllm.plugins.load_general_plugins()"
    )
    result = run_python(code, "1")
    assert result.returncode and "StructuredOutputManager.grammar_init is missing or has changed" in result.stderr
