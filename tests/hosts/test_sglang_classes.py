"""SGLang's own code for masks, drafts and reasoning, run on the back end with no model."""

import itertools
import json
import random
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject, create_grammar_backend
from sglang.srt.entrypoints.openai.protocol import Tool, ToolChoice
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.hf_transformers.tokenizer import get_tokenizer
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling.grammar_mask import build_grammar_mask, traverse_tree
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang_serving import MODEL

import enforcer
from enforcer_sglang._requests import adopt
from limit_support import ROOMY, limits_used

SIZE, END = 49_200, 2  # the logits are wider than the tokenizer, and not a whole number of mask words


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = get_tokenizer(MODEL)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>"])
    return tokenizer


@pytest.fixture
def new_backend(tokenizer):
    def create(ends=frozenset([END]), **flags):
        load_plugins()
        with get_context().override_server_args(grammar_backend="enforcer", **flags):
            return create_grammar_backend(None, tokenizer, SIZE, ends)

    return create


def grammar_of(backend, kind, text, *, reasons=False):
    """By way of the cache, as the scheduler gets it."""
    future, _ = backend.get_cached_or_future_value((kind, text), reasons)
    backend.set_cache((kind, text), future.result().copy())
    grammar, _ = backend.get_cached_or_future_value((kind, text), reasons)
    backend.reset()
    return grammar


def allowed(*grammars):
    logits = torch.zeros(len(grammars), SIZE)
    build_grammar_mask(list(grammars), vocab_size=SIZE, device="cpu").apply(logits)
    return [set(np.flatnonzero(row).tolist()) for row in logits.isfinite().numpy()]


def takes(grammar, tokenizer, text):
    return grammar.copy().try_accept_tokens([*tokenizer.encode(text), END])


def test_a_batch_is_filled_in_one_call_and_free_rows_stay_free(new_backend, tokenizer, monkeypatch):
    backend, ids, calls = new_backend(), tokenizer.convert_tokens_to_ids, []
    first, second, ended = (grammar_of(backend, "regex", pattern) for pattern in ("[12]", "3", "4"))
    for token in (ids("4"), END, END):
        ended.accept_token(token)
    fill = enforcer.fill_masks
    monkeypatch.setattr(
        "enforcer.engine.matching.batches.fill_masks",
        lambda ones, rows: calls.append(list(map(bool, ones))) or fill(ones, rows),
    )
    assert allowed(None, first, ended, second) == [set(range(SIZE)), set(ids(["1", "2"])), set(range(SIZE)), {ids("3")}]
    assert calls == [[False, True, False, True]]


def masks_of_tree(grammar, tokens, children, siblings):
    masks = grammar.allocate_vocab_mask(SIZE, len(tokens), "cpu")
    traverse_tree(torch.tensor(children), torch.tensor(siblings), torch.tensor(tokens), grammar, masks, SIZE)
    flags = np.unpackbits(masks.numpy().view(np.uint8), axis=1, count=SIZE, bitorder="little")
    return [None if row.all() else set(np.flatnonzero(row).tolist()) for row in flags]


def test_a_tree_of_drafts_is_masked_and_rolled_back(new_backend, tokenizer):
    one, two, three, four = tokenizer.convert_tokens_to_ids(list("1234"))
    grammar = grammar_of(new_backend(), "regex", "12|34")
    # From the root: 1 2 END, then a banned 4, then 3.
    masks = masks_of_tree(grammar, [0, one, two, END, four, three], [1, 2, 3, -1, -1, -1], [-1, 4, -1, -1, 5, -1])
    assert masks == [{one, three}, {two}, {END}, None, None, {four}]
    assert allowed(grammar) == [{one, three}]


def test_drafts_cross_the_end_of_the_reasoning_and_come_back(new_backend, tokenizer):
    close, one, two, word = tokenizer.convert_tokens_to_ids(["</think>", "1", "2", "so"])
    grammar = grammar_of(new_backend(reasoning_parser="deepseek-r1"), "regex", "12", reasons=True)
    grammar.continue_open_reasoning()
    for _ in range(2):
        masks = masks_of_tree(grammar, [0, word, close, one, two], [1, 2, 3, 4, -1], [-1] * 5)
        assert masks == [None, None, {one}, {two}, {END}]


def test_a_tool_call_may_end_the_reasoning(new_backend, tokenizer):
    backend, (opener, word, one) = new_backend(reasoning_parser="qwen3"), tokenizer.encode("<tool_call>so1")
    grammar = grammar_of(backend, "regex", "<tool_call>1", reasons=True)
    grammar.continue_open_reasoning()
    for token in (word, opener):
        grammar.accept_token(token)
    whole_turn = grammar_of(backend, "full_assistant_ebnf", 'root ::= "1"', reasons=True)  # which is not wrapped
    assert allowed(whole_turn, grammar) == allowed(grammar, whole_turn) == [{one}, {one}]


