"""Every structural tag that vLLM 0.36's own parsers build is served by the engine, and none is handed on."""

import random

import pytest
from vllm_host import Host
from vllm_parser_tags import marked_tokenizer, parser_names, tags_of


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    tokenizer, folder = marked_tokenizer(), tmp_path_factory.mktemp("tokenizer")
    tokenizer.save_pretrained(folder)
    return Host(tokenizer=str(folder), hf_overrides={"vocab_size": len(tokenizer)}, max_model_len=512)


@pytest.mark.parametrize("name", parser_names())
def test_each_tag_compiles_and_a_random_output_finishes(host, name):
    tags = tags_of(name, host.tokenizer)
    assert tags
    for tag, case in tags.items():
        # With a budget, what we cannot serve is an error that says why.
        admitted = host.admit({"structural_tag": tag}, max_tokens=200, extra_args={"enforcer_budget": 1})
        assert host.sample(admitted, random.Random(case).choice)[-1] == host.tokenizer.eos_token_id, case
