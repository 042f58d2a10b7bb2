"""A server that drafts gives the replies of one that does not, in fewer passes."""

import json

import pytest
import torch
import transformers

from enforcer_transformers import load
from scripted_model import ScriptedModel
from server_drafts import either_sampling, paired
from server_support import uses_completions

pytestmark = uses_completions

LINE = "The naïve llama 🦙 walked along the river to the old stone bridge, and there it met a heron"
COPY = {"prompt": f"{LINE}.\n" * 2 + "The naïve llama 🦙", "logprobs": 2}
REST = LINE.partition("🦙")[2]
FIELDS = {"name_of_the_animal": {"type": "string"}, "place_where_it_went": {"type": "string"}}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS)}
RECORD = {"name_of_the_animal": "naïve llama 🦙", "place_where_it_went": "the old mill"}
CHAT = {"messages": [{"role": "user", "content": LINE}], "logprobs": True, "top_logprobs": 2}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "walk", "schema": SCHEMA}}}


@pytest.fixture(scope="module")
def models(mistral_tokenizer):
    return ScriptedModel(mistral_tokenizer), ScriptedModel(mistral_tokenizer)


@pytest.fixture(scope="module")
def pair(models):
    with paired(*models, reasoning="think") as pair:
        yield pair


def say(models, text):
    for model in models:
        model.says(text)


@either_sampling
def test_a_record_after_reasoning(models, pair, sampling):
    say(models, f"<think>It walked along the river to the mill.</think>{json.dumps(RECORD, ensure_ascii=False)}")
    reply = pair.same(**CHAT, **FORMAT, **sampling)
    assert json.loads(reply["choices"][0]["message"]["content"]) == RECORD
    assert sum(pair.drafts) + len(pair.drafts) > reply["usage"]["completion_tokens"]  # some were taken back


def test_a_call(models, pair):
    say(models, f"<tool_call>\n{json.dumps({'name': 'note_the_walk', 'arguments': RECORD})}\n</tool_call>")
    tools = [{"type": "function", "function": {"name": "note_the_walk", "parameters": SCHEMA}}]
    (call,) = pair.same(**CHAT, tools=tools, temperature=0)["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == RECORD


@either_sampling
def test_a_budget_closes_a_drafted_record(models, pair, sampling):
    say(models, json.dumps({**RECORD, "place_where_it_went": LINE}, ensure_ascii=False))
    (choice,) = pair.same(**CHAT, **FORMAT, **sampling, max_tokens=40)["choices"]
    assert (list(json.loads(choice["message"]["content"])), choice["finish_reason"]) == (list(FIELDS), "length")


@either_sampling
def test_a_stop_string_inside_a_draft(models, pair, sampling):
    say(models, REST.strip())
    reply = pair.same(**COPY, **sampling, stop="ver to t", max_tokens=40)
    assert reply["choices"][0]["text"] == " walked along the ri"
    assert sum(pair.drafts) + len(pair.drafts) > reply["usage"]["completion_tokens"]


@either_sampling
def test_the_token_limit_inside_a_draft(models, pair, sampling):
    say(models, REST.strip())
    (choice,) = pair.same(**COPY, **sampling, max_tokens=4)["choices"]
    assert (choice["text"], choice["finish_reason"]) == (" walked along the river", "length")
    assert pair.drafts[-1] and sum(pair.drafts) + len(pair.drafts) == 4  # the last draft was cut to fit


@either_sampling
def test_a_transformers_model_with_a_sliding_window(mistral_tokenizer, tmp_path, sampling):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1, "num_key_value_heads": 1}
    torch.manual_seed(0)
    config = transformers.MistralConfig(**sizes, num_hidden_layers=2, sliding_window=4, initializer_range=0.3)
    transformers.MistralForCausalLM(config).save_pretrained(tmp_path)
    mistral_tokenizer.save_pretrained(tmp_path)
    backends = [load(str(tmp_path), device=None, max_context=64) for _ in range(2)]
    digits = {str(token): 100 for token in mistral_tokenizer.convert_tokens_to_ids(list("0123456789"))}
    with paired(*backends, rounding=1e-4, search=False) as pair:
        constraint = {"structured_outputs": {"regex": "(1234567[0-9]){4}"}}
        pair.same(prompt="Count", max_tokens=40, logprobs=1, logit_bias=digits, extra_body=constraint, **sampling)