@pytest.mark.parametrize("method", ["fill_mask", "advance"])
def test_an_error_fails_its_own_request_at_the_next_token(new_backend, tokenizer, monkeypatch, method):
    backend, one = new_backend(), tokenizer.convert_tokens_to_ids("1")
    failing, sound = (grammar_of(backend, "regex", "1*") for _ in range(2))
    real = getattr(enforcer.Matcher, method)
    monkeypatch.setattr("enforcer.engine.matching.batches.fill_masks", lambda *_: 1 / 0)
    monkeypatch.setattr(
        enforcer.Matcher, method, lambda self, given: 1 / 0 if self is failing._follower._matcher else real(self, given)
    )
    masks_of_tree(failing, [0, one], [1, -1], [-1, -1])
    left, usual = allowed(failing, sound)
    assert (len(left), END in left, usual) == (1, False, {one, END})
    for token in (*left, END, one):
        with pytest.raises(ValueError, match="division by zero"):
            failing.accept_token(token)
    assert not failing.is_terminated()


def test_every_token_at_which_sglang_stops_ends_only_a_complete_output(new_backend, tokenizer, monkeypatch):
    monkeypatch.setattr(tokenizer, "additional_stop_token_ids", {5})
    grammar, one = grammar_of(new_backend(ends={0}), "regex", "1"), tokenizer.convert_tokens_to_ids("1")
    assert allowed(grammar) == [{one}]
    grammar.accept_token(one)
    assert allowed(grammar) == [{0, END, 5}]


def test_the_older_form_of_a_tag(new_backend, tokenizer):
    structures = [{"begin": "<a>", "schema": None, "end": "</a>"}, {"begin": "<b>", "schema": {"const": 1}, "end": "."}]
    for at_least_one in (False, True):
        tag = {"type": "structural_tag", "structures": structures, "triggers": ["<"], "at_least_one": at_least_one}
        grammar = grammar_of(new_backend(), "structural_tag", json.dumps(tag))
        texts = {"<a>[1]</a>": True, "<b>1.": True, "<b>2.": False, "No call": not at_least_one}
        assert {text: takes(grammar, tokenizer, text) for text in texts} == texts


def grammar_for(backend, kind, schema):
    tag = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}}
    return grammar_of(backend, kind, json.dumps(schema if kind == "json" else tag))


@pytest.mark.parametrize("kind", ["json", "structural_tag"])
def test_a_key_comes_once_the_required_keys_before_it_have(new_backend, tokenizer, kind):
    schema = {"properties": {name: {"type": "integer"} for name in "abc"}, "required": ["b"]}
    record = grammar_for(new_backend(), kind, schema)
    texts = {'{"b":1,"c":2,"a":3}': True, '{"a":1,"b":2}': True, '{"c":1,"b":2}': False}
    assert {text: takes(record, tokenizer, text) for text in texts} == texts


@pytest.mark.parametrize("kind", ["json", "structural_tag"])
def test_a_schema_with_no_keyword_is_read_by_the_specification_and_logged(new_backend, tokenizer, caplog, kind):
    assert takes(grammar_for(new_backend(), kind, {"name": "string"}), tokenizer, "42")
    assert "allows any JSON" in caplog.text


@pytest.mark.parametrize("flags", [{}, {"reasoning_parser": "deepseek-r1"}])
def test_a_requests_stop_tokens_wait_for_a_complete_output(new_backend, tokenizer, flags):
    backend, (one, two) = new_backend(**flags), tokenizer.convert_tokens_to_ids(["1", "2"])
    params = SamplingParams(regex="[12]", stop="1", stop_regex="1", stop_token_ids=[two])
    params.normalize(tokenizer)
    request = SimpleNamespace(sampling_params=params, grammar=grammar_of(backend, "regex", "[12]"))
    adopt(request)
    assert (allowed(request.grammar, request.grammar.copy()), params.stop_strs) == ([{one}, {one, two}], [])
    request.grammar.accept_token(one)
    assert allowed(request.grammar) == [{two, END}]


def budgeted(backend, pattern, room, *, wish=1, reasons=False, **options):
    """A request's grammar, or why it is refused."""
    params = SamplingParams(regex=pattern, max_new_tokens=room, custom_params={"enforcer_budget": wish})
    request = SimpleNamespace(sampling_params=params, grammar=grammar_of(backend, "regex", pattern, reasons=reasons))
    request.set_finish_with_abort = lambda message: setattr(request, "grammar", message)
    adopt(request, **options)
    return request.grammar


@pytest.mark.parametrize("parser", ["deepseek-r1", "qwen3"])
def test_the_budget_spans_the_reasoning_wherever_that_ends(new_backend, tokenizer, parser):
    backend, marks = new_backend(reasoning_parser=parser), tokenizer.convert_tokens_to_ids(["<think>", "</think>"])
    for seed in range(20):
        chance, tokens = random.Random(seed), []
        room = chance.randint(5, 12)
        grammar = budgeted(backend, "1+2", room, reasons=True)
        while END not in tokens:
            (options,) = allowed(grammar)
            draft = chance.choice(sorted(options))
            grammar.accept_token(draft)
            allowed(grammar)
            grammar.rollback(1)
            wanted = [END, *(marks if chance.random() < 0.3 else ()), tokenizer.convert_tokens_to_ids("1"), draft]
            tokens.append(next(token for token in wanted if token in options))
            grammar.accept_token(tokens[-1])
        assert re.fullmatch("1+2", tokenizer.decode(tokens[:-1]).rpartition("</think>")[2]) and len(tokens) == room
    assert "the reasoning's markers take" in budgeted(backend, "1+2", 3, reasons=True)


