"""fastokens, bare and as the hosts load it, held against its own decoder on real vocabularies."""

import json

import fastokens
import pytest
from backend_support import ADDED, check_against_decoder, check_against_ranks, saved

import enforcer
import real_tokenizers


@pytest.mark.parametrize(("name", "end"), [("qwen", "<|im_end|>"), ("tekken", "</s>")])
def test_a_patched_transformers_tokenizer_has_the_bytes_that_it_decodes(name, end):
    fastokens.patch_transformers()
    tokenizer = real_tokenizers.from_hub(real_tokenizers.CACHE / name)
    assert type(tokenizer.backend_tokenizer).__module__.startswith("fastokens")
    tokenizer.add_tokens(ADDED)
    contents = check_against_decoder(tokenizer, tokenizer.backend_tokenizer.decode, [end])
    assert (len(contents.tokens), contents.eos_token_ids) == (len(tokenizer), (contents.special_tokens[end],))


@pytest.mark.parametrize("dummy_prefix", [True, False])
def test_a_bare_tokenizer_of_sentencepieces_pieces_has_the_bytes_that_it_decodes(dummy_prefix):
    settings = json.loads(saved("mistral"))
    if not dummy_prefix:
        settings["decoder"]["decoders"].pop()
    tokenizer = fastokens.Tokenizer.from_json_str(json.dumps(settings))
    assert check_against_decoder(tokenizer, tokenizer.decode, ["</s>"]).dummy_prefix is dummy_prefix


def test_a_bare_tokenizer_of_a_rank_file_has_its_bytes():
    path, pattern = str(real_tokenizers.makers_file("qwen")), real_tokenizers.QWEN_PATTERN
    tokenizer = fastokens.Tokenizer.from_tiktoken(path, pattern=pattern, special_tokens={"<|end|>": 151643})
    check_against_ranks(check_against_decoder(tokenizer, tokenizer.decode, ["<|end|>"]), "qwen")


def test_a_bare_tokenizer_with_an_unusual_decoder_is_refused():
    settings = json.loads(saved("mistral"))
    settings["decoder"]["decoders"].insert(0, {"type": "Replace", "pattern": {"String": "zz"}, "content": "y"})
    with pytest.raises(enforcer.VocabularyError, match="no usual way"):
        enforcer.Vocabulary.from_tokenizer(fastokens.Tokenizer.from_json_str(json.dumps(settings)), eos_token_ids=2)