def test_the_servers_budget_fails_no_request_and_a_request_may_turn_it_off(new_backend, tokenizer, monkeypatch):
    monkeypatch.setenv("ENFORCER_SGLANG_BUDGET", "1")
    backend, (one, two) = new_backend(), tokenizer.convert_tokens_to_ids(["1", "2"])
    grammars = [budgeted(backend, "1*2", room, wish=wish) for room, wish in [(2, None), (1, None), (2, 0)]]
    assert allowed(*grammars) == [{two}, {one, two}, {one, two}]
    assert "must be 1 or 0" in budgeted(backend, "1", 9, wish="yes")


def test_a_budget_fails_neither_leg_where_prefill_and_decode_are_apart(new_backend, tokenizer):
    backend, (one, two) = new_backend(), tokenizer.convert_tokens_to_ids(["1", "2"])
    assert allowed(budgeted(backend, "1*2", 1, only_prefills=True)) == [{one, two}]
    decoding = budgeted(backend, "1*2", 2)
    decoding.accept_token(one)
    assert allowed(decoding) == [{one, two}]


def test_settings(new_backend, tokenizer, monkeypatch):
    assert takes(grammar_of(new_backend(), "json", "$$ANY$$"), tokenizer, "[1, 2]")
    for name, value in {"MEMORY_LIMIT": "512MiB", "WORK_LIMIT": "60M", "SGLANG_END_LOOPS": "1"}.items():
        monkeypatch.setenv(f"ENFORCER_{name}", value)
    backend, seen = new_backend(constrained_json_disable_any_whitespace=True), limits_used(monkeypatch)
    grammar = grammar_of(backend, "json", "$$ANY$$")
    assert (takes(grammar, tokenizer, "[1, 2]"), takes(grammar, tokenizer, "[1,2]"), seen) == (False, True, {ROOMY})
    grammar.try_accept_tokens(tokenizer.convert_tokens_to_ids(['"', *"x" * 48]))
    assert tokenizer.convert_tokens_to_ids("x") not in allowed(grammar)[0]
    monkeypatch.setenv("ENFORCER_WORK_LIMIT", "lots")
    with pytest.raises(ValueError, match="ENFORCER_WORK_LIMIT"):
        new_backend()


def test_the_plugin_imports_no_engine_until_it_is_picked():
    script = """
import sys
from sglang.srt.plugins import load_plugins
load_plugins()
from sglang.srt.server_args import GRAMMAR_BACKEND_CHOICES
print(GRAMMAR_BACKEND_CHOICES[-1], sorted(name for name in sys.modules if name.lstrip("_").startswith("enforcer")))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.splitlines()[-1] == "enforcer ['enforcer_sglang', 'enforcer_sglang._plugin']"


def tool_constraints(parser, tokenizer):
    """What SGLang makes of each way in which a client can ask for calls."""
    days = {"type": "object", "properties": {"days": {"type": "integer", "minimum": 1}}, "required": ["days"]}
    choices = ["auto", "required", ToolChoice(function={"name": "wait"})]
    for strict, choice, thinks in itertools.product([True, False], choices, [True, False]):
        tools = [Tool(function={"name": name, "parameters": days, "strict": strict}) for name in ("wait", "skip")]
        found = FunctionCallParser(tools, parser, tokenizer=tokenizer).get_structure_constraint(
            choice, thinking_mode=thinks, allow_auto_structural_tag=False
        )
        match found:
            case "json_schema", schema:
                yield "json", json.dumps(schema)
            case "structural_tag", tag:
                yield "structural_tag", json.dumps(tag.model_dump(by_alias=True))
            case kind, text:
                yield kind, text


def test_what_each_tool_parser_asks_for_is_served(new_backend, tokenizer):
    parsers = FunctionCallParser.ToolCallParserEnum.keys() - {"ergo", "response_template"}  # they need their models
    backend, keys = new_backend(), {key for parser in parsers for key in tool_constraints(parser, tokenizer)}
    assert {kind for kind, _ in keys} == {"json", "structural_tag", "full_assistant_ebnf"}
    for key in sorted(keys):
        grammar = grammar_of(backend, *key)
        assert not isinstance(grammar, InvalidGrammarObject), key
        if key[0] == "json":
            assert not takes(grammar, tokenizer, "[1]"), key
    for key in tool_constraints("pythonic", tokenizer):
        assert takes(grammar_of(backend, *key), tokenizer, '[{"name": "wait", "parameters": {"days": 2}}]')
